"""Warns of a classifier's shortcut that says nothing, or everything."""

import logging

import numpy as np

_log = logging.getLogger(__name__)

_NEAR_CHANCE, _NEAR_PERFECT = 0.03, 0.98
_LEAST_LOG_ODDS, _LEAST_ROWS, _LEAST_LIFT = 0.5, 50, 1.4
_IMPOSSIBLE = -100.0


def warn_of_extremes(spec: str, log_probs: np.ndarray, classes: np.ndarray) -> None:
    """Logs a warning for `[rows, classes]` log-probabilities that are near chance or perfect."""
    right = log_probs.argmax(axis=1) == classes
    balanced = balanced_share(right, classes)
    if is_near_chance(balanced, classes) and not _tells_on_some(log_probs, classes):
        _log.warning(
            "The shortcut %s is near chance: it gets %.1f%% right, averaged over the classes. "
            "Debiasing against it will change little. `audit` looks for stronger ones.",
            spec,
            100 * balanced,
        )
    elif right.mean() > _NEAR_PERFECT:
        _log.warning(
            "The shortcut %s is near perfect: it gets %.1f%% right. That leaves the model almost "
            "no rows to learn from. Add rows on which the shortcut fails.",
            spec,
            100 * right.mean(),
        )


def balanced_share(right: np.ndarray, classes: np.ndarray) -> float:
    """The share of each class's rows that is right, averaged over the classes."""
    return float(np.mean([right[classes == number].mean() for number in np.unique(classes)]))


def is_near_chance(balanced: float, classes: np.ndarray) -> bool:
    return balanced < 1 / len(np.unique(classes)) + _NEAR_CHANCE


def _tells_on_some(log_probs: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a rare cue says much about its own rows, which barely moves the accuracy."""
    evidence = np.nan_to_num(log_probs, neginf=_IMPOSSIBLE)
    evidence = evidence - np.median(evidence, axis=0)
    cued = np.ptp(evidence, axis=1) > _LEAST_LOG_ODDS
    favoured = evidence[cued].argmax(axis=1)
    by_chance = np.bincount(classes, minlength=evidence.shape[1])[favoured].sum() / len(classes)
    return cued.sum() >= _LEAST_ROWS and (favoured == classes[cued]).sum() > _LEAST_LIFT * by_chance
