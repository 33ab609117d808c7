"""The shapes that batches are padded or packed to. Each shape costs one compilation.

Rows that are known beforehand get a few shapes that are fitted to them: `Buckets` if they are
padded, and `fit_packed_shapes` if they are packed. Rows that come call by call get
`StandardShapes`, which do not depend on the data.
"""

import dataclasses
import math

import jax
import numpy as np
from jaxtyping import PyTree

from debias_jax.parts.encoded import Shape
from debias_jax.training.ordering import cut, group_by_length

_USUAL_LENGTH = 512
_TOKENS_THAT_DOUBLE_THE_COST = 1_000
_SHORTEST_STANDARD_LENGTH = 16
_QUANTILES = (0.5, 0.75, 0.9, 0.97, 1.0)


@dataclasses.dataclass(frozen=True)
class Platform:
    """What the choice of shapes needs to know of a kind of device."""

    multiplications_per_compilation: float
    """Roughly the work that a device could do in the time that one more shape takes to compile."""
    padded_multiple: int
    packed_multiple: int
    """A row's length is a multiple of these, so that it fills the hardware's tiles."""


_ACCELERATOR = Platform(2e12, padded_multiple=16, packed_multiple=128)
PLATFORMS = {"cpu": Platform(8e10, 1, 8), "gpu": _ACCELERATOR, "tpu": _ACCELERATOR}


@dataclasses.dataclass(frozen=True)
class ShapeBudget:
    """How many shapes some batches may be padded to. Each costs one compilation."""

    most: int
    price: float = 0.0
    """How many of those batches' tokens one more shape must save."""
    platform: Platform = PLATFORMS["cpu"]

    @classmethod
    def for_model(
        cls, params: PyTree, platform: str, *, most: int, repeats: float = 1.0
    ) -> "ShapeBudget":
        """A model's budget, for a run that is `repeats` times as long as the batches shown."""
        leaves = jax.tree.leaves_with_path(params)
        per_token = sum(leaf.size for path, leaf in leaves if path[-1].key.endswith("kernel"))
        tokens = PLATFORMS[platform].multiplications_per_compilation / max(per_token, 1)
        return cls(most, tokens / repeats, PLATFORMS[platform])


def row_cost(length: int) -> float:
    """The work of one row, in tokens. Attention makes each token of a long row cost more."""
    return length * (1 + length / _TOKENS_THAT_DOUBLE_THE_COST)


def round_up(sizes: np.ndarray, multiple: int) -> np.ndarray:
    return (np.ceil(sizes / multiple) * multiple).astype(int)


@dataclasses.dataclass(frozen=True)
class Buckets:
    """A few padded shapes that hold some batches with little waste."""

    shapes: list[Shape]
    """Cheapest first."""
    longest: Shape
    """Each text's greatest length in the data. A model may have no position beyond it."""

    @classmethod
    def fit(cls, extents: np.ndarray, longest: np.ndarray, budget: ShapeBudget) -> "Buckets":
        """Splits the batches into groups, always where that saves the most padding.

        Args:
            extents: `[batches, axes]`, the least size that each batch needs on each axis.
            longest: The limits of the first axes, which are text lengths and add up to a shape's
                cost. The others are cheap, and get a tenth to spare for batches not in `extents`.
            budget: The limit on shapes, with a price in the tokens of one row of each batch.
        """
        texts = len(longest)
        longest = np.maximum(longest, 1)
        extents = extents.copy()
        tiled = round_up(extents[:, :texts], budget.platform.padded_multiple)
        extents[:, :texts] = np.minimum(tiled, longest)
        groups = [extents]
        while len(groups) < budget.most:
            splits = [_best_split(group, texts) for group in groups]
            best = int(np.argmax([saving for saving, _ in splits]))
            if splits[best][0] <= budget.price:
                break
            groups[best : best + 1] = splits[best][1]
        tops = np.maximum([group.max(axis=0) for group in groups], 1)
        tops[:, texts:] = round_up(1.1 * tops[:, texts:], 32)
        shapes = sorted(map(tuple, tops.tolist()), key=lambda shape: sum(shape[:texts]))
        return cls(shapes, tuple(longest.tolist()))

    def __call__(self, extent: np.ndarray) -> Shape:
        """The cheapest shape that fits. Rare batches that none fits share a roomy one."""
        for shape in self.shapes:
            if (extent <= shape).all():
                return shape
        roomy = np.max(self.shapes, axis=0)
        growth = np.maximum(np.ceil(np.log2(np.maximum(extent, 1) / roomy)), 0)
        sizes = (roomy * 2**growth).astype(int).tolist()
        return *map(min, sizes, self.longest), *sizes[len(self.longest) :]


def _best_split(group: np.ndarray, texts: int) -> tuple[int, list[np.ndarray]]:
    """The cut along one text's length that saves the most padded tokens, and that saving."""
    best: tuple[int, list[np.ndarray]] = 0, [group]
    counts = np.arange(1, len(group) + 1)
    for axis in range(texts if len(group) > 1 else 0):
        ordered = group[np.argsort(group[:, axis], kind="stable")]
        heads = counts * np.maximum.accumulate(ordered[:, :texts]).sum(axis=1)
        tails = (counts * np.maximum.accumulate(ordered[::-1, :texts]).sum(axis=1))[::-1]
        savings = heads[-1] - heads[:-1] - tails[1:]
        if savings.max() > best[0]:
            best = int(savings.max()), np.split(ordered, [savings.argmax() + 1])
    return best


