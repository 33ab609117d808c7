"""Groups of rows, their cells, and which cells count. A cell is one group with one class."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from debias_jax.metrics.problems import Problem

LEAST_ROWS = 10
"""A smaller cell is too noisy to count: in a score, a verdict, a decision rule or a choice."""
WITH_CUE, WITHOUT_CUE = "with a cue", "without a cue"
"""The groups of a shortcut of words."""


@dataclasses.dataclass(frozen=True, eq=False)
class Groups:
    """Named sets of rows. A row may be in several, or in none."""

    names: tuple[str, ...]
    mask: np.ndarray
    """`[rows, groups]`, true where the row is in the group."""

    @classmethod
    def by_cue(cls, has_cue: Iterable[bool]) -> "Groups":
        return cls.of([[WITH_CUE if has else WITHOUT_CUE] for has in has_cue])

    @classmethod
    def of(cls, rows: Sequence[Iterable[str]]) -> "Groups":
        """From the names of each row's groups."""
        names = tuple(sorted({name for row in rows for name in row}))
        places = {name: place for place, name in enumerate(names)}
        mask = np.zeros((len(rows), len(names)), bool, order="F")
        for number, row in enumerate(rows):
            for name in row:
                mask[number, places[name]] = True
        return cls(names, mask)

    def members(self, name: str) -> np.ndarray:
        return self.mask[:, self.names.index(name)]

    def by_row(self) -> list[list[str]]:
        """The names of each row's groups."""
        rows: list[list[str]] = [[] for _ in self.mask]
        for row, group in np.argwhere(self.mask).tolist():
            rows[row].append(self.names[group])
        return rows

    def cells(self, classes: np.ndarray) -> np.ndarray:
        """One cell number for each row, counting from 0, for the methods that train by cell.

        A row in several groups takes its smallest cell, which is the one that such a method must
        protect. The rows in no group make one more cell for each class.
        """
        chosen = np.full(len(classes), len(self.names))
        smallest = np.full(len(classes), np.inf)
        for group, members in enumerate(self.mask.T):
            sizes = np.bincount(classes[members], minlength=classes.max() + 1)[classes]
            is_smaller = members & (sizes < smallest)
            chosen[is_smaller] = group
            smallest[is_smaller] = sizes[is_smaller]
        return np.unique(chosen * (classes.max() + 1) + classes, return_inverse=True)[1]


class Cell(NamedTuple):
    """The rows of one class in one group."""

    group: str | None
    """None stands for the whole class."""
    label: str
    problem: int
    """The place of the class's problem among the classifier's."""
    rows: np.ndarray

    @property
    def counts(self) -> bool:
        return len(self.rows) >= LEAST_ROWS

    @property
    def key(self) -> str:
        """The name of its accuracy among the scores."""
        if self.group is None:
            return f"recall/{self.label}"
        return f"cell/{self.group}/{self.label}/accuracy"

    def is_right(self, problems: Sequence[Problem]) -> np.ndarray:
        problem = problems[self.problem]
        return problem.answers[self.rows] == problem.gold[self.rows]

    def accuracy(self, problems: Sequence[Problem]) -> float:
        return float(100 * self.is_right(problems).mean())


def all_cells(problems: Sequence[Problem], groups: Groups | None = None) -> list[Cell]:
    """The cells that have rows, by group and then by class. Without groups, the classes."""
    members: dict[str | None, np.ndarray] = {None: np.arange(len(problems[0].gold))}
    if groups is not None:
        members = dict(zip(groups.names, map(np.flatnonzero, groups.mask.T), strict=True))
    return [
        Cell(group, problem.names[place], number, rows[problem.gold[rows] == place])
        for group, rows in members.items()
        for number, problem in enumerate(problems)
        for place in np.unique(problem.gold[rows])
    ]


def counted_cells(problems: Sequence[Problem], groups: Groups | None = None) -> list[Cell]:
    """The cells of which the worst is taken. There are none if the rows are too few to judge.

    They are too few if every cell is small. They are also too few if the only large cells are
    nearly whole classes, as under a strong shortcut: a model that follows it is perfect on those.
    A class that is spread too thinly to have a large cell counts as a whole, so that a model gains
    nothing by never answering it.
    """
    every = all_cells(problems, groups)
    cells = [cell for cell in every if cell.counts]
    has_contrast = any(_class_size(cell, problems) - len(cell.rows) >= LEAST_ROWS for cell in cells)
    if not cells or (groups is not None and len(cells) < len(every) and not has_contrast):
        return []
    covered = {(cell.problem, cell.label) for cell in cells}
    classes = [cell for cell in all_cells(problems) if cell.counts]
    return cells + [cell for cell in classes if (cell.problem, cell.label) not in covered]


def worst_cell(problems: Sequence[Problem], groups: Groups | None) -> Cell | None:
    """The counted cell of least accuracy, or None if there are too few rows to judge."""
    cells = counted_cells(problems, groups)
    return min(cells, key=lambda cell: cell.accuracy(problems), default=None)


def lagging_cells(problems: Sequence[Problem], groups: Groups) -> list[tuple[Cell, float]]:
    """The counted cells that do worse than the other rows of their class, beyond noise.

    Each comes with those rows' accuracy, and the least accurate is first. The test is Fisher's, at
    5% for all the cells together, so a model that treats the groups alike seldom has such a cell.
    """
    cells = sorted(counted_cells(problems, groups), key=lambda cell: cell.accuracy(problems))
    lagging = []
    for cell in cells:
        problem, hits = problems[cell.problem], cell.is_right(problems).sum()
        whole = problem.is_right[problem.gold == problem.gold[cell.rows[0]]]
        chance = scipy.stats.hypergeom.cdf(hits, len(whole), whole.sum(), len(cell.rows))
        if chance < 0.05 / len(cells):
            others = 100 * (whole.sum() - hits) / (len(whole) - len(cell.rows))
            lagging.append((cell, float(others)))
    return lagging


def _class_size(cell: Cell, problems: Sequence[Problem]) -> int:
    gold = problems[cell.problem].gold
    return int(np.count_nonzero(gold == gold[cell.rows[0]]))
