"""From encoded rows to padded, sharded and prefetched batches."""

import abc
import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import jax
import numpy as np

from debias_jax.parts.encoded import Shape
from debias_jax.training import ordering, shapes
from debias_jax.training.objective import Batch
from debias_jax.training.shapes import Buckets, ShapeBudget, StandardShapes

_PREFETCHED_BATCHES = 4
_USUAL_ROW = 256
_LONG_ROW = 1_024
"""In tokens. A shard with a long row has room for as many as a whole shard of usual rows."""


class Dataset(Protocol):
    """Encoded rows, as a task makes them of a split."""

    @property
    def lengths(self) -> np.ndarray:
        """`[rows, texts]`, the token count of each text of each row."""

    def extent(self, rows: np.ndarray) -> Shape:
        """The least shape that holds these rows: a length per text, then any other sizes."""

    def collate(self, rows: np.ndarray, shape: Shape) -> tuple[Any, Any]:
        """The model's inputs and the loss's targets for these rows, padded to the shape."""


class Batcher(abc.ABC):
    """Cuts a batch of rows into equal shards of one shape.

    A batch that the shards do not divide is filled out with rows that count for nothing. The shape
    follows from the rows' lengths, so hosts agree on it without a word.

    Args:
        layout: The leading axes of each array, such as `(devices, microbatches)`.
        local_indices: The part of the first axis that this host collates. By default, all.
    """

    shapes: Sequence[Shape] = ()
    """The shapes that were fitted to the data, cheapest first."""

    def __init__(
        self, data: Dataset, layout: tuple[int, ...], local_indices: Sequence[int] | None
    ) -> None:
        self.data = data
        self._layout = layout
        self._local = slice(None) if local_indices is None else list(local_indices)

    def __call__(self, rows: np.ndarray) -> Batch:
        shape = self.shape(rows)
        indices = self.shard_indices(rows)[self._local]
        shards = [
            Batch(*self._collate(rows, shard, shape), shard < len(rows))
            for shard in indices.reshape(-1, indices.shape[-1])
        ]
        return _stack(shards, indices.shape[:-1])

    @abc.abstractmethod
    def shard_indices(self, rows: np.ndarray) -> np.ndarray:
        """`[*layout, rows of a shard]`, as indices into `rows`. Those past its end are filler."""

    @abc.abstractmethod
    def shape(self, rows: np.ndarray) -> Shape:
        """The shape of each shard of this batch."""

    def compile_key(self, rows: np.ndarray) -> Shape:
        """What the batches that share a compiled program have in common."""
        return *self.shard_indices(rows).shape, *self.shape(rows)

    def one_per_program(self, batches: Iterable[np.ndarray]) -> list[np.ndarray]:
        """One of these batches for each program that they need."""
        return list({self.compile_key(rows): rows for rows in batches}.values())

    def capacity(self, rows: np.ndarray) -> int:
        """How many tokens this batch has room for, over all its shards."""
        texts = self.data.lengths.shape[1]
        return self.shard_indices(rows).size * sum(self.shape(rows)[:texts])

    def _collate(self, rows: np.ndarray, shard: np.ndarray, shape: Shape) -> tuple[Any, Any]:
        return self.data.collate(rows[shard % len(rows)], shape)

    def _extent(self, rows: np.ndarray) -> np.ndarray:
        """The least padded shape that holds each shard of this batch."""
        indices = self.shard_indices(rows)
        shards = rows[indices.reshape(-1, indices.shape[-1]) % len(rows)]
        return np.max([self.data.extent(shard) for shard in shards], axis=0)


