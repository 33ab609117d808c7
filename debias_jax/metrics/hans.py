"""Accuracy on HANS (McCoy et al. 2019), whose two labels a three-way model must be mapped to."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from debias_jax.metrics.intervals import placements

ENTAILMENT, NON_ENTAILMENT = "entailment", "non-entailment"


def entailed_by_sum(probabilities: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Clark et al.'s rule: entailment must outweigh the other classes together."""
    return probabilities[:, labels.index(ENTAILMENT)] > probabilities.sum(axis=1) / 2


def two_way(entailed: np.ndarray) -> np.ndarray:
    return np.where(entailed, ENTAILMENT, NON_ENTAILMENT)


def cells_among(figures: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The gold label and the heuristic of each name that `hans` gives to a cell."""
    found = (re.fullmatch(r"([^/]+?)_(non_)?entailed", name) for name in figures)
    return {m[0]: (NON_ENTAILMENT if m[2] else ENTAILMENT, m[1]) for m in found if m}


def hans(
    gold: Sequence[str | None], heuristics: Sequence[str | None], entailed: np.ndarray
) -> dict[str, float]:
    """The accuracy overall, and for each heuristic and gold label."""
    is_entailed, groups = np.array(gold) == ENTAILMENT, np.array(heuristics)
    right = 100.0 * (entailed == is_entailed)
    scores = {"accuracy": float(right.mean())}
    for suffix, side in (("entailed", is_entailed), ("non_entailed", ~is_entailed)):
        for heuristic in dict.fromkeys(filter(None, heuristics)):
            if (cell := side & (groups == heuristic)).any():
                scores[f"{heuristic}_{suffix}"] = float(right[cell].mean())
    return scores


def hans_from_probabilities(
    gold: Sequence[str | None],
    heuristics: Sequence[str | None],
    probabilities: np.ndarray,
    labels: Sequence[str],
) -> dict[str, float]:
    """Scores by Clark et al.'s rule. `accuracy_argmax` maps the likeliest class, as HANS does.

    No threshold changes the `auc` of entailment, so it shows whether a model ranks better.
    """
    by_sum = hans(gold, heuristics, entailed_by_sum(probabilities, labels))
    by_argmax = hans(gold, heuristics, probabilities.argmax(axis=1) == labels.index(ENTAILMENT))
    figures = {"accuracy": by_sum["accuracy"], "accuracy_argmax": by_argmax["accuracy"]}
    ranking, is_entailed = probabilities[:, labels.index(ENTAILMENT)], np.array(gold) == ENTAILMENT
    if 0 < is_entailed.sum() < len(gold):
        figures["auc"] = 100 * float(
            placements(ranking[is_entailed], ranking[~is_entailed])[0].mean()
        )
    return figures | by_sum
