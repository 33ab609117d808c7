"""Texts of unequal length, laid end to end in rows of one length (Krell et al. 2021)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

EMPTY = -1


class Packed(NamedTuple):
    """A padded batch, and where its tokens lie once they are packed.

    A model packs its inputs, works on rows with almost no padding, and unpacks its last states.
    So targets and losses know only the padded batch.
    """

    padded: Any
    """Arrays of `[batch, length]`."""
    sources: Int[Array | np.ndarray, "rows length"]
    """Each packed token's index in the flattened padded batch, or `EMPTY`."""
    destinations: Int[Array | np.ndarray, "batch length"]
    """Each padded token's index in the flattened rows, or `EMPTY`."""

    @classmethod
    def of(
        cls,
        padded: Any,
        starts: np.ndarray,
        lengths: np.ndarray,
        shape: Sequence[int],
        padded_length: int | None = None,
    ) -> "Packed":
        """Packs into rows whose shape is `(rows, length)`.

        Args:
            starts: Each text's place in the flattened rows.
            padded_length: By default, as long as a row.
        """
        steps = np.arange(padded_length or shape[1])
        is_real = steps < lengths[:, None]
        destinations = np.where(is_real, starts[:, None] + steps, EMPTY).astype(np.int32)
        sources = np.full(shape, EMPTY, np.int32)
        sources.flat[destinations[is_real]] = np.flatnonzero(is_real)
        return cls(padded, sources, destinations)

    @property
    def texts(self) -> Int[Array, "rows length"]:
        """The number of each token's text, or `EMPTY`."""
        return jnp.asarray(self.sources) // self.destinations.shape[1]

    @property
    def positions(self) -> Int[Array, "rows length"]:
        """Each token's place in its own text."""
        return jnp.maximum(self.sources, 0) % self.destinations.shape[1]

    def pack(self, values: Shaped[Array | np.ndarray, "batch length"]) -> Shaped[Array, "rows _"]:
        return _take(jnp.ravel(values), self.sources)

    def repack(self, states: Float[Array, "tokens width"]) -> Float[Array, "_ width"]:
        """The inverse of `unpack`."""
        return _move(states, self.sources.ravel(), self.destinations.ravel())

    def unpack(self, states: Float[Array, "tokens width"]) -> Float[Array, "_ width"]:
        """From the flattened rows to the flattened batch, with zeros for padding."""
        return _move(states, self.destinations.ravel(), self.sources.ravel())


class PackedTexts(NamedTuple):
    """A padded batch whose examples have several texts, which all share the packed rows."""

    padded: Any
    parts: tuple[Packed, ...]
    """Where the first texts lie, and where the second ones do."""
    owners: Int[Array | np.ndarray, "rows length"]
    """The number of each token's text, among all."""

    @classmethod
    def of(cls, padded: Any, parts: Sequence[Packed]) -> "PackedTexts":
        owners = np.zeros_like(parts[0].sources)
        for number, (_, sources, destinations) in enumerate(parts):
            batch, length = destinations.shape
            owners = np.where(sources == EMPTY, owners, number * batch + sources // length)
        return cls(padded, tuple(parts), owners)


def padded(inputs: Any) -> Any:
    return inputs.padded if isinstance(inputs, Packed | PackedTexts) else inputs


def _take(values: Array, destinations: Array | np.ndarray) -> Array:
    return values.at[destinations].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@jax.custom_vjp
def _move(values: Array, destinations: Array, inverse: Array) -> Array:
    """`_take`. No value is taken twice, so its gradient is a gather too, and no slow scatter."""
    return _take(values, destinations)


_move.defvjp(
    lambda values, destinations, inverse: (_take(values, destinations), inverse),
    lambda inverse, gradient: (_take(gradient, inverse), None, None),
)