class PaddedBatcher(Batcher):
    """Pads every row of a batch to one of a few shapes, which are fitted to `samples`.

    A batch with a long row gets smaller shards, and more of them along the layout's last axis.

    Args:
        has_more: Whether batches besides the samples will come. One shape then fits any lengths.
    """

    def __init__(
        self,
        data: Dataset,
        samples: Sequence[np.ndarray],
        layout: tuple[int, ...],
        budget: ShapeBudget,
        *,
        local_indices: Sequence[int] | None = None,
        has_more: bool = False,
    ) -> None:
        super().__init__(data, layout, local_indices)
        batch_size = max(map(len, samples))
        texts = data.lengths.shape[1]
        self._shard_size = math.ceil(batch_size / math.prod(layout))
        self._sizes = data.lengths.sum(axis=1)
        # A shape made for a long row would be lent to whole shards of short ones.
        stand_ins = np.where(is_long(data), self._sizes.argmin(), np.arange(len(self._sizes)))
        self._extents: dict[bytes, np.ndarray] = {}
        keys = [stand_ins[rows].tobytes() for rows in samples]
        extents = np.array([self._extent(stand_ins[rows]) for rows in samples])
        self._extents = dict(zip(keys, extents, strict=True))
        if has_more:
            largest = [*data.lengths[stand_ins].max(axis=0), *extents.max(axis=0)[texts:]]
            extents = np.vstack([extents, largest])
        per_row = dataclasses.replace(budget, price=budget.price / batch_size)
        self.buckets = Buckets.fit(extents, data.lengths.max(axis=0), per_row)
        self.shapes = self.buckets.shapes
        lengths = (sum(self.buckets(extent)[:texts]) for extent in extents)
        self.sample_cost = batch_size * sum(map(shapes.row_cost, lengths))

    def shard_indices(self, rows: np.ndarray) -> np.ndarray:
        if not self._layout:
            return np.arange(self._shard_size)
        size = self._rows_per_shard(rows)
        *fixed, last = self._layout
        last = max(last, math.ceil(len(rows) / (math.prod(fixed) * size)))
        return np.arange(math.prod(fixed) * last * size).reshape(*fixed, last, size)

    def shape(self, rows: np.ndarray) -> Shape:
        return self.buckets(self._extent(rows))

    def cut(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows in as many batches as they need, if the layout is not to grow."""
        return ordering.cut(rows, math.prod(self._layout) * self._rows_per_shard(rows))

    def _rows_per_shard(self, rows: np.ndarray) -> int:
        if (longest := int(self._sizes[rows].max())) <= _LONG_ROW:
            return self._shard_size
        fitting = max(self._shard_size * _USUAL_ROW // longest, 1)
        return 2 ** int(math.log2(fitting))  # Each size costs a compilation.

    def _extent(self, rows: np.ndarray) -> np.ndarray:
        if (known := self._extents.get(rows.tobytes())) is not None:
            return known
        return super()._extent(rows)


class StandardBatcher(Batcher):
    """Pads each batch to one of the `StandardShapes`, for a single device."""

    def __init__(self, data: Dataset, standard: StandardShapes, batch_size: int) -> None:
        super().__init__(data, (1,), None)
        self._standard = standard
        self._batch_size = batch_size

    def shard_indices(self, rows: np.ndarray) -> np.ndarray:
        count, _ = self._standard(len(rows), self.data.extent(rows), self._batch_size)
        return np.arange(count)[None]

    def shape(self, rows: np.ndarray) -> Shape:
        return self._standard(len(rows), self.data.extent(rows), self._batch_size)[1]


def is_long(data: Dataset) -> np.ndarray:
    return data.lengths.sum(axis=1) > _LONG_ROW


@contextlib.contextmanager
def prefetch(make_batch: Callable[[int], Batch], numbers: range) -> Iterator[Iterator[Batch]]:
    """Yields the batches in order, while a thread prepares the next few."""

    def batches() -> Iterator[Batch]:
        ahead: collections.deque[Future[Batch]] = collections.deque()
        for number in numbers:
            ahead.append(thread.submit(make_batch, number))
            if len(ahead) > _PREFETCHED_BATCHES:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)

    with ThreadPoolExecutor(1, "batching") as thread:
        yield batches()


def _stack(shards: Sequence[Batch], layout: tuple[int, ...]) -> Batch:
    def join(*arrays: np.ndarray) -> np.ndarray:
        joined = np.stack(arrays) if len(arrays) > 1 else arrays[0]  # One needs no copy.
        return joined.reshape(*layout, *arrays[0].shape)

    return jax.tree.map(join, *shards)
