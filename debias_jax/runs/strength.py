"""`strength`: how far a mended model moves. At 0 it is the original, and at 1 as trained.

The weights are interpolated (Wortsman et al. 2022), so one training gives every strength.
"""

import itertools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from debias_jax.data.shortcut import Pair
from debias_jax.methods.hard_edits import Study
from debias_jax.methods.pairing import Edits, in_turn
from debias_jax.metrics.groups import LEAST_ROWS
from debias_jax.parts import Encoded
from debias_jax.parts.method import Params
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.workshop import Workshop
from debias_jax.settings import Settings
from debias_jax.shortcuts.counterfactuals import edits_of
from debias_jax.storage import weights
from debias_jax.training import hosts

_log = logging.getLogger(__name__)

_STRENGTHS = 0.0, 0.5, 1.0, 1.25
"""Beyond these, a model misses mild abuse of a group, which held-out rows have too little of."""
_TIE = 1.0
"""Costs so close are noise, and then the model that has moved less is the safer."""
_HELD_OUT_EDITS = 600
_IMAGINED_ROWS = 20
"""Each recall has so many more rows that never change, or one row of a few would decide."""
_ROWS_TO_STAND_ALONE = 100
_FEWEST_FLIPS = 1.0
"""In percent. Removing fewer than these is worth proportionally less."""

Figures = dict[str, float]
"""A model's figures on held-out rows. The least `cost` is best."""
Models = Iterable[Params]
"""One for each strength, the original first."""


def applied(trained: Params, settings: Settings, prepared: Prepared, folder: RunFolder) -> Params:
    """The parameters at the run's strength, which are stored beside the record of its choice."""
    if settings.strength == 1:
        return trained
    workshop, trained = Workshop.of(prepared), jax.device_get(trained)
    original = workshop.original_params["model"]

    def at(strength: float) -> Params:
        shared = {name: trained["model"][name] for name in original}
        blended = jax.tree.map(lambda old, new: old + strength * (new - old), original, shared)
        return {"model": trained["model"] | blended}

    chosen, tried, signal_for = settings.strength, {}, []
    if chosen == "auto":
        models, name = map(at, _STRENGTHS), settings.choosing_split
        if held_out := _HeldOutEdits.of(workshop, name):
            found, signal_for = _by_flips(models, workshop, name, held_out), held_out.signal_for
        else:
            found = _by_worst_group(models, workshop, name)
        tried = dict(zip(_STRENGTHS, found, strict=True))
        least = min(figures["cost"] for figures in found)
        chosen = next(each for each, figures in tried.items() if figures["cost"] <= least + _TIE)
        _log.info("Keeping a strength of %g, the best on held-out rows", chosen)
    params = trained | at(chosen)
    record = {
        "strength": chosen,
        "tried": [{"strength": strength} | figures for strength, figures in tried.items()],
        "signal_for": signal_for,
    }
    hosts.on_primary(lambda: weights.save_tree(folder.best, params))
    hosts.on_primary(lambda: write_versioned(folder.strength, record))
    return params


class _HeldOutEdits(NamedTuple):
    """The paired edits of held-out sentences, each followed by its neutral twin."""

    rows: Encoded
    signal_for: list[str]
    """The labels that training rows with a cue really have more often."""

    @classmethod
    def of(cls, workshop: Workshop, name: str) -> "_HeldOutEdits | None":
        """None if no shortcut has words to edit."""
        prepared = workshop.prepared
        examples = prepared.corpus.splits[name].examples

        if not (pairs := edits_of(workshop.word_editors, examples, _HELD_OUT_EDITS)):
            return None

        def in_doubt(count: int) -> list[Pair]:
            return edits_of(workshop.fragment_editors, examples, count)

        gold, has_cue = prepared.encoded["train"].gold(), workshop.has_cue(prepared.taught_examples)
        study = Study.of(pairs, workshop, workshop.original, gold, has_cue, in_doubt)
        paired = list(itertools.compress(study.pairs, study.pairing.is_paired))
        applying = study.is_signal.reshape(len(study.is_signal), -1)[:, 0]
        labels = list(itertools.compress(prepared.task.labels, applying))
        return cls(workshop.encode(in_turn(paired)), labels) if paired else None


def _by_flips(models: Models, workshop: Workshop, name: str, edits: _HeldOutEdits) -> list[Figures]:
    """The share of the expected flips that remains, plus the square of the most recall lost."""
    examples = workshop.prepared.corpus.splits[name].examples
    sets = [np.ones(len(examples), bool), workshop.has_cue(examples)]
    flips, recalls = [], []
    for params in models:
        scores = np.array(workshop.outputs(params, edits.rows)["log_probs"])
        flips.append(100 * Edits.of_scores(scores, edits.rows).moves.mean())
        cells = _gold_cells(workshop, params, name, sets, lambda p: p == p.max(-1, keepdims=True))
        recalls.append([100 * cell.sum() / (len(cell) + _IMAGINED_ROWS) for cell in cells])
    lost = np.max(np.subtract(recalls[0], recalls), axis=1, initial=0)
    costs = 100 * np.array(flips) / max(flips[0], _FEWEST_FLIPS) + lost**2
    table = np.transpose([flips, lost, costs]).tolist()
    return [dict(zip(("flips", "recall_lost", "cost"), row, strict=True)) for row in table]


def _by_worst_group(models: Models, workshop: Workshop, name: str) -> list[Figures]:
    """The least expected recall, in any group."""
    prepared = workshop.prepared
    groups, count = prepared.groups[name], len(prepared.corpus.splits[name].examples)
    sets = [np.ones(count, bool), *(groups.mask.T if groups else ())]
    every = (_gold_cells(workshop, params, name, sets, np.exp) for params in models)
    worst = [
        100 * float(min((c.mean() for c in cells if len(c) >= LEAST_ROWS), default=1))
        for cells in every
    ]
    return [{"worst_recall": recall, "cost": 100 - recall} for recall in worst]


def _gold_cells(
    workshop: Workshop,
    params: Params,
    name: str,
    sets: Sequence[np.ndarray],
    credit: Callable[[np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """The credit that each row's gold class gets, by class and by set.

    Several labels are pooled, and a label that has enough rows also stands alone.
    """
    rows = workshop.prepared.encoded[name]
    credits, gold = credit(np.array(workshop.outputs(params, rows)["log_probs"])), rows.gold()
    cells = []
    for members, place in itertools.product(sets, range(gold.shape[-1])):
        earned, applies = (table[members, ..., place].T for table in (credits, gold))
        each = map(np.compress, applies, earned) if earned.ndim > 1 else ()
        cells += [earned[applies], *(cell for cell in each if len(cell) >= _ROWS_TO_STAND_ALONE)]
    return cells
