"""Renumbers word pieces, for a model that has only those of the training data."""

import dataclasses

import numpy as np

from debias_jax.models.transformer import TokenInputs
from debias_jax.parts.encoded import Shape, Texts

_ROWS_AT_ONCE = 4_096


@dataclasses.dataclass(frozen=True)
class UsedTokens:
    texts: Texts
    ids: np.ndarray
    """Those that occur, in order. Each one's new number is its place here."""
    numbers: np.ndarray

    @classmethod
    def of(cls, texts: Texts, vocabulary_size: int) -> "UsedTokens":
        is_used, count = np.zeros(vocabulary_size, bool), len(texts.lengths)
        for rows in np.split(np.arange(count), range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE)):
            inputs = texts.collate(rows, texts.extent(rows))
            is_used[inputs.ids[inputs.mask]] = True
        numbers = np.where(is_used, is_used.cumsum() - 1, 0).astype(np.int32)
        return cls(texts, np.flatnonzero(is_used), numbers)

    @property
    def lengths(self) -> np.ndarray:
        return self.texts.lengths

    def extent(self, rows: np.ndarray) -> Shape:
        return self.texts.extent(rows)

    def collate(self, rows: np.ndarray, shape: Shape) -> TokenInputs:
        inputs = self.texts.collate(rows, shape)
        return inputs._replace(ids=self.numbers[inputs.ids])
