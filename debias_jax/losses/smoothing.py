"""The learned smoothing of VQA's bias (Clark et al. 2019, footnote 4)."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Float

from debias_jax.losses.distributions import LogProbs, Scores, normalize_bias


def smooth(bias_log_probs: Scores, smoothing_logit: Float[ArrayLike, ""]) -> LogProbs:
    """`log(b + sigmoid(a))`, which the combinators normalise. It softens a bias's zeros.

    >>> jnp.exp(smooth(jnp.log(jnp.array([0.0, 1.0])), 0.0)).round(2)
    Array([0.5, 1.5], dtype=float32)
    """
    return jnp.logaddexp(normalize_bias(bias_log_probs), jax.nn.log_sigmoid(smoothing_logit))
