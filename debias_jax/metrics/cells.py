"""Accuracy by cell, in percent. A cell is one group with one label."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

Label = TypeVar("Label", str, int)

Z_95 = 1.96


class Cell(NamedTuple):
    group: str
    label: str
    rows: int
    accuracy: float

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which has a width even at 0 and at 100."""
        share, pull = self.accuracy / 100, Z_95**2 / self.rows
        centre = (share + pull / 2) / (1 + pull)
        reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
        return 100 * max(centre - reach, 0), 100 * min(centre + reach, 1)


def number_cells(
    groups: Sequence[str], labels: Sequence[Label]
) -> tuple[list[tuple[str, Label]], np.ndarray]:
    """The cells that have rows, in order, and each row's place among them."""
    pairs = list(zip(groups, labels, strict=True))
    numbers = {pair: number for number, pair in enumerate(sorted(set(pairs)))}
    return list(numbers), np.array([numbers[pair] for pair in pairs])


def by_cell(groups: Sequence[str], labels: Sequence[str], scores: Sequence[float]) -> list[Cell]:
    """`scores` is 1 for each row that is right."""
    names, numbers = number_cells(groups, labels)
    sizes, right = np.bincount(numbers).tolist(), np.bincount(numbers, scores).tolist()
    return [Cell(*name, n, 100 * k / n) for name, n, k in zip(names, sizes, right, strict=True)]


def cell_scores(cells: Sequence[Cell]) -> dict[str, float]:
    accuracies = [cell.accuracy for cell in cells]
    scores = {
        "worst_group_accuracy": min(accuracies),
        "mean_group_accuracy": sum(accuracies) / len(cells),
    }
    for cell in cells:
        low, high = cell.interval
        figures = {"accuracy": cell.accuracy, "rows": cell.rows, "low": low, "high": high}
        scores |= {f"cell/{cell.group}/{cell.label}/{k}": value for k, value in figures.items()}
    return scores