def first_fit(lengths: np.ndarray, width: int) -> np.ndarray:
    """Puts each text in the first row with room, and returns its start in the flattened rows.

    Args:
        lengths: `[..., texts]`, longest first, for any number of separate packings.
    """
    each = lengths.reshape(-1, lengths.shape[-1])
    # First fit leaves at most one row half empty.
    filled = np.zeros((len(each), 2 * each.sum(axis=1).max() // width + 2), np.int32)
    starts = np.empty_like(each)
    packings = np.arange(len(each))
    for text, length in enumerate(each.T):
        rows = (filled <= (width - length)[:, None]).argmax(axis=1)
        starts[:, text] = rows * width + filled[packings, rows]
        filled[packings, rows] += length
    return starts.reshape(lengths.shape)


def rows_needed(lengths: np.ndarray, width: int) -> np.ndarray:
    """The packed rows that the fullest shard needs, for each of `[batches, *layout, texts]`."""
    batches = len(lengths)
    clipped = np.minimum(lengths, width)
    ends = (first_fit(clipped, width) + clipped).reshape(batches, -1).max(axis=1)
    fits = lengths.reshape(batches, -1).max(axis=1) <= width
    return np.where(fits, np.ceil(np.maximum(ends, 1) / width), np.inf)


def fit_packed_shapes(
    lengths: np.ndarray, budget: ShapeBudget, compiled: list[Shape]
) -> tuple[list[Shape], float]:
    """One shape that holds every batch, and then each that saves more than its price.

    Returns:
        The shapes, cheapest first, and what the batches cost in them.
    """
    multiple = budget.platform.packed_multiple
    longest = np.quantile(lengths.reshape(len(lengths), -1).max(axis=1), _QUANTILES)
    # A little more length can save a whole row.
    widths = {*(round_up(longest, multiple)[:, None] + multiple * np.arange(3)).ravel().tolist()}
    needs = {w: rows_needed(lengths, w) for w in sorted(widths | {w for _, w in compiled})}
    fitting = [(int(n), w) for w, need in needs.items() for n in np.unique(need[need < np.inf])]
    costs: dict[Shape, np.ndarray] = {
        (rows, width): np.where(needs[width] <= rows, rows * row_cost(width), np.inf)
        for rows, width in [*compiled, *fitting]
    }
    shards = math.prod(lengths.shape[1:-1])

    def spent(shapes: list[Shape]) -> float:
        return shards * np.min([costs[shape] for shape in shapes], axis=0).sum()

    def total(shapes: list[Shape]) -> float:
        return spent(shapes) + budget.price * len({*shapes} - {*compiled})

    shapes: list[Shape] = [min(costs, key=lambda shape: total([shape]))]
    while len(shapes) < budget.most:
        more = min(([*shapes, shape] for shape in costs), key=total)
        if total(more) >= total(shapes):
            break
        shapes = more
    return sorted(shapes, key=lambda shape: shape[0] * row_cost(shape[1])), spent(shapes)


def standard_length(length: int, limit: int, *, half_steps: bool = True) -> int:
    """The next power of two, or with `half_steps` also 1.5 times one, unless `limit` is nearer."""
    rounded = _power_of_two(max(length, _SHORTEST_STANDARD_LENGTH))
    if half_steps and _SHORTEST_STANDARD_LENGTH < length <= rounded * 3 // 4:
        rounded = rounded * 3 // 4
    return min(rounded, limit) if length <= limit else rounded


@dataclasses.dataclass(frozen=True)
class StandardShapes:
    """Shapes that do not depend on the data, so that later calls find them compiled."""

    padding_limit: int | None
    """The length to which a text may be padded. With `None`, no further than it must be."""
    tokens_per_batch: int | None = None
    """Makes a row's shape depend on its own length alone. Whatever rows it then comes with, its
    outputs are the same to the last bit. It is for rows of one text."""

    def groups(self, lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
        """The rows of each batch."""
        if self.tokens_per_batch is None:
            groups = group_by_length(np.arange(len(lengths)), lengths, batch_size)
            return [
                part
                for rows in groups
                for part in cut(rows, self._most_rows(int(lengths[rows].max()), batch_size))
            ]
        widths = np.array([self._padded(length) for length in lengths[:, 0].tolist()])
        return [
            group
            for width in np.unique(widths).tolist()
            for group in cut(np.flatnonzero(widths == width), self._rows_of(width))
        ]

    def __call__(self, rows: int, extent: Shape, batch_size: int) -> tuple[int, Shape]:
        """The number of rows and the shape to which one of the `groups` is padded."""
        shape = tuple(map(self._padded, extent))
        if self.tokens_per_batch is not None:
            return self._rows_of(shape[0]), shape
        if rows == 1 and self.padding_limit:  # With all axes alike, requests share few shapes.
            length = standard_length(max(extent), self.padding_limit, half_steps=False)
            return 1, (length,) * len(extent)
        return min(_power_of_two(rows), batch_size), shape

    def _most_rows(self, length: int, batch_size: int) -> int:
        """Attention's memory grows with the square of the length, so long texts go in fewer."""
        if not self.padding_limit or length <= _USUAL_LENGTH:
            return batch_size
        return max(batch_size // _power_of_two(-(-length // _USUAL_LENGTH)) ** 2, 1)

    def _padded(self, length: int) -> int:
        if self.tokens_per_batch and self.padding_limit:
            # Whole files come this way, so more shapes pay for themselves: four to each doubling.
            step = max(_power_of_two(length) // 8, 4)
            return min(max(-(-length // step) * step, 8), max(self.padding_limit, length))
        return standard_length(length, self.padding_limit) if self.padding_limit else length

    def _rows_of(self, width: int) -> int:
        return max((self.tokens_per_batch or 0) // width, 1)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
