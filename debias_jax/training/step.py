"""One training step, as a pure function that runs on every device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from debias_jax.parts.method import Method, Metrics, Params, State
from debias_jax.training import contracts, devices
from debias_jax.training.objective import COLLECTIONS, Batch, Objective, Sum, Sums

StepMetrics = dict[str, Float[Array, ""]]
"""A step's scalar means and its `gradient_norm`. `loss` is the method's own, with no penalty."""


class TrainState(NamedTuple):
    """All that a step reads and changes, and that a checkpoint holds."""

    step: Int[Array, ""]
    """How many steps are done."""
    seed: Int[Array, ""]
    """An array, not a constant, so that all seeds share one compiled step."""
    params: Params
    optimizers: list[PyTree]
    """An optimiser's state for each of the objective's `methods`."""
    methods: list[State]


class Gradient(NamedTuple):
    """What a pass over the whole batch gives."""

    grads: Params
    means: Metrics
    collections: Params


def initial_state(
    starts: Sequence[tuple[Params, State]], optimizer: optax.GradientTransformation, seed: Array
) -> TrainState:
    """The state before the first step, from what `Objective.init` returns."""
    params = {name: tree for part, _ in starts for name, tree in part.items()}
    optimizers = [optimizer.init(_part(part, trainable_keys(part))) for part, _ in starts]
    return TrainState(jnp.int32(0), seed, params, optimizers, [state for _, state in starts])


def trainable_keys(params: Params) -> list[str]:
    return sorted(params.keys() - {COLLECTIONS})


def gradient(
    objective: Objective,
    method: Method,
    names: Sequence[str],
    params: Params,
    state: State,
    microbatches: Batch,
    *,
    key: Array,
) -> Gradient:
    """The gradient of a method's objective in the named parts of `params`.

    The objective is a function of the whole batch's means. Each shard takes those at their true
    values and differentiates through its own rows alone, so the shards' gradients add up to the
    true one, however the batch was cut.
    """
    count = len(microbatches.mask)
    trained = _part(params, names)

    def local_sums(trained: Params, index: Array | int) -> tuple[Sums, Params]:
        batch = jax.tree.map(lambda array: array[index], microbatches)
        shard_key = jax.random.fold_in(key, devices.index() * count + index)
        return objective.sums(method, params | trained, state, batch, key=shard_key)

    def value(
        trained: Params, index: Array | int, all_reduce: Callable[[Sums], Sums]
    ) -> tuple[Array, tuple[Sums, Params]]:
        local, collections = local_sums(trained, index)
        fixed = jax.lax.stop_gradient(local)
        means = {
            name: Sum(total + (local[name].total - fixed[name].total), weight).mean
            for name, (total, weight) in all_reduce(fixed).items()
        }
        return method.objective(state, means)[0], (local, collections)

    differentiate = jax.grad(value, has_aux=True)
    if count == 1:
        totals = differentiate(trained, 0, devices.sum_across)
    else:
        # XLA drops the model from this first pass unless the objective is nonlinear in the means.
        whole = devices.sum_across(_add_up(lambda index: local_sums(trained, index)[0], count))
        totals = _add_up(lambda index: differentiate(trained, index, lambda _: whole), count)
    grads, (sums, collections) = devices.sum_across(totals)
    shards = count * devices.count()
    collections = jax.tree.map(lambda total: (total / shards).astype(total.dtype), collections)
    return Gradient(grads, {name: part.mean for name, part in sums.items()}, collections)


def train_step(
    state: TrainState,
    microbatches: Batch,
    *,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    trainable: Sequence[Sequence[str]],
    clip_norm: float,
) -> tuple[TrainState, StepMetrics]:
    """The next state, and the metrics of the step's first update.

    Args:
        trainable: For each of the objective's methods, the keys of `params` that it updates.
    """
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    params = state.params
    optimizers, methods, metrics = [], [], []
    for method, names, optimizer_state, method_state in zip(
        objective.methods, trainable, state.optimizers, state.methods, strict=True
    ):
        with objective.matmul_precision():
            grads, means, collections = gradient(
                objective, method, names, params, method_state, microbatches, key=key
            )
        norm = optax.tree.norm(grads)
        # One factor, which XLA fuses into the update. optax's clipping makes two more passes.
        grads = optax.tree.scale(clip_norm / jnp.maximum(norm, clip_norm), grads)
        changes, optimizer_state = optimizer.update(grads, optimizer_state, _part(params, names))
        params = params | dict(optax.apply_updates(_part(params, names), changes))
        if collections and "model" in names:
            params[COLLECTIONS] = collections
        optimizers.append(optimizer_state)
        methods.append(contracts.checked_state(method.update(method_state, means), method_state))
        figures = means | method.objective(method_state, means)[1] | {"gradient_norm": norm}
        metrics.append({name: value for name, value in figures.items() if jnp.ndim(value) == 0})
    return TrainState(state.step + 1, state.seed, params, optimizers, methods), metrics[0]


def _part(params: Params, names: Sequence[str]) -> Params:
    return {name: params[name] for name in names}


def _add_up(term: Callable[[Array], PyTree], count: int) -> PyTree:
    zeros = optax.tree.zeros_like(jax.eval_shape(term, jnp.int32(0)))
    return jax.lax.fori_loop(0, count, lambda i, total: optax.tree.add(total, term(i)), zeros)
