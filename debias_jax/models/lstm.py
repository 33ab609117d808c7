"""A bidirectional LSTM over padded batches, with variational dropout on its state."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from debias_jax.models.attention import MASKED
from debias_jax.models.dropout import Owners, variational_dropout
from debias_jax.models.fast_dense import dense, kernel_gradient

Carry = tuple[Array, Array]
Steps = Float[Array, "tokens directions batch _features"]
"""Each direction's values, in the order in which it reads them."""
Kernels = Float[Array, "directions width gates"]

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
    input_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    forget_bias: float = 1.0
    """Where the forget gate's bias starts."""

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "batch tokens features"],
        mask: Bool[Array, "batch tokens"],
        owners: Owners | None = None,
    ) -> Float[Array, "batch tokens states"]:
        projected, kernels, keep = [], [], []
        # Padding shuts every gate, so the loop needs no mask.
        shut = jnp.where(mask, 0, MASKED).astype(inputs.dtype)[..., None]
        bias = np.repeat([0, self.forget_bias - 1, 0, 0], self.width)  # `_SHIFTS` adds the 1.
        for name in ("forward", "backward"):
            project = dense(
                4 * self.width,
                frozen_inputs=self.frozen_inputs,
                kernel_init=self.input_init,
                bias_init=nn.initializers.constant(bias),
                name=f"{name}_input",
            )
            shape = self.width, 4 * self.width
            kernels.append(self.param(f"{name}_kernel", nn.initializers.orthogonal(), shape))
            projected.append(project(inputs) + shut)
            if self.recurrent_dropout and self.has_rng("dropout"):
                ones = jnp.ones((*mask.shape, self.width), kernels[0].dtype)
                keep.append(variational_dropout(self.recurrent_dropout, ones, owners))
        scales = _in_reading_order(*keep) if keep else None
        states = recur(_in_reading_order(*projected), jnp.stack(kernels), scales)
        forward, backward = jnp.unstack(states, axis=1)
        return jnp.concatenate([forward, backward[::-1]], axis=-1).swapaxes(0, 1)


def _in_reading_order(forward: Array, backward: Array) -> Array:
    return jnp.stack([forward.swapaxes(0, 1), backward.swapaxes(0, 1)[::-1]], axis=1)


def _squash(gates: Array) -> Array:
    """All four gates by one `tanh`, since `sigmoid(x)` is `(1 + tanh(x / 2)) / 2`."""
    return jnp.tanh(gates.astype(jnp.float32) * _by_gate(_SCALES, gates) + _by_gate(_SHIFTS, gates))


def _by_gate(values: tuple[float, ...], gates: Array) -> Array:
    row = np.repeat(np.array(values, np.float32), gates.shape[-1] // len(values))
    return jnp.broadcast_to(row, gates.shape)


def _gates(squashed: Array) -> tuple[Array, Array, Array, Array]:
    write, forget, candidate, read = jnp.split(squashed, 4, axis=-1)
    return (1 + write) / 2, (1 + forget) / 2, candidate, (1 + read) / 2


def _kept(states: Array, keep: Array | None) -> Array:
    return states if keep is None else states * keep


def _previous(steps: Steps) -> Steps:
    return jnp.concatenate([jnp.zeros_like(steps[:1]), steps[:-1]])


def _zero_carry(steps: Steps, kernels: Kernels) -> Carry:
    """A state, and a memory in float32, since that sums over many steps."""
    shape = *steps.shape[1:3], kernels.shape[1]
    return jnp.zeros(shape, kernels.dtype), jnp.zeros(shape, jnp.float32)


def unroll(projected: Steps, kernels: Kernels, keep: Steps | None) -> tuple[Steps, Steps, Steps]:
    """Each step's state, squashed gates and memory. `keep` scales the state that it receives."""

    def state_of(squashed: Array, memory: Array) -> Array:
        *_, read = _gates(squashed)
        return (read * jnp.tanh(memory)).astype(kernels.dtype)

    def step(carry: Carry, inputs: tuple) -> tuple[Carry, tuple]:
        (state, memory), (projected, keep) = carry, inputs
        squashed = _squash(projected + _kept(state, keep) @ kernels)
        write, forget, candidate, _ = _gates(squashed)
        memory = forget * memory + write * candidate
        return (state_of(squashed, memory), memory), (squashed, memory)

    _, (squashed, memories) = jax.lax.scan(step, _zero_carry(projected, kernels), (projected, keep))
    return state_of(squashed, memories), squashed, memories


@jax.custom_vjp
def recur(projected: Steps, kernels: Kernels, keep: Steps | None) -> Steps:
    """The states of `unroll`, with a cheaper backward pass.

    Automatic differentiation would store a dozen arrays per step, and do all its work in the
    loop. Here the loop has only what depends on the next step, and each kernel's gradient is one
    product.
    """
    return unroll(projected, kernels, keep)[0]


def _recur_forward(projected: Steps, kernels: Kernels, keep: Steps | None) -> tuple[Steps, tuple]:
    states, squashed, memories = unroll(projected, kernels, keep)
    return states, (states, squashed, memories, kernels, keep)


def _recur_backward(saved: tuple, d_states: Steps) -> tuple[Steps, Kernels, None]:
    states, squashed, memories, kernels, keep = saved
    write, forget, candidate, read = _gates(squashed)
    shown, transposed = jnp.tanh(memories), kernels.swapaxes(1, 2)
    # The slope of the memory in the first three gates' inputs, and of the state in the last one's.
    factors = [candidate / 2, _previous(memories) / 2, write, shown / 2]
    slopes = jnp.concatenate(factors, axis=-1) * _by_gate(_SCALES, squashed) * (1 - squashed**2)

    def step(carry: Carry, inputs: tuple) -> tuple[Carry, Array]:
        (d_state, d_memory), (d_output, slopes, slope_in_memory, forget, keep) = carry, inputs
        d_state = (d_state + d_output).astype(jnp.float32)
        d_memory += d_state * slope_in_memory
        d_gates = slopes * jnp.concatenate([d_memory, d_memory, d_memory, d_state], axis=-1)
        d_gates = d_gates.astype(kernels.dtype)
        return (_kept(d_gates @ transposed, keep), d_memory * forget), d_gates

    inputs = d_states, slopes, read * (1 - shown**2), forget, keep
    _, d_gates = jax.lax.scan(step, _zero_carry(states, kernels), inputs, reverse=True)
    received = _kept(_previous(states), keep)
    d_kernels = [
        kernel_gradient(*(jax.lax.collapse(steps[:, way], 0, 2) for steps in (received, d_gates)))
        for way in range(len(kernels))
    ]
    return d_gates, jnp.stack(d_kernels), None


recur.defvjp(_recur_forward, _recur_backward)
