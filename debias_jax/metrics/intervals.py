"""95% intervals, in percent: of a share, of an AUC, and of a mean over seeds and examples."""

import functools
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
    return _wilson(int(hits.sum()), len(hits))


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
def _wilson(hits: int, rows: int) -> Estimate:
    low, high = scipy.stats.binomtest(hits, rows).proportion_ci(method="wilson")
    return Estimate(100 * hits / rows, 100 * float(low), 100 * float(high))


def interval(scores: np.ndarray) -> tuple[float, float]:
    """Resamples the rows and the columns of `[seeds, examples]`.

    For a paired interval, pass the difference between two methods' scores. With one seed, it
    shows the noise of the examples alone.
    """
    random, (seeds, examples) = np.random.default_rng(0), scores.shape
    means: list[float] = []
    while len(means) < _DRAWS:
        draws = min(max(_NUMBERS_AT_ONCE // scores.size, 1), _DRAWS - len(means))
        by_seed = scores[:, random.integers(examples, size=(draws, examples))].mean(axis=2)
        chosen = random.integers(seeds, size=(seeds, draws))
        means.extend(np.take_along_axis(by_seed, chosen, axis=0).mean(axis=0))
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def paired_cell_draws(cells: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`[2, draws, cells]`: two models' accuracies in percent, with each cell's rows resampled.

    `first` and `second` say which rows each model gets right. Every cell is given half a row more
    of each outcome, so that a small cell on which they agree is not taken for a certain one.
    """
    counts = np.zeros((cells.max() + 1, 4))
    np.add.at(counts, (cells, 2 * first.astype(int) + second.astype(int)), 1)
    sizes = counts.sum(axis=1).astype(int)
    shares = (counts + 0.5) / (sizes[:, None] + 2)
    drawn = np.random.default_rng(0).multinomial(sizes, shares, (_DRAWS, len(sizes)))
    return 100 * np.stack([drawn[..., 2] + drawn[..., 3], drawn[..., 1] + drawn[..., 3]]) / sizes
