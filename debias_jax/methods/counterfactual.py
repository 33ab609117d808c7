"""Counterfactual training: a row with the shortcut edited is to be scored as its neutral twin is.

The scores come from a teacher, which is the model being mended, or else the plain baseline.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from debias_jax import losses
from debias_jax.errors import UserError, suggest
from debias_jax.methods import ensembles
from debias_jax.methods.hard_edits import Study
from debias_jax.methods.pairing import by_row, corrected
from debias_jax.methods.plain import plain
from debias_jax.parts import Encoded, Method, ModelOutput, Settings, Targets, Terms, TrainingData
from debias_jax.parts.method import BASELINE, Params, State

EDITS = 4_500
ROWS_OF_AN_EDIT = 1.9
"""About how many rows of an epoch each edit comes to, with the second round and the repeats."""

_FLIPPED_REPEATS, _TIPPED_REPEATS, _PROTECTED_REPEATS = 3, 2, 2
_WEIGHT_WITHOUT_A_CUE = 4
_KEPT_OF_A_SIGNAL = 0.4
"""Of the logits by which a cue moves a trained model, if it is signal. With none left, a row that
has its class by the cue alone would rank with the most harmless."""
_ENSEMBLES = "bias_product", "learned_mixin", "learned_mixin_h"


class _Lessons(NamedTuple):
    """Rows, with the scores that each is held to, how firmly, and how often an epoch has it."""

    examples: Sequence[Any]
    reference: np.ndarray
    weight: np.ndarray
    repeats: np.ndarray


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
        edits: How many edited rows to make in the first round. Up to as many follow.
        weight: Of the pairing loss.
        margin: The least lead, in logits, for a row of a class that its cue is signal for.
            It keeps a mended model from going blind to those rows.
    """
    inner, mends = _method_of_real_rows(ensemble, settings), settings.mends
    learns_labels = ensemble is not None or not mends

    def prepare(data: TrainingData) -> Encoded:
        workshop = data.workshop
        teacher = workshop.original if mends else data.stage(BASELINE).log_probs
        if not (pairs := workshop.edits(teacher, edits)):
            raise UserError(
                "method=counterfactual needs a shortcut that has words in the text to edit, such "
                "as tokens: or lexicon:. Give one, or use method=bias_product."
            )
        gold, has_cue = data.encoded.gold(), workshop.has_cue(data.examples)
        if mends:
            study = Study.of(pairs, workshop, teacher, gold, has_cue, workshop.edits_in_doubt)
            edited = _of_edits(study, margin, _KEPT_OF_A_SIGNAL)
            real = _of_real_rows(data, gold, has_cue, study.is_signal, margin)
        else:
            edited = _of_edits(Study.of(pairs, workshop, teacher, gold, has_cue), margin, 0)
            ones = np.ones(len(gold), int)
            real = _Lessons(data.examples, np.zeros(gold.shape), 0 * ones, ones)
        examples = [*real.examples, *edited.examples]
        reference, weights, repeats = map(np.concatenate, zip(real[1:], edited[1:], strict=True))
        order = np.repeat(np.arange(len(examples)), repeats)
        return workshop.encode([examples[row] for row in order]).with_extras(
            reference=reference[order].astype(np.float32),
            pairing=weights[order].astype(np.float32),
            is_real=order < len(real.examples),
        )

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        extras = targets.extras
        terms = inner.loss(params, state, output, targets)
        gap = losses.logit_pairing(output.logits, extras["reference"], where=targets.where)
        total = weight * by_row(extras["pairing"], gap) * gap
        if learns_labels:
            total += by_row(extras["is_real"], gap) * terms.loss
        return terms._replace(loss=total)

    stages = () if mends else (BASELINE,)
    return dataclasses.replace(inner, loss=loss, prepare=prepare, stages=stages, is_ensemble=False)


def _of_edits(study: Study, margin: float, kept_of_a_signal: float) -> _Lessons:
    pairs, scored, is_signal, (is_paired, is_kept, is_in_doubt) = study
    kept = corrected(scored.edited, scored.upheld(is_signal), margin)
    paired = scored.softened(kept_of_a_signal * is_signal.any(axis=-1, keepdims=True))
    reference = np.where(by_row(is_paired, kept), paired, kept)
    is_labelled = scored.gold.any(axis=-1, keepdims=True)  # The others' signal is unknown.
    reference = np.where(is_labelled, reference, scored.edited)
    paired_repeats = 1 + np.round((_FLIPPED_REPEATS - 1) * scored.moves).astype(int)
    kept_repeats = np.where(is_in_doubt, _TIPPED_REPEATS, 1)
    repeats = np.select([is_paired, is_kept], [paired_repeats, kept_repeats], 0)
    # Doubtful twins are held in place, or the margins would tip rows that have no cue as well.
    return _Lessons(
        [pair.edited for pair in pairs] + [pair.neutral for pair in pairs],
        np.concatenate([reference, scored.neutral]),
        np.ones(2 * len(pairs)),
        np.concatenate([repeats, is_in_doubt]),
    )


def _of_real_rows(
    data: TrainingData, gold: np.ndarray, has_cue: np.ndarray, is_signal: np.ndarray, margin: float
) -> _Lessons:
    gold = gold & by_row(has_cue, gold)  # Rows without a cue are not corrected.
    reference = corrected(np.array(data.workshop.original(data.encoded)), gold, margin * is_signal)
    is_protected = (gold & is_signal).reshape(len(gold), -1).any(axis=1)
    repeats = np.where(is_protected, _PROTECTED_REPEATS, 1)
    weight = np.where(has_cue, repeats, _WEIGHT_WITHOUT_A_CUE)
    return _Lessons(data.examples, reference, weight, repeats)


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
