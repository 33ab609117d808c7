"""The attention of Seo et al. (2017), and pooling, over padded sequences."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax.models.outputs import States

MASKED = -1e30


class Similarity(nn.Module):
    """`w·[a; b; a∘b]` for each pair of tokens, without forming the pairs."""

    @nn.compact
    def __call__(
        self, first: Float[Array, "batch m width"], second: Float[Array, "batch n width"]
    ) -> Float[Array, "batch m n"]:
        init = nn.initializers.lecun_normal(in_axis=(0, 1), out_axis=())
        w_first, w_second, w_product = self.param("kernel", init, (3, first.shape[-1]))[
            :, None, None
        ]
        scores = jnp.einsum("bmd,bnd->bmn", first, second * w_product + w_first)
        return scores + jnp.sum(second * w_second, axis=-1)[:, None, :]


def attend(scores: Float[Array, "batch m n"], states: States) -> Float[Array, "batch m width"]:
    """For each row of scores, the softmax-weighted mean of the real states, or 0 if none is."""
    mask = states.mask[:, None, :]
    weights = nn.softmax(jnp.where(mask, scores.astype(jnp.float32), MASKED)) * mask
    return weights.astype(states.values.dtype) @ states.values


def max_pool(states: States) -> Float[Array, "batch width"]:
    """The maximum over the real tokens, or 0 if there is none."""
    pooled = jnp.max(jnp.where(states.mask[..., None], states.values, MASKED), axis=1)
    return jnp.where(states.mask.any(axis=1, keepdims=True), pooled, 0)
