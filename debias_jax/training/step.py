"""One training step, as a pure function that runs on every device."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from debias_jax.losses.domains import importance_loss
from debias_jax.training import devices
from debias_jax.training.objective import Batch, Objective, Params, Sums, Whole

Loss = Callable[..., tuple[Float[Array, ""], Sums]]
Report = dict[str, Float[Array, ""]]
"""A step's means and its `gradient_norm`. `loss` is the method's own, with no penalty."""


class TrainState(NamedTuple):
    step: Int[Array, ""]
    """How many steps are done."""
    seed: Int[Array, ""]
    """An array, not a constant, so that all seeds share one compiled step."""
    params: Params
    optimizers: list[PyTree]
    """A state for each of `updates`."""


def updates(objective: Objective, params: Params) -> list[tuple[Loss, list[str]]]:
    """Each update of a step, in order: its loss, and the parts of `params` that it moves."""
    main = objective.loss, sorted(params.keys() - {"discriminator"})
    if objective.discriminator is None:
        return [main]
    return [main, (objective.discriminator_loss, ["discriminator"])]


def initial_state(
    objective: Objective, optimizer: optax.GradientTransformation, params: Params, seed: Array
) -> TrainState:
    states = [optimizer.init(_part(params, names)) for _, names in updates(objective, params)]
    return TrainState(jnp.int32(0), seed, params, states)


def gradients(
    loss: Loss, names: list[str], params: Params, microbatches: Batch, *, key: Array
) -> tuple[Params, Report]:
    """The gradient of the whole batch's mean loss in the named parts of `params`.

    Sums over microbatches and devices are divided once, so the result does not depend on how the
    batch was cut.
    """
    count, moved = len(microbatches.real), _part(params, names)

    def of_part(moved: Params, index: Array | int, whole: Whole) -> tuple[Array, Sums]:
        batch = jax.tree.map(lambda array: array[index], microbatches)
        own_key = jax.random.fold_in(key, devices.own_index() * count + index)
        return loss(params | moved, batch, whole, key=own_key)

    differentiate = jax.grad(of_part, has_aux=True)
    if count == 1:
        totals = differentiate(moved, 0, devices.sum_across)
    else:
        # XLA drops this first pass unless a loss asks for the whole batch's sums.
        whole = devices.sum_across(_add_up(lambda i: of_part(moved, i, lambda own: own)[1], count))
        totals = _add_up(lambda index: differentiate(moved, index, lambda _: whole), count)
    grads, sums = devices.sum_across(totals)

    # When the bias is sure of every answer, reweighting leaves nothing to divide by.
    scales = {name: 1 / jnp.maximum(part.weight, 1e-12) for name, part in sums.items()}
    report = {name: scales[name] * part.total for name, part in sums.items()}
    if "use" in report:
        report["importance_loss"] = importance_loss(report.pop("use"))
    report["gradient_norm"] = scales["loss"] * optax.tree.norm(grads)
    return optax.tree.scale(scales["loss"], grads), report


def train_step(
    state: TrainState,
    microbatches: Batch,
    *,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    clip_norm: float,
) -> tuple[TrainState, Report]:
    """Reports on the first update, which is the main model's."""
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    params, optimizers, reports = state.params, [], []
    for (loss, names), before in zip(updates(objective, params), state.optimizers, strict=True):
        grads, report = gradients(loss, names, params, microbatches, key=key)
        # One factor, which XLA fuses into the update. optax's clipping makes two more passes.
        grads = optax.tree.scale(clip_norm / jnp.maximum(report["gradient_norm"], clip_norm), grads)
        changes, after = optimizer.update(grads, before, _part(params, names))
        params = params | dict(optax.apply_updates(_part(params, names), changes))
        optimizers.append(after)
        reports.append(report)
    return TrainState(state.step + 1, state.seed, params, optimizers), reports[0]


def _part(params: Params, names: list[str]) -> Params:
    return {name: params[name] for name in names}


def _add_up(term: Callable[[Array], PyTree], count: int) -> PyTree:
    zeros = optax.tree.zeros_like(jax.eval_shape(term, jnp.int32(0)))
    return jax.lax.fori_loop(0, count, lambda i, total: optax.tree.add(total, term(i)), zeros)
