"""How a recurrent model's texts lie in the rows that its LSTMs read: padded, or packed."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from debias_jax.models.dropout import Owners
from debias_jax.packed import PackedTexts

Padded = Float[Array, "batch _tokens width"]
Rows = Float[Array, "_rows _length width"]


class PaddedRows:
    """Each text has a row of its own, and the first and the second texts have an array each."""

    owners: Owners | None = None

    def lay(self, texts: Sequence[Shaped[Array, "batch _tokens"]]) -> list[Array]:
        """A value for each token of each text, in the arrays that the LSTMs read."""
        return list(texts)

    def to_padded(self, states: Rows, text: int) -> Padded:
        return states

    def from_padded(self, states: Padded, text: int) -> Rows:
        return states


class PackedRows(PaddedRows):
    """All texts lie end to end in one array. A padding token after each resets the LSTM."""

    def __init__(self, packed: PackedTexts) -> None:
        self._parts = packed.parts
        total = sum(len(part.destinations) for part in packed.parts)
        self.owners = Owners(jnp.asarray(packed.owners), total)

    def lay(self, texts: Sequence[Shaped[Array, "batch _tokens"]]) -> list[Array]:
        laid = (part.pack(text) for part, text in zip(self._parts, texts, strict=True))
        return [functools.reduce(jnp.add, laid)]

    def to_padded(self, states: Rows, text: int) -> Padded:
        part, width = self._parts[text], states.shape[-1]
        return part.unpack(states.reshape(-1, width)).reshape(*part.destinations.shape, width)

    def from_padded(self, states: Padded, text: int) -> Rows:
        part, width = self._parts[text], states.shape[-1]
        flat = jnp.broadcast_to(states, (*part.destinations.shape, width)).reshape(-1, width)
        return part.repack(flat).reshape(*part.sources.shape, width)


def rows_of(inputs: object) -> PaddedRows:
    return PackedRows(inputs) if isinstance(inputs, PackedTexts) else PaddedRows()
