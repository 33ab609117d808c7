"""Chooses among finished runs by their scores on held-out training rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from debias_jax.errors import UserError
from debias_jax.metrics.cells import by_cell
from debias_jax.runs.cell_comparison import LEAST_ROWS, Outcomes, cells_in
from debias_jax.storage import folders
from debias_jax.sweeps.compare import SeedGroup


class Candidate(NamedTuple):
    """An arm's scores, in percent and averaged over seeds.

    Where there are no classes, the cells are the rows on which the shortcut is right and the rest.
    """

    arm: SeedGroup
    overall: float
    balanced: float
    """The mean over classes, or else over cells."""
    worst: float
    rows: int
    """The size of the smallest cell."""
    is_stressed: bool = False
    """Whether `worst` and `rows` are those of a stress set, which then takes the cells' place."""

    @property
    def aimed(self) -> tuple[float, float]:
        """The figure that `optimize` names, and then the one that breaks a tie."""
        if (optimize := self.arm.settings.optimize) is None:
            return self.worst, 0  # A folder of format 1 must make its choice again.
        aims = {"accuracy": self.overall, "balanced": self.balanced, "worst_group": self.worst}
        return aims[optimize], self.balanced


def may_use_stress(sweep: Path, arms: Sequence[SeedGroup]) -> bool:
    """A sweep that has chosen keeps its rule, and one that was cut short has that of its runs."""
    if record := folders.SWEEP.read(sweep):
        return record.get("chosen") is None or record.get("stress") is not None
    return all("tuning_rule" in run.record() for arm in arms for run in arm.runs.values())


def candidates(arms: Sequence[SeedGroup], stress: str | None = None) -> list[Candidate]:
    """`stress` names the outcomes of a stress set that every run has been scored on."""
    if stress is not None:
        return [_under_stress(arm, stress) for arm in arms]
    outcomes = [
        [run.outcomes(arm.settings.holdout_name) for run in arm.runs.values()] for arm in arms
    ]
    # Runs of format 1 have no groups, and all candidates must be judged alike.
    has_cells = all("group" in own for seeds in outcomes for own in seeds)
    figures = _by_cell if has_cells else _by_shortcut
    means = (np.mean(list(map(figures, seeds)), axis=0).tolist() for seeds in outcomes)
    return [
        Candidate(arm, a, b, c, round(n)) for arm, (a, b, c, n) in zip(arms, means, strict=True)
    ]


def choose(candidates: Sequence[Candidate], max_drop: float | None) -> Candidate:
    """The best at its aim, of those within `max_drop` points of plain training overall."""
    least = floor(candidates, max_drop)
    allowed = [c for c in candidates if least is None or c.overall >= least]
    return max(allowed, key=lambda candidate: candidate.aimed)


def floor(candidates: Sequence[Candidate], max_drop: float | None) -> float | None:
    """The least overall score that `max_drop` admits."""
    if max_drop is None:
        return None
    if not (plain := [c.overall for c in candidates if c.arm.settings.method == "none"]):
        raise UserError(
            "--max_drop counts from the method none, which has no finished run. Add it."
        )
    return max(plain) - max_drop


def _under_stress(arm: SeedGroup, stress: str) -> Candidate:
    held, stressed = (
        100 * np.array([run.outcomes(name, ["score"])["score"] for run in arm.runs.values()])
        for name in (arm.settings.holdout_name, stress)
    )
    overall, worst = held.mean().item(), stressed.mean().item()
    return Candidate(arm, overall, (overall + worst) / 2, worst, stressed.shape[1], True)


def _by_cell(outcomes: Outcomes) -> list[float]:
    """A small cell counts only through its class's recall."""
    gold, scores = outcomes["gold"], outcomes["score"]
    classes = by_cell([""] * len(gold), gold, scores)
    counted = [cell for cell in cells_in(outcomes) if cell.rows >= LEAST_ROWS] + classes
    return [
        100 * np.mean(scores).item(),
        np.mean([cell.accuracy for cell in classes]).item(),
        min(cell.accuracy for cell in counted),
        min(cell.rows for cell in counted),
    ]


def _by_shortcut(outcomes: Outcomes) -> list[float]:
    scores, right = 100 * np.array(outcomes["score"]), np.array(outcomes.get("bias_is_right", []))
    if right.all() or not right.any():
        raise UserError(
            "The shortcut is right on all held-out rows or on none, so no setting can be chosen. "
            "Raise train.holdout, or leave out --tune."
        )
    sides = [scores[right].mean(), scores[~right].mean()]
    return [scores.mean(), np.mean(sides).item(), min(sides), min(right.sum(), (~right).sum())]
