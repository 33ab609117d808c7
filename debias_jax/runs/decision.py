"""What `optimize` and `max_fpr` make of a model's scores on held-out rows."""

import logging
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from debias_jax.errors import UserError
from debias_jax.losses.distributions import BIAS_FLOOR
from debias_jax.metrics import decision
from debias_jax.metrics.groups import Cell, Groups, all_cells, counted_cells
from debias_jax.metrics.problems import Problem
from debias_jax.ragged import Ragged
from debias_jax.runs.evaluation import Evaluation
from debias_jax.settings import Settings
from debias_jax.text import list_some

_log = logging.getLogger(__name__)


def check_rule(settings: Settings, labels: tuple[str, ...], *, is_multi_label: bool) -> None:
    """Refuses, before training, a rule that these labels cannot have."""
    if settings.max_fpr is not None and not is_multi_label and len(labels) != 2:
        raise UserError(
            f"--max_fpr needs two classes or several labels, and the data has {len(labels)} "
            "classes. Use --optimize, or merge the classes into two."
        )


def fit_offsets(held_out: Evaluation, settings: Settings) -> np.ndarray:
    """What to add to the logits: an offset for each class, or for each of several labels."""
    problems = held_out.problems
    is_multi_label = problems[0].label is not None
    check_rule(settings, problems[0].classes, is_multi_label=is_multi_label)
    if settings.max_fpr is not None:
        offsets = [_for_rate(problem, settings.max_fpr, held_out.name) for problem in problems]
    else:
        _warn_of_few_rows(held_out, settings)
        worst = settings.optimize == "worst_group"
        groups = held_out.groups if worst else None
        offsets = [decision.best_offsets(p, _cells(p, groups), worst=worst) for p in problems]
    if not is_multi_label:
        return offsets[0]
    by_label = {p.label: shift for p, shift in zip(problems, np.diff(offsets)[:, 0], strict=True)}
    return np.array([by_label.get(label, 0.0) for label in held_out.task.labels])


def selection_score(held_out: Evaluation, settings: Settings) -> float:
    """How good a model will be under its rule, from 0 to 1, for choosing among a run's steps."""
    if not settings.has_decision_rule:
        return fmean(outcome.score for outcome in held_out.outcomes)
    if settings.max_fpr is not None:
        return fmean(_accuracy_at_rate(p, settings.max_fpr) for p in held_out.problems)
    worst = settings.optimize == "worst_group"
    groups = held_out.groups if worst else None
    if groups and held_out.bias and not all(c.counts for c in all_cells(held_out.problems, groups)):
        # The cells that are too small to count are those in which the shortcut fails.
        return _likelihood_beside_bias(held_out.problems, held_out.bias, held_out.task.labels)
    return fmean(
        decision.best_score(problem, _cells(problem, groups) or all_cells([problem]), worst=worst)
        for problem in held_out.problems
    )


def _likelihood_beside_bias(
    problems: Sequence[Problem], bias: Ragged, labels: Sequence[str]
) -> float:
    tables = np.maximum(bias.pad(int(bias.lengths[0])), BIAS_FLOOR)
    # The bias of several labels is `[rows, labels, 2]`, and has the class `1` first.
    by_problem = (
        tables if p.label is None else tables[:, labels.index(p.label), ::-1] for p in problems
    )
    return fmean(map(decision.likelihood_beside, problems, by_problem))


def _cells(problem: Problem, groups: Groups | None) -> list[Cell]:
    """The cells that count, or the classes if the groups are all too small."""
    return counted_cells([problem], groups) or counted_cells([problem])


def _for_rate(problem: Problem, max_fpr: float, split: str) -> np.ndarray:
    assert problem.positive is not None
    negatives = int((problem.gold != problem.positive).sum())
    needed = int(np.ceil(1 / max_fpr)) - 1
    name = problem.names[1 - problem.positive]
    if not negatives:
        raise UserError(f"{split} has no row of {name} to set --max_fpr by. Hold out more rows.")
    if negatives < needed:
        _log.warning(
            "%s has %d rows of %s, and holding --max_fpr=%g takes %d. The threshold lies above "
            "them all, but expect a rate of about %.2g. Hold out more rows.",
            split,
            negatives,
            name,
            max_fpr,
            needed,
            1 / (negatives + 1),
        )
    return decision.offsets_for_rate(problem, max_fpr)


def _accuracy_at_rate(problem: Problem, max_fpr: float) -> float:
    """The recall at that rate, smoothed so that a model which finds every positive can improve."""
    positives = [c for c in all_cells([problem]) if problem.gold[c.rows[0]] == problem.positive]
    if not positives or len(positives[0].rows) == len(problem.gold):
        return 0.0
    offsets = decision.offsets_for_rate(problem, max_fpr)
    return float(decision.CellRows.of(problem, positives).smoothed(offsets, worst=False)[0])


def _warn_of_few_rows(held_out: Evaluation, settings: Settings) -> None:
    problems, groups = held_out.problems, held_out.groups
    if settings.optimize == "worst_group" and groups is None:
        _log.warning(
            "%s has no groups, so the decision rule aims at the worst class. Give those rows the "
            "groups' column.",
            held_out.name,
        )
    seen = {cell.label for cell in all_cells(problems)}
    if absent := [name for problem in problems for name in problem.names if name not in seen]:
        _log.warning(
            "%s has no row of %s, so the decision rule can only guess at it. Hold out more rows.",
            held_out.name,
            list_some(absent),
        )
