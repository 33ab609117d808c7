"""`strength`: how much of its training a mended model keeps, from 0 for the original to 1.

The weights are interpolated (Wortsman et al. 2022), so one training gives every strength.
"""

import logging
from collections.abc import Callable, Sequence

import jax
import numpy as np

from debias_jax.methods.counterfactual import Pairing
from debias_jax.metrics.groups import LEAST_ROWS
from debias_jax.parts.method import Params
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.workshop import Workshop
from debias_jax.settings import Settings
from debias_jax.storage import weights
from debias_jax.training import hosts

_log = logging.getLogger(__name__)

_STRENGTHS = 0.0, 0.25, 0.5, 0.75, 1.0
_HELD_OUT_EDITS = 600
_PRICE_OF_RECALL = 5
"""A point of recall is worth so many percent of the original's flips."""
_FEWEST_FLIPS = 1.0
"""In percent. Removing fewer than these is worth proportionally less."""

Figures = dict[str, float]
Judge = Callable[[Params], Figures]
"""A model's figures on held-out rows. The least `cost` is best."""


def applied(trained: Params, settings: Settings, prepared: Prepared, folder: RunFolder) -> Params:
    """The parameters at the run's strength, which are stored beside the record of its choice."""
    if settings.strength == 1:
        return trained
    workshop, trained = Workshop.of(prepared), jax.device_get(trained)
    original = workshop.original_params()["model"]

    def at(strength: float) -> Params:
        blend = lambda old, new: old + np.float32(strength) * (new - old)  # noqa: E731
        return {"model": jax.tree.map(blend, original, trained["model"])}

    chosen, tried = settings.strength, {}
    if chosen == "auto":
        judge = _by_flips(workshop, settings) or _by_worst_group(workshop, settings)
        tried = {strength: judge(at(strength)) for strength in _STRENGTHS}
        chosen = min(tried, key=lambda strength: tried[strength]["cost"])
        _log.info("Keeping a strength of %g, the best on held-out rows", chosen)
    params = trained | at(chosen)
    record = {"strength": chosen, "tried": [{"strength": k} | v for k, v in tried.items()]}
    hosts.on_primary(lambda: weights.save_tree(folder.best, params))
    hosts.on_primary(lambda: write_versioned(folder.strength, record))
    return params


def _by_flips(workshop: Workshop, settings: Settings) -> Judge | None:
    """The flips that remain, against the most recall that is lost, with a cue or overall.

    Both are expected values, from the probabilities, since few held-out rows have a cue.
    """
    prepared, name = workshop.prepared, settings.choosing_split
    held_out = prepared.corpus.splits[name].examples
    editors = [e for e in workshop.editors(workshop.original) if e.shortcut.is_of_words]
    pairs = [p for editor in editors for p in editor.pairs(held_out, _HELD_OUT_EDITS)]
    if not pairs:
        return None
    edits = workshop.encode([row for pair in pairs for row in pair])
    scores = np.array(workshop.original(edits))
    is_paired = Pairing.of(scores[::2], scores[1::2], edits.gold()[::2]).is_paired
    if not is_paired.any():
        return None
    sets = [np.ones(len(held_out), bool), workshop.has_cue(held_out)]

    def measure(params: Params) -> tuple[float, np.ndarray]:
        answers = np.exp(workshop.outputs(params, edits)["log_probs"]).reshape(len(pairs), 2, -1)
        flips = np.abs(answers[:, 0] - answers[:, 1]).max(axis=1)[is_paired].mean()
        return 100 * float(flips), _recalls(workshop, params, name, sets)

    first_flips, first_recalls = measure(workshop.original_params())

    def judge(params: Params) -> Figures:
        flips, recalls = measure(params)
        lost = float(np.max(first_recalls - recalls, initial=0))
        cost = 100 * flips / max(first_flips, _FEWEST_FLIPS) + _PRICE_OF_RECALL * lost
        return {"flips": flips, "recall_lost": lost, "cost": cost}

    return judge


def _by_worst_group(workshop: Workshop, settings: Settings) -> Judge:
    """For a shortcut with no words to edit: the least expected recall, in any group."""
    prepared, name = workshop.prepared, settings.choosing_split
    groups, count = prepared.groups[name], len(prepared.corpus.splits[name].examples)
    sets = [np.ones(count, bool), *(groups.mask.T if groups else ())]

    def judge(params: Params) -> Figures:
        worst = float(np.min(_recalls(workshop, params, name, sets), initial=100))
        return {"worst_recall": worst, "cost": 100 - worst}

    return judge


def _recalls(
    workshop: Workshop, params: Params, name: str, sets: Sequence[np.ndarray]
) -> np.ndarray:
    """The mean probability of each gold class in each large set of rows. Labels are pooled."""
    rows = workshop.prepared.encoded[name]
    probabilities, gold = np.exp(workshop.outputs(params, rows)["log_probs"]), rows.gold()
    return np.array(
        [
            100 * probabilities[members, ..., place][is_gold].mean()
            for members in sets
            for place in range(gold.shape[-1])
            if (is_gold := gold[members, ..., place]).sum() >= LEAST_ROWS
        ]
    )
