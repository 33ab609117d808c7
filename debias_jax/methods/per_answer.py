"""Any method, for one two-class problem an answer or a label (Clark et al. 2019, section 5.2)."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array

from debias_jax.losses.ensembles import smooth
from debias_jax.parts import Method, ModelOutput, Targets, Terms
from debias_jax.parts.method import Metrics, Params, State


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
