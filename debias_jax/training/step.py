"""One training step, as a pure function that runs on every device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from debias_jax.training import devices
from debias_jax.training.objective import Batch, Objective, Params, Sums


class TrainState(NamedTuple):
    step: Int[Array, ""]
    """How many steps are done."""
    seed: Int[Array, ""]
    """An array, not a constant, so that all seeds share one compiled step."""
    params: Params
    optimizer: PyTree


class StepReport(NamedTuple):
    loss: Float[Array, ""]
    """Without the entropy penalty."""
    penalty: Float[Array, ""]
    gate: Float[Array, ""]
    gradient_norm: Float[Array, ""]


def gradients(
    objective: Objective, params: Params, microbatches: Batch, *, key: Array
) -> tuple[Params, StepReport]:
    """The gradient of the whole batch's weighted mean loss, over microbatches and devices.

    Sums are added up and divided once, so the result does not depend on how the batch was cut.
    """

    def of_microbatch(index: Array | int) -> tuple[Params, Sums]:
        batch = jax.tree.map(lambda array: array[index], microbatches)
        own_key = jax.random.fold_in(key, devices.own_index() * count + index)
        return jax.grad(objective.loss, has_aux=True)(params, batch, key=own_key)

    def accumulate(index: Array, totals: tuple[Params, Sums]) -> tuple[Params, Sums]:
        return optax.tree.add(totals, of_microbatch(index))

    count = len(microbatches.real)
    if count == 1:
        totals = of_microbatch(0)
    else:
        zeros = optax.tree.zeros_like((params, Sums(*jnp.zeros(len(Sums._fields)))))
        totals = jax.lax.fori_loop(0, count, accumulate, zeros)
    grads, sums = devices.sum_across(totals)

    # When the bias is sure of every answer, reweighting leaves nothing to divide by.
    scale = 1 / jnp.maximum(sums.weight, 1e-12)
    gate, norm = sums.gate / sums.examples, scale * optax.tree.norm(grads)
    report = StepReport(scale * sums.loss, scale * sums.penalty, gate, norm)
    return optax.tree.scale(scale, grads), report


def train_step(
    state: TrainState,
    microbatches: Batch,
    *,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    clip_norm: float,
) -> tuple[TrainState, StepReport]:
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    grads, report = gradients(objective, state.params, microbatches, key=key)
    # One factor, which XLA fuses into the update. optax's clipping makes two more passes.
    grads = optax.tree.scale(clip_norm / jnp.maximum(report.gradient_norm, clip_norm), grads)
    updates, optimizer_state = optimizer.update(grads, state.optimizer, state.params)
    params = optax.apply_updates(state.params, updates)
    return TrainState(state.step + 1, state.seed, params, optimizer_state), report
