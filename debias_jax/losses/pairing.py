"""Logit pairing (Garg et al. 2019): a row is to be scored as some other row, or model, scores."""

import jax.numpy as jnp
from jaxtyping import Array

from debias_jax.losses.distributions import ClassMask, PerRow, Scores


def logit_pairing(logits: Scores, reference: Scores, *, where: ClassMask | None = None) -> PerRow:
    """Huber's loss on the gap between two sets of logits or log-probabilities, one for each row.

    A gap that all classes share changes no probability, and is left out. For two classes this is
    Huber's loss on the gap in log-odds. Unlike a cross-entropy, it holds a confident row as firmly
    as a doubtful one.
    """
    logits, reference = (jnp.asarray(scores, jnp.float32) for scores in (logits, reference))
    is_real = jnp.broadcast_to(True if where is None else where, logits.shape)
    gap = jnp.where(is_real, logits, 0) - jnp.where(is_real, reference, 0)
    shared = gap.sum(axis=-1, keepdims=True) / jnp.maximum(is_real.sum(axis=-1, keepdims=True), 1)
    return _huber(jnp.where(is_real, 2 * (gap - shared), 0)).sum(axis=-1) / 2


def _huber(gap: Array) -> Array:
    size = jnp.abs(gap)
    return jnp.where(size < 1, size**2 / 2, size - 0.5)
