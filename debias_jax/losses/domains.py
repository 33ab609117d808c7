"""The losses of Vasko's mixture-of-experts and adversarial readers (sections 3.2 and 3.3)."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Integer

from debias_jax.losses.distributions import PerRow, Scores, log_softmax, negative_log_likelihood


def importance_loss(importance: Float[ArrayLike, " experts"]) -> Float[Array, ""]:
    """`CV²` of each expert's weight, summed over the batch (equation 5).

    >>> importance_loss(jnp.array([3.0, 1.0]))
    Array(0.25, dtype=float32)
    """
    importance = jnp.asarray(importance, jnp.float32)
    return jnp.var(importance / jnp.maximum(jnp.mean(importance), 1e-12))


def domain_loss(logits: Scores, domains: Integer[ArrayLike, "*rows"]) -> PerRow:
    """The cross-entropy of naming each row's domain (equation 8, and the discriminator's loss)."""
    log_probs = log_softmax(logits)
    gold = jax.nn.one_hot(domains, log_probs.shape[-1], dtype=bool)
    return negative_log_likelihood(log_probs, gold)


def adversarial_loss(logits: Scores) -> PerRow:
    """`KL(uniform ‖ softmax(logits))`, which is zero when no domain stands out (section 3.3).

    >>> print(f"{adversarial_loss(jnp.log(jnp.array([0.9, 0.1]))):.4f}")
    0.5108
    """
    log_probs = log_softmax(logits)
    return -jnp.mean(log_probs, axis=-1) - jnp.log(log_probs.shape[-1])
