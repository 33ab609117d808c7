"""Any method, for one two-class problem an answer or a label (Clark et al. 2019, section 5.2)."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from debias_jax.losses.distributions import IMPOSSIBLE
from debias_jax.losses.ensembles import smooth
from debias_jax.parts import Encoded, Method, ModelOutput, Targets, Terms, TrainingData
from debias_jax.parts.method import Metrics, Params, State


def holding_unlabelled(method: Method) -> Method:
    """The method, with the original model's answer as the target of each label that has no gold."""

    def prepare(data: TrainingData) -> Encoded:
        rows = method.prepare(data)
        gold = rows.gold()
        if (has_gold := gold.any(axis=-1, keepdims=True)).all():
            return rows
        own = np.array(data.workshop.original(rows))
        return rows.with_teacher(list(np.where(has_gold, np.where(gold, 0, IMPOSSIBLE), own)))

    return method if method.is_untrained else dataclasses.replace(method, prepare=prepare)


def per_answer(method: Method, *, smooth_bias: bool = True) -> Method:
    """The method with its loss summed over the answers of `[batch, answers, 2]` targets.

    With `smooth_bias`, an ensemble's biases get a learned smoothing, which softens their zeros.
    """
    smooths = smooth_bias and method.is_ensemble

    def init(output: ModelOutput, targets: Targets, key: Array) -> tuple[Params, State]:
        params, state = method.init(output, targets, key)
        if smooths:
            params = params | {"smoothing": {"bias": jnp.float32(-1)}}
        return params, state

    def smoothed(params: Params, targets: Targets) -> Targets:
        if not smooths:
            return targets
        biases = (smooth(bias, params["smoothing"]["bias"]) for bias in targets.biases)
        return targets._replace(biases=tuple(biases))

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        terms = method.loss(params, state, output, smoothed(params, targets))
        return terms._replace(loss=targets.gold.shape[1] * terms.loss)

    def measure(params: Params, output: ModelOutput, targets: Targets) -> Metrics:
        return method.measure(params, output, smoothed(params, targets))

    return dataclasses.replace(method, init=init, loss=loss, measure=measure)
