"""Vasko's mixture of experts, its two gating networks, and the domain discriminator."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax.models.outputs import States


class RecurrentRouter(nn.Module):
    """MoE-Base's gating network: a BiGRU over the real tokens (equations 3 and 4)."""

    experts: int
    width: int = 512

    @nn.compact
    def __call__(self, states: States) -> Float[Array, "batch experts"]:
        values, lengths = states.values, states.mask.sum(axis=1)
        start = jnp.zeros((len(values), self.width), values.dtype)
        ends = [
            nn.RNN(nn.GRUCell(self.width, name=name), return_carry=True, reverse=reverse)(
                values, initial_carry=start, seq_lengths=lengths
            )[0]
            for name, reverse in (("forward", False), ("backward", True))
        ]
        return nn.Dense(self.experts, name="output")(jnp.concatenate(ends, axis=-1))


class FirstTokenRouter(nn.Module):
    """The gating network of MoE-Domain and MoE-Adversarial (equations 6 and 7)."""

    experts: int
    width: int = 1024

    @nn.compact
    def __call__(self, states: States) -> Float[Array, "batch experts"]:
        hidden = nn.relu(nn.Dense(self.width, name="hidden")(states.values[:, 0]))
        return nn.Dense(self.experts, name="output")(hidden)


class Experts(nn.Module):
    """`Σ G_i (W_i H + b_i)` (equations 1 and 2)."""

    start_as_identity: bool = False
    """For a trained reader, which then loses nothing at its first step."""

    @nn.compact
    def __call__(
        self, states: Float[Array, "batch tokens width"], weights: Float[Array, "batch experts"]
    ) -> Float[Array, "batch tokens width"]:
        experts, width = weights.shape[1], states.shape[2]
        init = (
            _identities if self.start_as_identity else nn.initializers.lecun_normal(batch_axis=(0,))
        )
        kernels = self.param("kernel", init, (experts, width, width))
        biases = self.param("bias", nn.initializers.zeros, (experts, width))
        # The experts are linear, so mixing their kernels first leaves one product, not one each.
        return states @ jnp.einsum("be,eio->bio", weights, kernels) + (weights @ biases)[:, None]


def _identities(key: Array, shape: Sequence[int]) -> Array:
    return jnp.broadcast_to(jnp.eye(shape[-1]), shape)


class Discriminator(nn.Module):
    """Three linear layers that name a `[CLS]` state's domain (sections 3.3.1 and 4)."""

    domains: int
    width: int = 768

    @nn.compact
    def __call__(self, summary: Float[Array, "batch width"]) -> Float[Array, "batch domains"]:
        for _ in range(2):
            summary = nn.relu(nn.Dense(self.width)(summary))
        return nn.Dense(self.domains, name="output")(summary)
