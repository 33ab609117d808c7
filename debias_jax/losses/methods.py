"""The five training methods, each a pure function from a batch's scores to its loss terms.

A batch's loss is `sum(weight * (loss + entropy_weight * penalty)) / sum(weight)`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from debias_jax.losses import ensembles
from debias_jax.losses.distributions import PerRow, log_softmax, negative_log_likelihood


class Targets(NamedTuple):
    """What the losses know of a batch besides the model's output."""

    gold: Bool[Array | np.ndarray, "*rows classes"]
    bias_log_probs: Float[Array | np.ndarray, "*rows classes"]
    where: Bool[Array | np.ndarray, "*rows classes"]


class Terms(NamedTuple):
    loss: PerRow
    weight: PerRow | float = 1.0
    penalty: PerRow | float = 0.0


Logits = Float[Array, "*rows classes"]
GateLogit = Float[Array, " batch"]


def plain(logits: Logits, targets: Targets, gate_logit: GateLogit) -> Terms:
    return Terms(negative_log_likelihood(log_softmax(logits, targets.where), targets.gold))


def reweight(logits: Logits, targets: Targets, gate_logit: GateLogit) -> Terms:
    bias_log_probs = jnp.where(targets.where, targets.bias_log_probs, -jnp.inf)
    weight = ensembles.reweight(bias_log_probs, targets.gold)
    return plain(logits, targets, gate_logit)._replace(weight=weight)


def bias_product(logits: Logits, targets: Targets, gate_logit: GateLogit) -> Terms:
    ensemble = ensembles.bias_product(logits, targets.bias_log_probs, where=targets.where)
    return Terms(negative_log_likelihood(ensemble, targets.gold))


def learned_mixin(logits: Logits, targets: Targets, gate_logit: GateLogit) -> Terms:
    gold, bias_log_probs, where = targets
    ensemble = ensembles.learned_mixin(logits, bias_log_probs, gate_logit, where=where)
    return Terms(negative_log_likelihood(ensemble, gold))


def learned_mixin_h(logits: Logits, targets: Targets, gate_logit: GateLogit) -> Terms:
    penalty = ensembles.entropy_penalty(targets.bias_log_probs, gate_logit, where=targets.where)
    return learned_mixin(logits, targets, gate_logit)._replace(penalty=penalty)


class Method(NamedTuple):
    terms: Callable[[Array, Targets, Array], Terms]
    gated: bool = False


METHODS = {
    "none": Method(plain),
    "reweight": Method(reweight),
    "bias_product": Method(bias_product),
    "learned_mixin": Method(learned_mixin, gated=True),
    "learned_mixin_h": Method(learned_mixin_h, gated=True),
}
