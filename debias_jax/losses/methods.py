"""The training methods, each a pure function from a batch's scores to its loss terms.

A batch's loss is `sum(weight * (loss + entropy_weight * penalty)) / sum(weight)`. Given several
biases, an ensemble takes them in turn, each under its own gate, and a weight averages them.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from debias_jax.losses import ensembles
from debias_jax.losses.distributions import (
    LogProbs,
    PerRow,
    cross_entropy,
    log_softmax,
    negative_log_likelihood,
)

_FOCAL_EXPONENT = 2

PerClass = Float[Array | np.ndarray, "*rows classes"]


class Targets(NamedTuple):
    """What the losses know of a batch besides the model's output."""

    gold: Bool[Array | np.ndarray, "*rows classes"]
    biases: tuple[PerClass, ...]
    """The log-probabilities of each bias-only model."""
    where: Bool[Array | np.ndarray, "*rows classes"]
    soft: PerClass | None = None
    """Probabilities to learn in place of `gold`, which then only says what `b_y` is."""
    domain: Int[Array | np.ndarray, " batch"] | None = None


class Terms(NamedTuple):
    loss: PerRow
    weight: PerRow | float = 1.0
    penalty: PerRow | float = 0.0


Logits = Float[Array, "*rows classes"]
GateLogits = Float[Array, "batch biases"]


def plain(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    return Terms(_loss(log_softmax(logits, targets.where), targets))


def reweight(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    return plain(logits, targets, gate_logits)._replace(weight=_one_minus_b_y(targets))


def bias_product(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    for bias_log_probs in targets.biases:
        logits = ensembles.bias_product(logits, bias_log_probs, where=targets.where)
    return Terms(_loss(logits, targets))


def learned_mixin(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    for bias_log_probs, gate_logit in zip(targets.biases, gate_logits.T, strict=True):
        logits = ensembles.learned_mixin(logits, bias_log_probs, gate_logit, where=targets.where)
    return Terms(_loss(logits, targets))


def learned_mixin_h(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    penalty = gate_entropy(targets, gate_logits)
    return learned_mixin(logits, targets, gate_logits)._replace(penalty=penalty)


def debiased_focal(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    """`(1 - b_y)² · loss`, not divided by the weights' sum (Karimi Mahabadi et al. 2020)."""
    loss = plain(logits, targets, gate_logits).loss
    return Terms(_one_minus_b_y(targets) ** _FOCAL_EXPONENT * loss)


def confidence_regularization(logits: Logits, targets: Targets, gate_logits: GateLogits) -> Terms:
    """Learns a teacher's `soft`, raised to `1 - b_y` and renormalised (Utama et al. 2020)."""
    assert targets.soft is not None
    teacher = jnp.log(jnp.maximum(targets.soft, 1e-35))
    flattened = log_softmax(_one_minus_b_y(targets)[..., None] * teacher, targets.where)
    return plain(logits, targets._replace(soft=jnp.exp(flattened)), gate_logits)


def gate_entropy(targets: Targets, gate_logits: GateLogits) -> PerRow:
    """The entropy penalty, summed over the biases."""
    penalties = [
        ensembles.entropy_penalty(bias_log_probs, gate_logit, where=targets.where)
        for bias_log_probs, gate_logit in zip(targets.biases, gate_logits.T, strict=True)
    ]
    return jnp.stack(penalties).sum(axis=0)


def _loss(log_probs: LogProbs, targets: Targets) -> PerRow:
    if targets.soft is None:
        return negative_log_likelihood(log_probs, targets.gold)
    return cross_entropy(log_probs, targets.soft)


def _one_minus_b_y(targets: Targets) -> PerRow:
    masked = (jnp.where(targets.where, bias, -jnp.inf) for bias in targets.biases)
    return jnp.stack([ensembles.reweight(bias, targets.gold) for bias in masked]).mean(axis=0)


class Method(NamedTuple):
    terms: Callable[[Array, Targets, Array], Terms]
    ensembled: bool = False
    gated: bool = False
    taught: bool = False
    """Whether `Targets.soft` must hold the probabilities of a plainly trained model."""


METHODS = {
    "none": Method(plain),
    "reweight": Method(reweight),
    "bias_product": Method(bias_product, ensembled=True),
    "learned_mixin": Method(learned_mixin, ensembled=True, gated=True),
    "learned_mixin_h": Method(learned_mixin_h, ensembled=True, gated=True),
    "debiased_focal": Method(debiased_focal),
    "confidence_regularization": Method(confidence_regularization, taught=True),
}
