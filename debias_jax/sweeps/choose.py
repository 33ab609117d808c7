"""Chooses among finished runs by their scores on held-out training rows."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from debias_jax.errors import UserError
from debias_jax.metrics.comparison import Scored
from debias_jax.metrics.groups import LEAST_ROWS, all_cells, counted_cells
from debias_jax.runs.evaluation import read_scored
from debias_jax.sweeps.compare import SeedGroup


class Candidate(NamedTuple):
    """A seed group's scores, in percent and averaged over seeds.

    Where there are no classes, the cells are the rows on which the shortcut is right and the rest.
    """

    seed_group: SeedGroup
    overall: float
    balanced: float
    """The mean over classes, or else over cells."""
    worst: float
    rows: int
    """The size of the smallest cell."""
    is_stressed: bool = False
    """Whether `worst` and `rows` are those of a stress set, which then takes the cells' place."""

    @property
    def selection_score(self) -> tuple[float, float]:
        """The figure that `optimize` names, and then the one that breaks a tie."""
        aims = {"accuracy": self.overall, "balanced": self.balanced}
        return aims.get(str(self.seed_group.settings.optimize), self.worst), self.balanced


def candidates(seed_groups: Sequence[SeedGroup], stress: str | None = None) -> list[Candidate]:
    """`stress` names the outcomes of a stress set that every run has been scored on."""
    if stress is not None:
        return [_under_stress(seed_group, stress) for seed_group in seed_groups]
    return [_on_held_out(seed_group) for seed_group in seed_groups]


def choose(candidates: Sequence[Candidate], max_drop: float | None) -> Candidate:
    """The best at its aim, of those within `max_drop` points of plain training overall."""
    least = floor(candidates, max_drop)
    allowed = [c for c in candidates if least is None or c.overall >= least]
    return max(allowed, key=lambda candidate: candidate.selection_score)


def floor(candidates: Sequence[Candidate], max_drop: float | None) -> float | None:
    """The least overall score that `max_drop` admits."""
    if max_drop is None:
        return None
    if not (plain := [c.overall for c in candidates if c.seed_group.settings.method == "none"]):
        raise UserError(
            "--max_drop counts from the method none, which has no finished run. Add it."
        )
    return max(plain) - max_drop


def _under_stress(seed_group: SeedGroup, stress: str) -> Candidate:
    held, stressed = (
        100 * np.array([run.outcomes(name, ["score"])["score"] for run in seed_group.runs.values()])
        for name in (seed_group.settings.holdout_name, stress)
    )
    overall, worst = held.mean().item(), stressed.mean().item()
    return Candidate(seed_group, overall, (overall + worst) / 2, worst, stressed.shape[1], True)


def _on_held_out(seed_group: SeedGroup) -> Candidate:
    split = seed_group.settings.holdout_name
    by_seed = []
    for run in seed_group.runs.values():
        scored = read_scored(run, split)
        by_seed.append(_by_cell(scored) if scored.problems else _by_shortcut(run.outcomes(split)))
    overall, balanced, worst, rows = np.mean(by_seed, axis=0).tolist()
    return Candidate(seed_group, overall, balanced, worst, round(rows))


def _by_cell(scored: Scored) -> list[float]:
    """Where the cells that count cannot judge, the classes do, with the small cells as one more."""
    problems = scored.problems
    classes, cells = all_cells(problems), counted_cells(problems, scored.groups)
    hits = [cell.is_right(problems) for cell in cells]
    if len({cell.label for cell in cells}) < 2:  # Or else that one answer would win.
        hits = [cell.is_right(problems) for cell in classes]
        small = [c.is_right(problems) for c in all_cells(problems, scored.groups) if not c.counts]
        if sum(map(len, small)) >= LEAST_ROWS:  # A strong shortcut is wrong on these alone.
            hits.append(np.concatenate(small))
    return [
        100 * scored.scores.mean(),
        fmean(cell.accuracy(problems) for cell in classes),
        100 * min(map(np.mean, hits)),
        min(map(len, hits)),
    ]


def _by_shortcut(outcomes: dict[str, list[Any]]) -> list[float]:
    scores = 100 * np.array(outcomes["score"])
    right = np.array(outcomes.get("bias_is_right", []))
    if right.all() or not right.any():
        raise UserError(
            "The shortcut is right on all held-out rows or on none, so no setting can be chosen. "
            "Raise train.holdout, or leave out --tune."
        )
    sides = [scores[right].mean(), scores[~right].mean()]
    return [scores.mean(), np.mean(sides).item(), min(sides), min(right.sum(), (~right).sum())]
