"""Dropout whose masks cost a few integer operations per element."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


class Dropout(nn.Module):
    """Drops elements if there is a `dropout` key."""

    rate: float

    def __call__(self, inputs: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.rate == 0 or not self.has_rng("dropout"):
            return inputs
        keep = keep_mask(self.make_rng("dropout"), self.rate, inputs.shape)
        return jnp.where(keep, inputs * (1 / (1 - self.rate)), 0)


def variational_dropout(
    rate: float,
    inputs: Float[Array, "batch tokens width"],
    second: Bool[Array, "batch tokens"] | None = None,
) -> Float[Array, "batch tokens width"]:
    """One mask per text (Gal and Ghahramani 2016). Call it inside a compact module.

    Where a row holds two texts, `second` marks the second one's tokens.
    """
    scales = Dropout(rate)(jnp.ones((2, len(inputs), 1, inputs.shape[-1]), inputs.dtype))
    return inputs * (
        scales[0] if second is None else jnp.where(second[..., None], scales[1], scales[0])
    )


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
