"""A classifier's decision rule: an offset for each class's logit, fitted on held-out rows."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from debias_jax.metrics.groups import Cell
from debias_jax.metrics.problems import Problem

_BANDWIDTH = 0.5
"""Times the margins' spread, and the cell's size to the power -1/5, as in a density estimate."""
_SOFTNESS = 0.03
"""Cells within about this much accuracy of the worst one count toward the soft minimum."""
_PRIOR_ROWS = 5
"""How many rows of the smallest cell the theoretical offsets are worth."""
_MATCHING_STEPS = 20
_CLEARANCE = 1e-3
"""Keeps a logit on its side of a threshold, however the offset is rounded."""


def best_offsets(problem: Problem, cells: Sequence[Cell], *, worst: bool) -> np.ndarray:
    """The offsets that maximise the worst cell's accuracy, or else the mean over the cells.

    Accuracy is a step function, and noisy in a small cell. So it is smoothed, and the result is
    shrunk toward the offsets that would undo the class prior in a calibrated model.
    """
    offsets = _undoing_prior(problem)
    # A class with no cell is only ever a rival, so the fit would silence it.
    present = np.unique([problem.gold[cell.rows[0]] for cell in cells])
    if len(present) < 2:
        return offsets
    rows = CellRows.of(problem, cells)
    rows = CellRows(rows.log_probs[:, present], present.searchsorted(rows.classes), rows.cells)
    fitted = _maximize(lambda point: rows.smoothed(point, worst=worst), offsets[present])
    smallest = min(len(cell.rows) for cell in cells)
    offsets[present] += (fitted - offsets[present]) * smallest / (smallest + _PRIOR_ROWS)
    return offsets - offsets.mean()


def best_score(problem: Problem, cells: Sequence[Cell], *, worst: bool) -> float:
    """The smoothed figure that `best_offsets` aims at, once they are applied."""
    offsets = best_offsets(problem, cells, worst=worst)
    return float(CellRows.of(problem, cells).smoothed(offsets, worst=worst)[0])


def offsets_for_rate(problem: Problem, max_fpr: float) -> np.ndarray:
    """The offsets of two classes that hold the expected false-positive rate to `max_fpr`.

    A new negative outscores the kth highest of n held-out ones with a chance of k / (n + 1), so the
    threshold lies just above that one.
    """
    positive = problem.positive
    assert positive is not None
    negatives = np.sort(problem.ranking(positive)[problem.gold != positive])
    rank = max(int(max_fpr * (len(negatives) + 1)), 1)
    threshold = negatives[-rank] + _CLEARANCE
    return np.where(np.arange(2) == positive, -threshold, threshold) / 2


def at_rates_of(target: Problem, problem: Problem) -> Problem:
    """The problem with its threshold moved, until it has as many false positives as `target`.

    With more than two classes, it is moved until it gives each answer about as often.
    """
    if (positive := problem.positive) is None:
        return problem._replace(answers=_with_counts_of(target, problem))
    ranking = problem.ranking()
    order = np.argsort(-ranking)
    # A threshold can only fall between two different scores.
    cuts = np.r_[0, np.flatnonzero(np.diff(ranking[order])) + 1, len(order)]
    false = np.r_[0, np.cumsum(problem.gold[order] != positive)][cuts]
    given = target.answers == positive
    misses = np.abs(cuts - given.sum()), np.abs(false - (given & ~target.is_right).sum())
    answers = np.full(len(order), 1 - positive)
    answers[order[: cuts[np.lexsort(misses)[0]]]] = positive
    return problem._replace(answers=answers)


def _with_counts_of(target: Problem, problem: Problem) -> np.ndarray:
    count = len(problem.classes)
    wanted = np.bincount(target.answers, minlength=count)
    # Where the models differ by offsets alone, this start is already the end.
    logits = problem.log_probs + np.median(target.log_probs - problem.log_probs, axis=0)
    for _ in range(_MATCHING_STEPS):
        if (np.bincount(logits.argmax(axis=1), minlength=count) == wanted).all():
            break
        second, first = np.partition(logits, -2, axis=1)[:, -2:].T[..., None]
        deficits = np.sort(np.where(logits == first, second, first) - logits, axis=0)
        ends = np.clip([wanted - 1, wanted], 0, len(logits) - 1)
        # Half the way, since every class moves at once.
        logits = logits + np.take_along_axis(deficits, ends, axis=0).mean(axis=0) / 2
    return logits.argmax(axis=1)


@dataclasses.dataclass(frozen=True)
class CellRows:
    """A model's outputs on the rows of some cells. A row stands here once for each of its cells."""

    log_probs: np.ndarray
    classes: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, problem: Problem, cells: Sequence[Cell]) -> "CellRows":
        rows = np.concatenate([cell.rows for cell in cells])
        numbers = np.repeat(np.arange(len(cells)), [len(cell.rows) for cell in cells])
        return cls(problem.log_probs[rows], problem.gold[rows], numbers)

    def smoothed(self, offsets: np.ndarray, *, worst: bool) -> tuple[float, np.ndarray]:
        """The soft minimum or the mean of the cells' smoothed accuracies, and its gradient."""
        sizes = np.bincount(self.cells)
        widths = (_BANDWIDTH * self._spread() * sizes**-0.2)[self.cells]
        margins, rivals = self._margins(offsets)
        right = scipy.special.expit(margins / widths)
        accuracies = np.bincount(self.cells, right) / sizes
        if worst:
            value = -_SOFTNESS * scipy.special.logsumexp(-accuracies / _SOFTNESS)
            weights = scipy.special.softmax(-accuracies / _SOFTNESS)
        else:
            value, weights = accuracies.mean(), 1 / len(sizes)
        slopes = (weights / sizes)[self.cells] * right * (1 - right) / widths
        count = len(offsets)
        return value, np.bincount(self.classes, slopes, count) - np.bincount(rivals, slopes, count)

    def _margins(self, offsets: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """How far each row's gold class leads the best other one, and which that is."""
        logits, rows = self.log_probs + offsets, np.arange(len(self.classes))
        gold = logits[rows, self.classes]
        logits[rows, self.classes] = -np.inf
        return gold - logits.max(axis=1), logits.argmax(axis=1)

    def _spread(self) -> float:
        margins = self._margins(0.0)[0]
        means = np.bincount(self.cells, margins) / np.bincount(self.cells)
        return max(float((margins - means[self.cells]).std()), 1e-3)


def likelihood_beside(problem: Problem, bias_log_probs: np.ndarray) -> float:
    """The geometric mean probability of the gold classes, for the model's product with a bias.

    It rises with what the model knows beyond the bias, whatever class prior either assumes.
    """
    logits = problem.log_probs + bias_log_probs
    log_probs = scipy.special.log_softmax(logits + _likeliest_shifts(logits, problem.gold), axis=1)
    return float(np.exp(log_probs[np.arange(len(logits)), problem.gold].mean()))


def _undoing_prior(problem: Problem) -> np.ndarray:
    """Minus the log of the prior that the model assumes, which its method may have changed."""
    seen = np.bincount(problem.gold, minlength=len(problem.classes))
    offsets = _likeliest_shifts(problem.log_probs, problem.gold) - np.log(seen + 0.5)
    return offsets - offsets.mean()


def _likeliest_shifts(logits: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """A shift for each class. A unit normal prior bounds that of a class that has no row."""
    seen = np.bincount(gold, minlength=logits.shape[1])

    def likelihood(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = scipy.special.log_softmax(logits + shifts, axis=1)
        value = log_probs[np.arange(len(log_probs)), gold].sum() - shifts @ shifts / 2
        return value, seen - np.exp(log_probs).sum(axis=0) - shifts

    return _maximize(likelihood, np.zeros(len(seen)))


def _maximize(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray
) -> np.ndarray:
    def negated(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(point)
        return -value, -gradient

    return scipy.optimize.minimize(negated, start, method="L-BFGS-B", jac=True).x
