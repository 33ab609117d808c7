"""Rows of unequal length in one flat array."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[starts[i] : starts[i] + lengths[i]]`. Rows may share their values."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray | Sequence[int]) -> "Ragged":
        lengths = np.asarray(lengths, np.int64)
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], dtype: DTypeLike = np.int32) -> "Ragged":
        values = np.fromiter((value for row in rows for value in row), dtype)
        return cls.from_lengths(values, [len(row) for row in rows])

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Ragged":
        return cls.from_lengths(matrix.ravel(), np.full(len(matrix), matrix.shape[1]))

    @classmethod
    def join(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Each row of the result is the parts' rows end to end."""
        rows = np.concatenate([np.repeat(np.arange(len(part)), part.lengths) for part in parts])
        values = np.concatenate([part.flatten() for part in parts])[np.argsort(rows, kind="stable")]
        return cls.from_lengths(values, np.sum([part.lengths for part in parts], axis=0))

    def to_matrix(self) -> np.ndarray:
        """The rows as a matrix, if they have one length."""
        return self.flatten().reshape(len(self), -1)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.starts[row] + self.lengths[row]]

    def take(self, rows: np.ndarray) -> "Ragged":
        """A view of some rows, in the given order."""
        return Ragged(self.values, self.starts[rows], self.lengths[rows])

    def crop(self, firsts: np.ndarray | int, lengths: np.ndarray) -> "Ragged":
        """A view of a stretch of each row."""
        return Ragged(self.values, self.starts + firsts, lengths)

    def with_values(self, values: np.ndarray) -> "Ragged":
        return dataclasses.replace(self, values=values)

    def flatten(self) -> np.ndarray:
        """The rows end to end."""
        shifts = self.starts - (np.cumsum(self.lengths) - self.lengths)
        return self.values[np.repeat(shifts, self.lengths) + np.arange(self.lengths.sum())]

    def mask(self, width: int) -> np.ndarray:
        return np.arange(width) < self.lengths[:, None]

    def pad(self, width: int, fill: float = 0) -> np.ndarray:
        """`[rows, width, ...]`. No row may be longer than `width`."""
        padded = np.full((len(self), width, *self.values.shape[1:]), fill, self.values.dtype)
        padded[self.mask(width)] = self.flatten()
        return padded
