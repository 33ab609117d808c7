"""Counterfactual training: a row with the shortcut edited is to be scored as its neutral twin is.

The scores come from a teacher, which is the model being mended, or else the plain baseline.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from debias_jax import losses
from debias_jax.errors import UserError, suggest
from debias_jax.methods import ensembles
from debias_jax.methods.plain import plain
from debias_jax.parts import Encoded, Method, ModelOutput, Settings, Targets, Terms, TrainingData
from debias_jax.parts.method import BASELINE, Params, State, Teacher

EDITS = 3_000

_PROTECTED_REPEATS = 2
"""How often an epoch has each real row that its cue is right about, which also has that weight."""
_NOTABLE_PUSH = 0.1
"""Of the most that the cues raise any class."""
_ENSEMBLES = "bias_product", "learned_mixin", "learned_mixin_h"
_CONFIDENT = np.log(0.8)
_LEAST_SHARE_WITHOUT_LABELS = 0.1
_CORRECTED_MARGIN = 1.0


class Pairing(NamedTuple):
    """What is to become of some edited rows. Those that are neither paired nor kept are dropped."""

    is_paired: np.ndarray
    """The label stands without the cue, so the cue must change nothing."""
    is_kept: np.ndarray
    """The cue only adds to what the rest says, as an identity does to abuse, and may go on to."""

    @classmethod
    def of(cls, edited: np.ndarray, neutral: np.ndarray, gold: np.ndarray) -> "Pairing":
        """From a teacher's log-probabilities, `[rows, classes]` or `[rows, labels, 2]`."""
        answers = neutral == neutral.max(axis=-1, keepdims=True)
        is_right = (answers & gold).any(axis=-1) | ~gold.any(axis=-1)
        is_right = is_right.reshape(len(gold), -1).all(axis=1)
        if neutral.ndim == 2:
            before, after = neutral.max(axis=1), np.where(answers, edited, -np.inf).max(axis=1)
            is_kept = (before > _CONFIDENT) & (after > before)
            return cls(is_right & ~is_kept, is_kept)
        # Of several labels, a cue may rightly add one to a row that has another.
        has_label = answers[..., 0].any(axis=1)
        is_spared = has_label & (np.mean(~has_label) >= _LEAST_SHARE_WITHOUT_LABELS)
        is_unchanged = (edited.argmax(axis=-1) == neutral.argmax(axis=-1)).all(axis=1)
        return cls(is_right & ~is_spared, is_spared & is_unchanged)


def counterfactual(
    settings: Settings,
    *,
    ensemble: str | None = None,
    edits: int = EDITS,
    weight: float = 1.0,
    margin: float = 3.0,
) -> Method:
    """Trains on the shortcuts' own edits, beside the real rows.

    A new model learns the real rows' labels. A trained one is held to its own logits on them,
    corrected where they have a cue, and learns the labels too only under an `ensemble`.

    Args:
        ensemble: The method of the real rows.
        edits: How many edited rows to make.
        weight: Of the pairing loss.
        margin: The least lead, in logits, for a real row whose cue points to its true class. It
            keeps a mended model from going blind to those rows.
    """
    inner, mends = _method_of_real_rows(ensemble, settings), settings.mends
    learns_labels = ensemble is not None or not mends

    def prepare(data: TrainingData) -> Encoded:
        workshop, real = data.workshop, list(data.examples)
        teacher = workshop.original if mends else data.stage(BASELINE).log_probs
        edited, reference, is_favoured = _edited_rows(data, teacher, edits)
        weights, held = np.zeros(len(real), int), np.zeros((len(real), *reference.shape[1:]))
        order = np.arange(len(real))
        if mends:
            gold = data.encoded.gold()
            gold = gold & _by_row(workshop.has_cue(real), gold)  # Other rows stay as they were.
            is_protected = (gold & is_favoured).reshape(len(real), -1).any(axis=1)
            weights = np.where(is_protected, _PROTECTED_REPEATS, 1)
            held = corrected(np.array(teacher(data.encoded)), gold, margin * is_favoured)
            order = np.repeat(order, weights)
        return workshop.encode([*(real[row] for row in order), *edited]).with_extras(
            reference=np.concatenate([held[order], reference], dtype=np.float32),
            pairing=np.concatenate([weights[order], np.ones(len(edited))], dtype=np.float32),
            is_real=np.arange(len(order) + len(edited)) < len(order),
        )

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        extras = targets.extras
        terms = inner.loss(params, state, output, targets)
        gap = losses.logit_pairing(output.logits, extras["reference"], where=targets.where)
        total = weight * _by_row(extras["pairing"], gap) * gap
        if learns_labels:
            total += _by_row(extras["is_real"], gap) * terms.loss
        return terms._replace(loss=total)

    stages = () if mends else (BASELINE,)
    return dataclasses.replace(inner, loss=loss, prepare=prepare, stages=stages, is_ensemble=False)


def corrected(log_probs: np.ndarray, gold: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Scores in which the gold class leads by its margin, or by a little if it did not."""
    rival = np.max(log_probs, axis=-1, keepdims=True, where=~gold, initial=-np.inf)
    least = rival + np.where(log_probs < rival, np.maximum(margins, _CORRECTED_MARGIN), margins)
    return np.where(gold, np.maximum(log_probs, least), log_probs)


def _edited_rows(
    data: TrainingData, teacher: Teacher, count: int
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The edits to train on, the scores that each is to get, and the classes that cues favour."""
    pairs = data.workshop.edits(teacher, count)
    if not pairs:
        raise UserError(
            "method=counterfactual needs a shortcut that has words in the text to edit, such as "
            "tokens: or lexicon:. Give one, or use method=bias_product."
        )
    rows = data.workshop.encode([row for pair in pairs for row in pair])
    scores = np.array(teacher(rows))
    pairing = Pairing.of(scores[::2], scores[1::2], rows.gold()[::2])
    used = np.flatnonzero(pairing.is_paired | pairing.is_kept)
    push = np.mean(np.exp(scores[::2]) - np.exp(scores[1::2]), axis=0)
    reference = scores[2 * used + pairing.is_paired[used]]
    return [pairs[at][0] for at in used], reference, push > _NOTABLE_PUSH * push.max()


def _method_of_real_rows(name: str | None, settings: Settings) -> Method:
    match name:
        case None:
            return plain()
        case "bias_product":
            return ensembles.bias_product()
        case "learned_mixin":
            return ensembles.without_penalty(settings.gate)
        case "learned_mixin_h":
            return ensembles.with_penalty(settings)
    raise UserError(f"options.method.ensemble={name} is not known. {suggest(name, _ENSEMBLES)}")


def _by_row(values: Any, like: Array | np.ndarray) -> Any:
    return values.reshape(-1, *[1] * (like.ndim - 1))
