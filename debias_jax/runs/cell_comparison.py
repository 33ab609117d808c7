"""Two classifiers on the same rows, cell by cell, and whether they differ beyond noise."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from debias_jax.metrics.cells import Cell, by_cell, number_cells
from debias_jax.metrics.intervals import paired_cell_draws

Outcomes = dict[str, list[Any]]

LEAST_ROWS = 10
"""A smaller cell is too noisy to judge a model by."""


class Change(NamedTuple):
    """A figure before and after, in percent, and the 95% interval of the difference."""

    before: float
    after: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class CellComparison:
    before: list[Cell]
    after: list[Cell]
    draws: np.ndarray
    left_out: int

    @classmethod
    def of(cls, before: Outcomes, after: Outcomes) -> "CellComparison":
        """Without groups, the cells are the classes. A small cell counts only if its class has
        no large one.
        """
        groups, gold = groups_in(after), after["gold"]
        right = (np.array(side["score"]) > 0.5 for side in (before, after))
        draws = paired_cell_draws(number_cells(groups, gold)[1], *right)
        first, second = (by_cell(groups, gold, side["score"]) for side in (before, after))
        large = {cell.label for cell in first if cell.rows >= LEAST_ROWS}
        kept = [at for at, c in enumerate(first) if c.rows >= LEAST_ROWS or c.label not in large]
        return cls(
            [first[at] for at in kept],
            [second[at] for at in kept],
            draws[..., kept],
            len(first) - len(kept),
        )

    @property
    def worst(self) -> Change:
        return self._change(np.min)

    @property
    def mean(self) -> Change:
        return self._change(np.mean)

    def _change(self, summarize: Callable[..., Any]) -> Change:
        before, after = (
            float(summarize([cell.accuracy for cell in side])) for side in (self.before, self.after)
        )
        drawn = summarize(self.draws[1], axis=1) - summarize(self.draws[0], axis=1)
        return Change(before, after, *np.percentile(drawn, [2.5, 97.5]).tolist())


def groups_in(outcomes: Outcomes) -> list[str]:
    return outcomes.get("group") or [""] * len(outcomes["gold"])


def cells_in(outcomes: Outcomes) -> list[Cell]:
    return by_cell(groups_in(outcomes), outcomes["gold"], outcomes["score"])
