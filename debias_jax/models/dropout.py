"""Dropout whose masks cost a few integer operations per element."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int


class Dropout(nn.Module):
    """Drops elements if there is a `dropout` key."""

    rate: float

    def __call__(self, inputs: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.rate == 0 or not self.has_rng("dropout"):
            return inputs
        keep = keep_mask(self.make_rng("dropout"), self.rate, inputs.shape)
        return jnp.where(keep, inputs * (1 / (1 - self.rate)), 0)


class Owners(NamedTuple):
    """Which text each token belongs to, where texts share a row."""

    texts: Int[Array, "rows tokens"]
    total: int


def variational_dropout(
    rate: float, inputs: Float[Array, "rows tokens width"], owners: Owners | None = None
) -> Float[Array, "rows tokens width"]:
    """One mask per text (Gal and Ghahramani 2016). Call it inside a compact module."""
    texts = owners.total if owners else len(inputs)
    scales = Dropout(rate)(jnp.ones((texts, inputs.shape[-1]), inputs.dtype))
    return inputs * (scales.at[owners.texts].get(mode="clip") if owners else scales[:, None])


def keep_mask(key: Array, rate: float, shape: tuple[int, ...]) -> Bool[Array, "..."]:
    """False with probability `rate`, from a keyed hash of each element's index.

    The hash is MurmurHash3's finaliser, with half of the key mixed in before each multiplication.
    XLA fuses it into its consumer, whereas `jax.random.bernoulli` runs twenty rounds of Threefry
    over the whole array, which on a CPU takes longer than a small model's matrix products.
    """
    first, second = jax.random.key_data(key)[-2:]
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + first
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13) ^ second) * np.uint32(0xC2B2AE35)
    return bits >= np.uint32(rate * 2**32)
