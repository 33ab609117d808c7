"""Warnings about trained models whose scores would otherwise mislead."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from debias_jax.parts import Task
from debias_jax.shortcuts.strength import balanced_share, is_near_chance

_log = logging.getLogger(__name__)

_CHANCE_WITHOUT_CLASSES = 0.1
"""A reader that picks its spans at random gets an F1 of a few percent."""
_FAR_BELOW = 2 / 3
_LEAST_GAP = 10
"""Some gap is the point of debiasing: the bias explains what the main model no longer learns."""


def warn_of_weak_teacher(name: str, task: Task, examples: Sequence[Any], predictions: Any) -> None:
    """`predictions` are a stage's, on the training examples that it is to teach."""
    outcomes = task.outcomes(examples, predictions)
    classes = task.classes(examples)
    scores = np.array([outcome.score for outcome in outcomes])
    if classes is None:
        score = float(scores.mean())
        is_weak = score < _CHANCE_WITHOUT_CLASSES
    else:
        score = balanced_share(scores, classes[[outcome.row for outcome in outcomes]])
        is_weak = is_near_chance(score, classes)
    if is_weak:
        _log.warning(
            "The teacher in %s/ is near chance: it scores %.1f%% on the training rows%s. It has "
            "little to teach. Train for longer, or use a method that needs no teacher.",
            name,
            100 * score,
            "" if classes is None else ", averaged over the classes",
        )


def warn_of_ensemble_gap(split: str, alone: float, together: float) -> None:
    """The two scores are in percent, on a split that is in domain."""
    if alone < _FAR_BELOW * together and together - alone >= _LEAST_GAP:
        _log.warning(
            "On %s, which is in domain, the main model alone scores %.1f, far below its "
            "ensemble's %.1f. It may have learned to contradict the bias, or little besides it. "
            "Raise plain_weight, or for a learned mixin set gate.limit or lower entropy_weight.",
            split,
            alone,
            together,
        )
