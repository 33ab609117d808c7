"""A classifier's scores, by class and by group, in percent. docs/commands.md names them."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from debias_jax.metrics import intervals
from debias_jax.metrics.groups import Groups, all_cells, counted_cells
from debias_jax.metrics.intervals import Estimate
from debias_jax.metrics.problems import Problem

_BINS = 10


def scores(problems: Sequence[Problem], groups: Groups | None = None) -> dict[str, float]:
    """The figures of `metrics.json`. With several labels, an overall figure is the labels' mean.

    `worst_group_accuracy` and `mean_group_accuracy` are left out if every cell is too small.
    """
    by_problem = [_problem_scores(problem) for problem in problems]
    figures = {name: value for found in by_problem for name, value in found.items()}
    for name in [name for name in figures if "/" not in name and problems[0].label is not None]:
        labels = {
            f"{name}/{problem.label}": found[name]
            for problem, found in zip(problems, by_problem, strict=True)
            if name in found
        }
        figures |= labels | {name: fmean(labels.values())}
    return figures if groups is None else figures | _group_scores(problems, groups)


def _problem_scores(problem: Problem) -> dict[str, float]:
    """The means are over the classes that occur, and macro-F1's also over those answered."""
    from sklearn import metrics  # It takes a second, which `score` need not wait for.

    names, gold = problem.names, problem.gold
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        gold, problem.answers, labels=range(len(names)), zero_division=0
    )
    present, answered = np.unique(gold), np.unique(problem.answers)
    shares = {
        "accuracy": problem.is_right.mean(),
        "balanced_accuracy": recall[present].mean(),
        "macro_f1": f1[np.union1d(present, answered)].mean(),
    }
    if problem.probabilities is not None:
        if len(present) > 1:
            areas = [metrics.roc_auc_score(gold == c, problem.ranking(c)) for c in present]
            shares["auc"] = fmean(areas)
        bins = calibration(problem)
        gaps = np.abs(bins.stated - bins.observed)
        shares["calibration_error"] = np.average(gaps, weights=bins.rows) / 100
    shares |= {f"recall/{names[c]}": recall[c] for c in present}
    shares |= {f"precision/{names[c]}": precision[c] for c in answered}
    if (positive := problem.positive) is not None and support[1 - positive]:
        shares[f"false_positive_rate/{names[positive]}"] = 1 - recall[1 - positive]
    pairs, counts = np.unique([gold, problem.answers], axis=1, return_counts=True)
    confusion = {
        f"confusion/{names[right]}/{names[answer]}": count
        for right, answer, count in zip(*pairs, counts.tolist(), strict=True)
    }
    return {name: float(100 * value) for name, value in shares.items()} | confusion


class Calibration(NamedTuple):
    """For each tenth of the probability scale that has rows: what was stated, and what was so."""

    stated: np.ndarray
    observed: np.ndarray
    rows: np.ndarray


def calibration(problem: Problem) -> Calibration:
    """Of the positive class's probability, or with more than two classes of the answer's."""
    assert problem.probabilities is not None
    rows = np.arange(len(problem.gold))
    classes = problem.answers if problem.positive is None else problem.positive
    stated = problem.probabilities[rows, classes]
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], stated)
    _, bins, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    hits = problem.gold == classes
    return Calibration(
        100 * np.bincount(bins, stated) / sizes, 100 * np.bincount(bins, hits) / sizes, sizes
    )


def group_rates(problem: Problem, members: np.ndarray) -> dict[str, Estimate]:
    """A group's error rates and AUCs, for two classes. One that lacks its rows is left out."""
    rates = {
        name: intervals.share(~problem.is_right[rows])
        for name, rows in error_rows(problem, members).items()
    }
    for name, (above, below) in auc_rows(problem, members).items():
        ranking = problem.ranking()
        rates[name] = intervals.auc(ranking[above], ranking[below])
    return rates


def error_rows(problem: Problem, members: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of which each of a group's error rates is a share."""
    is_positive = problem.gold == problem.positive
    masks = {
        "false_positive_rate": members & ~is_positive,
        "false_negative_rate": members & is_positive,
    }
    return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}


def auc_rows(problem: Problem, members: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The positives and the negatives that each of a group's AUCs ranks (Borkan et al. 2019).

    BPSN ranks the other rows' positives against the group's negatives, so a low one means false
    positives on the group. BNSP is the reverse.
    """
    is_positive = problem.gold == problem.positive
    sides = {
        "subgroup_auc": (members & is_positive, members & ~is_positive),
        "bpsn_auc": (~members & is_positive, members & ~is_positive),
        "bnsp_auc": (members & is_positive, ~members & ~is_positive),
    }
    return {
        name: (np.flatnonzero(above), np.flatnonzero(below))
        for name, (above, below) in sides.items()
        if above.any() and below.any() and problem.probabilities is not None
    }


def rated_groups(problems: Sequence[Problem], groups: Groups) -> list[tuple[str, int]]:
    """Each group, with the place of each two-class problem in which it has a cell that counts."""
    found = {
        (str(cell.group), cell.problem): None
        for cell in all_cells(problems, groups)
        if cell.counts and problems[cell.problem].positive is not None
    }
    return list(found)


def _group_scores(problems: Sequence[Problem], groups: Groups) -> dict[str, float]:
    figures: dict[str, float] = {}
    if accuracies := [cell.accuracy(problems) for cell in counted_cells(problems, groups)]:
        figures["worst_group_accuracy"] = min(accuracies)
        figures["mean_group_accuracy"] = fmean(accuracies)
    for cell in all_cells(problems, groups):
        accuracy, low, high = intervals.share(cell.is_right(problems))
        found = {"accuracy": accuracy, "rows": len(cell.rows), "low": low, "high": high}
        figures |= {f"cell/{cell.group}/{cell.label}/{name}": found[name] for name in found}
    for group, number in rated_groups(problems, groups):
        problem, members = problems[number], groups.members(group)
        positives = int((problem.gold[members] == problem.positive).sum())
        found = {"positives": positives, "negatives": int(members.sum()) - positives}
        for name, (value, low, high) in group_rates(problem, members).items():
            found |= {name: value, f"{name}_low": low, f"{name}_high": high}
        prefix = f"group/{group}/{problem.positive_name}"
        figures |= {f"{prefix}/{name}": value for name, value in found.items()}
    return figures
