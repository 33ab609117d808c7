"""Log-probabilities over masked classes, with finite values and finite gradients."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

BIAS_FLOOR = -80.0
"""The least log-probability of a bias. At minus infinity, `g log b` has a NaN gradient in `g`."""

IMPOSSIBLE = -1e9
"""The log-probability of a masked class. Its exponential is exactly zero."""

_LOWEST_LOGIT = -1e30

Scores = Float[ArrayLike, "*rows classes"]
ClassMask = Bool[ArrayLike, "..."]
LogProbs = Float[Array, "*rows classes"]
PerRow = Float[Array, "*rows"]


def _at_least(values: Array, floor: float) -> Array:
    # Unlike XLA's fast maximum, this keeps a NaN, which the trainer must see.
    return jnp.where(values < floor, floor, values)


def log_softmax(logits: Scores, where: ClassMask | None = None) -> LogProbs:
    """Normalises over the classes that `where` marks, and makes the rest `IMPOSSIBLE`."""
    logits = _at_least(jnp.asarray(logits, jnp.float32), _LOWEST_LOGIT)
    if where is None:
        return jax.nn.log_softmax(logits)
    where = jnp.broadcast_to(where, logits.shape)
    log_probs = jax.nn.log_softmax(jnp.where(where, logits, 2 * _LOWEST_LOGIT))
    return jnp.where(where, log_probs, IMPOSSIBLE)


def normalize_bias(bias_log_probs: Scores, where: ClassMask | None = None) -> LogProbs:
    """`log b`: normalised over the real classes, then floored."""
    return _at_least(log_softmax(bias_log_probs, where), BIAS_FLOOR)


def negative_log_likelihood(log_probs: LogProbs, gold: Bool[ArrayLike, "*rows classes"]) -> PerRow:
    """`-log` of the summed probability of the gold classes, and 0 for a row that has none."""
    pooled = jax.nn.logsumexp(jnp.where(gold, log_probs, _LOWEST_LOGIT), axis=-1)
    return jnp.where(jnp.any(gold, axis=-1), -pooled, 0.0)


def cross_entropy(log_probs: LogProbs, soft: Scores) -> PerRow:
    """`-Σ soft · log_probs`."""
    return -jnp.sum(log_probs * jnp.asarray(soft, jnp.float32), axis=-1)
