"""95% intervals, in percent: of one model's figure, and of the change between two models."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

Z_95 = 1.96
_DRAWS = 2_000
_NUMBERS_AT_ONCE = 4_000_000


class Estimate(NamedTuple):
    """A figure in percent, with its 95% interval."""

    value: float
    low: float
    high: float


def share(hits: np.ndarray) -> Estimate:
    """The share of true values, with Wilson's interval, which has a width even at 0 and at 100."""
    return wilson(int(hits.sum()), len(hits))


def placements(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each positive and each negative, the share of the other side that it is ranked right by.

    A tie counts half. The mean of either is the AUC, and their spreads give its variance (DeLong
    et al. 1988).
    """

    def outscored(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        twice = others.searchsorted(scores, "left") + others.searchsorted(scores, "right")
        return twice / (2 * len(others))

    return outscored(positives, negatives), 1 - outscored(negatives, positives)


def auc(positives: np.ndarray, negatives: np.ndarray) -> Estimate:
    """How often a positive outscores a negative, with DeLong's interval.

    Each side is given the variance of one more misranked row, so that a few rows in perfect order
    are not taken for a certainty.
    """
    sides = placements(positives, negatives)
    value = sides[0].mean()
    reach = Z_95 * sum(side.var() / len(side) + 1 / len(side) ** 2 for side in sides) ** 0.5
    return Estimate(*(100 * np.clip([value, value - reach, value + reach], 0, 1)).tolist())


@functools.cache
def wilson(hits: int, rows: int) -> Estimate:
    """A proportion in percent, with Wilson's interval."""
    low, high = scipy.stats.binomtest(hits, rows).proportion_ci(method="wilson")
    return Estimate(100 * hits / rows, 100 * float(low), 100 * float(high))


def interval(scores: np.ndarray) -> tuple[float, float]:
    """Resamples the rows and the columns of `[seeds, examples]`.

    For a paired interval, pass the difference between two methods' scores. With one seed, it
    shows the noise of the examples alone.
    """
    random = np.random.default_rng(0)
    seeds, examples = scores.shape
    means: list[float] = []
    while len(means) < _DRAWS:
        draws = min(max(_NUMBERS_AT_ONCE // scores.size, 1), _DRAWS - len(means))
        by_seed = scores[:, random.integers(examples, size=(draws, examples))].mean(axis=2)
        chosen = random.integers(seeds, size=(seeds, draws))
        means.extend(np.take_along_axis(by_seed, chosen, axis=0).mean(axis=0))
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


class Change(NamedTuple):
    """A figure before and after, in percent, and the 95% interval of the difference."""

    before: float
    after: float
    low: float
    high: float

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def rose(self) -> bool:
        """Whether it rose beyond noise."""
        return self.low > 0

    @property
    def fell(self) -> bool:
        """Whether it fell beyond noise."""
        return self.high < 0


class Paired(NamedTuple):
    """Two models' scores, from 0 to 1, on the rows of these numbers."""

    rows: np.ndarray
    before: np.ndarray
    after: np.ndarray


def mean_change(sets: Sequence[Paired], *, doubt: float = 2) -> Change:
    """The change in the mean of the sets' mean scores. The sets may share rows.

    Args:
        doubt: Each set is given the variance of so many more rows that changed, so that a few rows
            on which the models agree are not taken for a certainty.
    """
    influence = np.zeros(max(pair.rows.max() for pair in sets) + 1)
    for rows, before, after in sets:
        differences = np.subtract(after, before, dtype=float)
        influence[rows] += (differences - differences.mean()) / len(rows)
    variance = influence @ influence + sum(doubt / len(pair.rows) ** 2 for pair in sets)
    reach = 100 * Z_95 * float(variance) ** 0.5 / len(sets)
    first, second = (100 * np.mean([(s.before.mean(), s.after.mean()) for s in sets], 0)).tolist()
    return Change(first, second, second - first - reach, second - first + reach)


def auc_change(sides: Sequence[Paired]) -> Change:
    """The change in the mean of some AUCs, from each one's two sides of `placements`."""
    change = mean_change(sides, doubt=0.25)
    # An AUC is the mean of either side, but its variance is the sum of both sides'.
    reach = change.high - change.low
    return change._replace(low=change.difference - reach, high=change.difference + reach)


def least_change(sets: Sequence[Paired]) -> Change:
    """The change in the least of the sets' accuracies, which may be another set's afterwards.

    Each set's rows are resampled, with half a row more of each of the four outcomes.
    """
    counts = np.array([np.bincount(2 * pair.before + pair.after, minlength=4) for pair in sets])
    sizes = counts.sum(axis=1)
    shares = (counts + 0.5) / (sizes[:, None] + 2)
    drawn = np.random.default_rng(0).multinomial(sizes, shares, (_DRAWS, len(sets)))

    def least(table: np.ndarray, outcomes: list[int]) -> np.ndarray:
        return (100 * table[..., outcomes].sum(axis=-1) / sizes).min(axis=-1)

    before, after = least(counts, [2, 3]).item(), least(counts, [1, 3]).item()
    low, high = np.percentile(least(drawn, [1, 3]) - least(drawn, [2, 3]), [2.5, 97.5]).tolist()
    return Change(before, after, min(low, after - before), max(high, after - before))


def over_seeds(changes: Sequence[Change]) -> Change:
    """The mean change, with the noise of training added to that of the rows, by Student's t."""
    mean = Change(*np.mean(changes, axis=0).tolist())
    if len(changes) == 1:
        return mean
    error = scipy.stats.sem([change.difference for change in changes])
    training = float(scipy.stats.t.ppf(0.975, len(changes) - 1) * error)
    return mean._replace(
        low=mean.difference - math.hypot(mean.difference - mean.low, training),
        high=mean.difference + math.hypot(mean.high - mean.difference, training),
    )
