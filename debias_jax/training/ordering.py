"""Which rows make up each batch. It depends on the seed and the step, and never on the devices."""

import functools
import math

import numpy as np

_BATCHES_PER_POOL = 100


class TrainingOrder:
    """Each epoch is shuffled, cut into pools, grouped by length in each, and shuffled again.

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
        self.batch_size, self.balanced = batch_size, balanced
        self._chances = (
            None if sampling_weights is None else sampling_weights / sampling_weights.sum()
        )
        self._lengths, self._seed = lengths, seed
        self.steps_per_epoch = math.ceil(len(lengths) / batch_size)
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)

    def __call__(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[place]

    def _shuffle(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self._seed, epoch])
        count, chances = len(self._lengths), self._chances
        rows = (
            random.permutation(count) if chances is None else random.choice(count, count, p=chances)
        )
        if self.balanced:
            batches = balance_by_length(rows, self._lengths, self.batch_size)
        else:
            pools = _cut(rows, _BATCHES_PER_POOL * self.batch_size)
            batches = [b for p in pools for b in group_by_length(p, self._lengths, self.batch_size)]
        return [batches[place] for place in random.permutation(len(batches))]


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

    strips = _cut(sort(rows, major), strip)
    return [batch for rows in strips for batch in _cut(sort(rows, minor), batch_size)]


def balance_by_length(rows: np.ndarray, lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Cuts rows into batches with like numbers of tokens, and of rows.

    The rows are dealt in rounds, longest first. In each, the lightest batch gets the longest row.
    """
    sizes, count = lengths[rows].sum(axis=1), math.ceil(len(rows) / batch_size)
    totals, owners = np.zeros(count, int), np.empty(len(rows), int)
    for dealt in _cut(np.argsort(-sizes, kind="stable"), count):
        owners[dealt] = np.argsort(totals, kind="stable")[: len(dealt)]
        totals[owners[dealt]] += sizes[dealt]
    return np.split(rows[np.argsort(owners, kind="stable")], np.bincount(owners).cumsum()[:-1])


def _cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
