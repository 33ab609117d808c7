"""Methods that learn less from the examples that the bias gets right."""

import jax.numpy as jnp
from jaxtyping import Array

from debias_jax.losses.distributions import log_softmax
from debias_jax.parts import Encoded, Method, Targets, Terms, TrainingData
from debias_jax.parts.method import BASELINE


def reweight() -> Method:
    """Weighs each example by `1 - b_y` (Clark et al. 2019, section 4.1)."""

    def loss(logits: Array, targets: Targets) -> Terms:
        return Terms(targets.cross_entropy(logits), weight=targets.bias_error())

    return Method.of(loss, needs_bias=True)


def debiased_focal(exponent: float = 2) -> Method:
    """`(1 - b_y)^exponent · loss`, as a plain mean (Karimi Mahabadi et al. 2020)."""

    def loss(logits: Array, targets: Targets) -> Array:
        return targets.bias_error() ** exponent * targets.cross_entropy(logits)

    return Method.of(loss, needs_bias=True)


def confidence_regularization() -> Method:
    """Confidence regularisation (Utama et al. 2020).

    The target is a plainly trained teacher's probabilities, raised to `1 - b_y` and renormalised.
    """

    def prepare(data: TrainingData) -> Encoded:
        return data.encoded.with_teacher(data.stage(BASELINE).log_probs())

    def loss(logits: Array, targets: Targets) -> Array:
        assert targets.soft is not None
        teacher = jnp.log(jnp.maximum(targets.soft, 1e-35))
        flattened = log_softmax(targets.bias_error()[..., None] * teacher, targets.where)
        return targets._replace(soft=jnp.exp(flattened)).cross_entropy(logits)

    return Method.of(loss, prepare=prepare, stages=(BASELINE,), needs_bias=True)
