"""Which rows make up each batch: a function of the seed and the step, and never of the devices."""

import functools
import math

import numpy as np

_BATCHES_PER_POOL = 100


class TrainingOrder:
    """The rows of each step.

    Each epoch is shuffled, cut into pools, grouped by length in each, and shuffled again.

    Args:
        lengths: `[rows, texts]`, the token count of each text of each row.
        sampling_weights: Makes each epoch draw its rows in proportion to these, with replacement.
        balanced: For batches that are packed. Each then has about as many tokens as any other.
    """

    def __init__(
        self,
        lengths: np.ndarray,
        batch_size: int,
        seed: int,
        sampling_weights: np.ndarray | None = None,
        *,
        balanced: bool = False,
    ) -> None:
        self.batch_size = batch_size
        self.balanced = balanced
        self._chances = (
            None if sampling_weights is None else sampling_weights / sampling_weights.sum()
        )
        self._lengths = lengths
        self._seed = seed
        self.steps_per_epoch = math.ceil(len(lengths) / batch_size)
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)

    def __call__(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[index]

    def _shuffle(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self._seed, epoch])
        count = len(self._lengths)
        if self._chances is None:
            rows = random.permutation(count)
        else:
            rows = random.choice(count, count, p=self._chances)
        if self.balanced:
            batches = balance_by_length(rows, self._lengths, self.batch_size)
        else:
            pools = cut(rows, _BATCHES_PER_POOL * self.batch_size)
            batches = [b for p in pools for b in group_by_length(p, self._lengths, self.batch_size)]
        return [batches[index] for index in random.permutation(len(batches))]


def group_by_length(rows: np.ndarray, lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Cuts rows into batches of similar lengths. Only the last may be short.

    With two texts, the rows are sorted by the one whose length varies more and cut into strips,
    and each strip is sorted by the other. Each text is cut as finely as its spread deserves.
    """
    spread = lengths[rows].std(axis=0) + 1e-6
    minor, major = np.argsort(spread)[[0, -1]]
    batches = len(rows) / batch_size
    strip = max(round(math.sqrt(batches * spread[minor] / spread[major])), 1) * batch_size

    def sort(rows: np.ndarray, text: int) -> np.ndarray:
        return rows[np.argsort(lengths[rows, text], kind="stable")]

    strips = cut(sort(rows, major), strip)
    return [batch for rows in strips for batch in cut(sort(rows, minor), batch_size)]


def balance_by_length(rows: np.ndarray, lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Cuts rows into batches with like numbers of tokens, and of rows.

    The rows go out in rounds, longest first. In each, the lightest batch gets the longest row.
    """
    sizes = lengths[rows].sum(axis=1)
    count = math.ceil(len(rows) / batch_size)
    totals = np.zeros(count, int)
    batch_index = np.empty(len(rows), int)
    for turn in cut(np.argsort(-sizes, kind="stable"), count):
        batch_index[turn] = np.argsort(totals, kind="stable")[: len(turn)]
        totals[batch_index[turn]] += sizes[turn]
    ends = np.bincount(batch_index).cumsum()
    return np.split(rows[np.argsort(batch_index, kind="stable")], ends[:-1])


def cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """The rows in runs of `size`. Only the last may be short."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]
