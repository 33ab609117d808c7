"""From encoded rows to packed batches, in which texts lie end to end."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from debias_jax.packed import Packed, PackedTexts
from debias_jax.parts.encoded import Shape
from debias_jax.training import shapes
from debias_jax.training.batching import Batcher, Dataset, is_long
from debias_jax.training.shapes import Buckets, ShapeBudget

_LONGEST_PACKED_TEXT = 512
"""In longer rows, attention across texts costs more than padding does."""
_BATCHES_FOR_EXTENTS = 200


class PackedBatcher(Batcher):
    """Lays each shard's texts end to end, so that one shape serves a run with little padding.

    The shards get like numbers of tokens. The shapes are `(rows, length)`, fitted to `samples`.

    Args:
        compiled: Shapes that cost nothing more to use.
    """

    _gap = 0
    """How many padding tokens follow each text."""

    def __init__(
        self,
        data: Dataset,
        samples: Sequence[np.ndarray],
        layout: tuple[int, ...],
        budget: ShapeBudget,
        *,
        batch_size: int,
        local_indices: Sequence[int] | None = None,
        compiled: Iterable[Shape] = (),
    ) -> None:
        super().__init__(data, layout, local_indices)
        self._samples, self._budget = samples, budget
        self._spans = data.lengths + self._gap
        self._sizes = self._spans.sum(axis=1)
        shards = math.prod(layout)
        # Longest first, to and fro across the shards.
        ranks = np.arange(math.ceil(batch_size / shards) * shards).reshape(-1, shards)
        ranks[1::2] = ranks[1::2, ::-1].copy()
        self._ranks = ranks.T.reshape(*layout, -1)
        longest = int(shapes.round_up(self._sizes.max(), budget.platform.packed_multiple))
        self._roomy: Shape = len(ranks), longest
        lengths = np.array([self._lengths(rows, self.shard_indices(rows)) for rows in samples])
        self.shapes, self.sample_cost = shapes.fit_packed_shapes(lengths, budget, list(compiled))
        self._known = dict(zip(map(np.ndarray.tobytes, lengths), self._fit(lengths), strict=True))

    def shard_indices(self, rows: np.ndarray) -> np.ndarray:
        ranked = np.argsort(-self._sizes[rows], kind="stable")
        return np.append(ranked, np.arange(len(rows), self._ranks.size))[self._ranks]

    def shape(self, rows: np.ndarray) -> Shape:
        lengths = self._lengths(rows, self.shard_indices(rows))
        return self._known.get(lengths.tobytes()) or self._fit(lengths[None])[0]

    def capacity(self, rows: np.ndarray) -> int:
        return math.prod(self._layout) * math.prod(self.shape(rows)[:2])

    def _collate(self, rows: np.ndarray, shard: np.ndarray, shape: Shape) -> tuple[Any, Any]:
        inputs, targets = super()._collate(rows, shard, shape[1:])
        lengths = self._lengths(rows, shard)
        return Packed.of(inputs, shapes.first_fit(lengths, shape[1]), lengths, shape), targets

    def _fit(self, lengths: np.ndarray) -> list[Shape]:
        """Each batch's cheapest shape. Rare batches that none fits share a roomy one."""
        fits = [shapes.rows_needed(lengths, width) <= rows for rows, width in self.shapes]
        choices = np.argmax([*fits, np.ones(len(lengths), bool)], axis=0)
        return [[*self.shapes, self._roomy][choice] for choice in choices]

    def _lengths(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The room that the texts at these indices into `rows` take. Filler takes none.

        The last texts come first. They are the passages, and the questions then fill the gaps.
        """
        spans = self._spans[rows[indices % len(rows)]] * (indices < len(rows))[..., None]
        return np.concatenate(np.moveaxis(spans, -1, 0)[::-1], axis=-1, dtype=np.int32)


class PackedTextsBatcher(PackedBatcher):
    """For a recurrent model's examples of several texts. A padding token follows each text.

    A batch's `shape` goes on with the shape of its padded form.
    """

    _gap = 1

    def shape(self, rows: np.ndarray) -> Shape:
        count, width = super().shape(rows)
        texts, padded = self._spans.shape[1], self._padded(self._extent(rows))
        return count, width, *(min(length, width) for length in padded[:texts]), *padded[texts:]

    @functools.cached_property
    def _padded(self) -> Buckets:
        """One padded shape, for any lengths."""
        longest = self.data.lengths.max(axis=0)
        extents = np.array([self._extent(rows) for rows in self._samples[:_BATCHES_FOR_EXTENTS]])
        extents[:, : len(longest)] = longest
        return Buckets.fit(extents, longest, dataclasses.replace(self._budget, most=1))

    def _collate(self, rows: np.ndarray, shard: np.ndarray, shape: Shape) -> tuple[Any, Any]:
        packed, padded = shape[:2], shape[2:]
        inputs, targets = self.data.collate(rows[shard % len(rows)], padded)
        spans = self._lengths(rows, shard)
        starts, spans = (
            values.reshape(-1, len(shard))[::-1]
            for values in (shapes.first_fit(spans, packed[1]), spans)
        )
        parts = [
            Packed.of(None, starts[text], spans[text] - self._gap, packed, padded[text])
            for text in range(len(spans))
        ]
        return PackedTexts.of(inputs, parts), targets


def batcher_for(data: Dataset) -> type[PackedBatcher]:
    return PackedTextsBatcher if data.lengths.shape[1] > 1 else PackedBatcher


def can_pack(data: Dataset) -> bool:
    if data.lengths.shape[1] > 1:
        return not is_long(data).any()
    return bool(data.lengths.max() <= _LONGEST_PACKED_TEXT)
