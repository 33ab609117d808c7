"""Methods that learn more from rare or badly fitted groups of examples."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from debias_jax.losses import groups
from debias_jax.parts import Encoded, Method, ModelOutput, Stage, Targets, Terms, TrainingData
from debias_jax.parts.method import Metrics, Params


def weighted(weigh: Callable[[TrainingData], np.ndarray], **fields: Any) -> Method:
    """Cross-entropy with a fixed weight for each example.

    The weights have a mean of 1 over the data. A mean of 1 in each batch would dilute them.
    """

    def prepare(data: TrainingData) -> Encoded:
        weights = weigh(data)
        return data.encoded.with_extras(weight=(weights / weights.mean()).astype(np.float32))

    def loss(logits: Array, targets: Targets) -> Array:
        return targets.cross_entropy(logits) * targets.extras["weight"]

    return Method.of(loss, prepare=prepare, **fields)


def group_balanced() -> Method:
    """Weighs each example by one over the size of its cell."""
    return weighted(lambda data: 1 / data.cell_sizes, needs_groups=True)


def jtt(weight: float = 4, epochs: float = 2) -> Method:
    """Just Train Twice (Liu et al. 2021).

    A first model is trained for `epochs`, and then a fresh one, with its errors given `weight`.
    """
    first = Stage("first_pass", {"train.epochs": epochs, "train.patience": None})

    def weigh(data: TrainingData) -> np.ndarray:
        answers = np.argmax(data.stage(first).log_probs(), axis=1)
        return np.where(answers == data.classes, 1.0, weight)

    return weighted(weigh, stages=(first,))


def group_dro(step_size: float = 0.01) -> Method:
    """Group distributionally robust optimisation (Sagawa et al. 2020).

    The cells are sampled evenly, and weight moves toward those with the highest loss. The state is
    each cell's log-weight.
    """

    def advance(log_weights: Array, means: Metrics) -> tuple[Array, Array]:
        cell_losses = groups.cell_means(means["cell_loss"], means["cell_share"])
        return groups.group_dro(log_weights, cell_losses, step_size)

    def objective(log_weights: Array, means: Metrics) -> tuple[Array, Metrics]:
        value, log_weights = advance(log_weights, means)
        return value, {"top_cell_weight": jnp.exp(log_weights.max())}

    return Method(
        _cell_loss,
        init=lambda output, targets, key: ({}, jnp.zeros(targets.extras["cell"].shape[1])),
        update=lambda log_weights, means: advance(log_weights, means)[1],
        objective=objective,
        prepare=_sample_cells_evenly,
        needs_groups=True,
    )


def _sample_cells_evenly(data: TrainingData) -> Encoded:
    members = data.cells[:, None] == np.arange(data.cells.max() + 1)
    return dataclasses.replace(
        data.encoded.with_extras(cell=members), sampling_weights=1 / data.cell_sizes
    )


def _cell_loss(params: Params, log_weights: Array, output: ModelOutput, targets: Targets) -> Terms:
    loss = targets.cross_entropy(output.logits)
    members = jnp.float32(targets.extras["cell"])
    return Terms(loss, statistics={"cell_loss": members * loss[:, None], "cell_share": members})
