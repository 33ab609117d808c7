"""A bidirectional LSTM over padded batches, with variational dropout on its state."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from debias_jax.models.dropout import Owners, variational_dropout
from debias_jax.models.fast_dense import dense, kernel_gradient

Carry = tuple[Array, Array]
Steps = Float[Array, "tokens directions batch _features"]
"""Each direction's values, in the order in which it reads them."""
Kernels = Float[Array, "directions width gates"]
Real = Bool[Array, "tokens directions batch 1"]

_SCALES, _SHIFTS = (0.5, 0.5, 1.0, 0.5), (0.0, 0.5, 0.0, 0.0)
"""For writing, forgetting, the candidate and reading. The shift is a forget bias of 1."""


class BiLSTM(nn.Module):
    """Joins the two directions' states. At padding, the state and the memory become zero.

    Both directions run in one loop, which takes half as long to compile as two do.
    """

    width: int
    recurrent_dropout: float = 0.0
    frozen_inputs: int = 0
    """How many of the first input features need no gradient, such as frozen word vectors."""

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "batch tokens features"],
        mask: Bool[Array, "batch tokens"],
        owners: Owners | None = None,
    ) -> Float[Array, "batch tokens states"]:
        projected, kernels, keep = [], [], []
        for name in ("forward", "backward"):
            project = dense(4 * self.width, frozen_inputs=self.frozen_inputs, name=f"{name}_input")
            shape = self.width, 4 * self.width
            kernels.append(self.param(f"{name}_kernel", nn.initializers.orthogonal(), shape))
            projected.append(project(inputs))
            if self.recurrent_dropout and self.has_rng("dropout"):
                ones = jnp.ones((*mask.shape, self.width), kernels[0].dtype)
                keep.append(variational_dropout(self.recurrent_dropout, ones, owners))
        real = _in_reading_order(mask[..., None], mask[..., None])
        scales = _in_reading_order(*keep) if keep else None
        states = recur(_in_reading_order(*projected), jnp.stack(kernels), scales, real)
        return jnp.concatenate([states[:, 0], states[::-1, 1]], axis=-1).swapaxes(0, 1)


def _in_reading_order(forward: Array, backward: Array) -> Array:
    return jnp.stack([forward.swapaxes(0, 1), backward.swapaxes(0, 1)[::-1]], axis=1)


def _squash(gates: Array) -> Array:
    """All four gates by one `tanh`, since `sigmoid(x)` is `(1 + tanh(x / 2)) / 2`."""
    return jnp.tanh(gates.astype(jnp.float32) * _by_gate(_SCALES, gates) + _by_gate(_SHIFTS, gates))


def _by_gate(values: tuple[float, ...], gates: Array) -> Array:
    row = np.repeat(np.array(values, np.float32), gates.shape[-1] // len(values))
    return jnp.broadcast_to(row, gates.shape)


def _cell(squashed: Array, memory: Array, real: Array) -> Carry:
    """The next state and memory, in float32, since the memory sums over many steps."""
    write, forget, candidate, read = jnp.split(squashed, 4, axis=-1)
    memory = jnp.where(real, (1 + forget) / 2 * memory + (1 + write) / 2 * candidate, 0)
    return (1 + read) / 2 * jnp.tanh(memory), memory


def _kept(states: Array, keep: Array | None) -> Array:
    return states if keep is None else states * keep


def _zero_carry(real: Real, kernels: Kernels) -> Carry:
    shape = *real.shape[1:3], kernels.shape[1]
    return jnp.zeros(shape, kernels.dtype), jnp.zeros(shape, jnp.float32)


def unroll(
    projected: Steps, kernels: Kernels, keep: Steps | None, real: Real
) -> tuple[Steps, Steps, Steps]:
    """Each step's state, and the squashed gates and memory that went into it.

    `keep` scales the state that each step receives.
    """

    def step(carry: Carry, inputs: tuple) -> tuple[Carry, tuple[Array, Array, Array]]:
        state, memory = carry
        projected, keep, real = inputs
        squashed = _squash(projected + _kept(state, keep) @ kernels)
        state, next_memory = _cell(squashed, memory, real)
        state = state.astype(kernels.dtype)
        return (state, next_memory), (state, squashed, memory)

    return jax.lax.scan(step, _zero_carry(real, kernels), (projected, keep, real))[1]


@jax.custom_vjp
def recur(projected: Steps, kernels: Kernels, keep: Steps | None, real: Real) -> Steps:
    """The states of `unroll`, with a cheaper backward pass.

    Automatic differentiation would store a dozen arrays per step, and add to the kernels'
    gradient at every step. This stores three, and forms each gradient in one product.
    """
    return unroll(projected, kernels, keep, real)[0]


def _recur_forward(
    projected: Steps, kernels: Kernels, keep: Steps | None, real: Real
) -> tuple[Steps, tuple]:
    states, gates, memories = unroll(projected, kernels, keep, real)
    return states, (states, gates, memories, kernels, keep, real)


def _recur_backward(saved: tuple, d_states: Steps) -> tuple[Steps, Kernels, None, None]:
    states, gates, memories, kernels, keep, real = saved
    transposed = kernels.swapaxes(1, 2)

    def step(carry: Carry, inputs: tuple) -> tuple[Carry, Array]:
        d_state, d_memory = carry
        squashed, memory, keep, real, d_output = inputs
        _, pull_back = jax.vjp(functools.partial(_cell, real=real), squashed, memory)
        d_squashed, d_memory = pull_back(((d_state + d_output).astype(jnp.float32), d_memory))
        slope = _by_gate(_SCALES, squashed) * (1 - squashed**2)
        d_gates = (d_squashed * slope).astype(kernels.dtype)
        return (_kept(d_gates @ transposed, keep), d_memory), d_gates

    inputs = gates, memories, keep, real, d_states
    _, d_gates = jax.lax.scan(step, _zero_carry(real, kernels), inputs, reverse=True)
    received = _kept(jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]]), keep)
    d_kernels = [
        kernel_gradient(*(jax.lax.collapse(steps[:, way], 0, 2) for steps in (received, d_gates)))
        for way in range(len(kernels))
    ]
    return d_gates, jnp.stack(d_kernels), None, None


recur.defvjp(_recur_forward, _recur_backward)
