"""Sections 3.2 and 4.1 of Clark et al. (2019), one function per equation.

`p` is the main model's distribution and `b` the bias-only model's. The bias is normalised over
the real classes and floored at a log-probability of -80. No gradient is stopped.
"""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Integer, Real

from debias_jax.losses.distributions import (
    ClassMask,
    LogProbs,
    PerRow,
    Scores,
    log_softmax,
    normalize_bias,
)


def bias_product(
    logits: Scores, bias_log_probs: Scores, *, where: ClassMask | None = None
) -> LogProbs:
    """The product of experts, `log softmax(log p + log b)` (section 3.2.3).

    Args:
        logits: The main model's scores.
        bias_log_probs: The bias-only model's log-probabilities, in the same shape.
        where: True at real classes. It broadcasts to the shape of `logits`.

    Returns:
        The ensemble's log-probabilities. A masked class gets -1e9.

    >>> main, bias = jnp.log(jnp.array([[0.25, 0.75], [0.9, 0.1]]))
    >>> jnp.exp(bias_product(main, bias)).round(2)
    Array([0.75, 0.25], dtype=float32)
    """
    _check_same_shape("logits", logits, bias_log_probs)
    return log_softmax(log_softmax(logits, where) + normalize_bias(bias_log_probs, where), where)


def learned_mixin(
    logits: Scores,
    bias_log_probs: Scores,
    gate_logit: Real[ArrayLike, "..."],
    *,
    where: ClassMask | None = None,
) -> LogProbs:
    """The gated ensemble, `log softmax(log p + g log b)` (section 3.2.4).

    Args:
        logits: The main model's scores.
        bias_log_probs: The bias-only model's log-probabilities, in the same shape.
        gate_logit: Gives `g = softplus(gate_logit)`. It broadcasts against the leading axes,
            from the first: for `[batch, 2, tokens]`, both `[batch]` and `[batch, 1]` give one
            `g` per example.
        where: True at real classes. It broadcasts to the shape of `logits`.

    Returns:
        The ensemble's log-probabilities. A masked class gets -1e9.

    >>> shut = -50.0
    >>> jnp.exp(learned_mixin(jnp.zeros(2), jnp.log(jnp.array([0.9, 0.1])), shut)).round(2)
    Array([0.5, 0.5], dtype=float32)
    """
    _check_same_shape("logits", logits, bias_log_probs)
    gated_bias = _gated_bias(bias_log_probs, gate_logit, where)
    return log_softmax(log_softmax(logits, where) + gated_bias, where)


def entropy_penalty(
    bias_log_probs: Scores, gate_logit: Real[ArrayLike, "..."], *, where: ClassMask | None = None
) -> PerRow:
    """`H(softmax(g log b))` in nats, one per row (section 3.2.5).

    Learned-mixin +H adds it to the loss, times a weight, to keep `g` away from zero. The
    arguments are those of `learned_mixin`.

    >>> print(f"{entropy_penalty(jnp.log(jnp.array([0.9, 0.1])), -50.0):.4f}")  # log 2
    0.6931
    """
    gated_bias = _gated_bias(bias_log_probs, gate_logit, where)
    return -jnp.sum(jnp.exp(gated_bias) * gated_bias, axis=-1)


def reweight(
    bias_log_probs: Scores,
    labels: Integer[ArrayLike, "..."] | Bool[ArrayLike, "..."],
) -> PerRow:
    """The example weights `1 - b[label]`, one per row (section 4.1).

    The batch's loss is then `sum(weights * losses) / sum(weights)`.

    Args:
        bias_log_probs: The bias-only model's log-probabilities, with minus infinity at padding.
        labels: Class indices, or a boolean mask of gold classes in the bias's shape, whose
            probabilities are summed. An index that names no class, such as -1, weighs 0.

    >>> reweight(jnp.log(jnp.array([[0.75, 0.25], [0.75, 0.25]])), jnp.array([0, -1])).round(2)
    Array([0.25, 0.  ], dtype=float32)
    """
    bias_probs = jnp.exp(normalize_bias(bias_log_probs))
    labels = jnp.asarray(labels)
    if labels.dtype == bool:
        _check_same_shape("a mask of labels", labels, bias_probs)
        return jnp.sum(jnp.where(labels, 0.0, bias_probs), axis=-1)
    if labels.shape != bias_probs.shape[:-1] or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise ValueError(
            f"labels must be integers of shape {bias_probs.shape[:-1]} or a boolean mask, "
            f"not {labels.dtype}{list(labels.shape)}"
        )
    gold = jax.nn.one_hot(labels, bias_probs.shape[-1], dtype=bool)
    return jnp.where(gold.any(axis=-1), reweight(bias_log_probs, gold), 0.0)


def smooth(bias_log_probs: Scores, smoothing_logit: Float[ArrayLike, ""]) -> LogProbs:
    """VQA's learned smoothing, `log(b + sigmoid(a))`, which softens a bias's zeros (footnote 4).

    The functions above normalise the result.

    >>> jnp.exp(smooth(jnp.log(jnp.array([0.0, 1.0])), 0.0)).round(2)
    Array([0.5, 1.5], dtype=float32)
    """
    return jnp.logaddexp(normalize_bias(bias_log_probs), jax.nn.log_sigmoid(smoothing_logit))


def _gated_bias(bias_log_probs: Scores, gate_logit: ArrayLike, where: ClassMask | None) -> LogProbs:
    """`log softmax(g log b)`."""
    log_b = normalize_bias(bias_log_probs, where)
    g = jax.nn.softplus(jnp.asarray(gate_logit, jnp.float32))
    if g.ndim >= log_b.ndim:
        raise ValueError(
            f"gate_logit of shape {g.shape} must broadcast against the leading axes, "
            f"{log_b.shape[:-1]}, and have no class axis"
        )
    g = jnp.broadcast_to(jnp.expand_dims(g, range(g.ndim, log_b.ndim)), log_b.shape)
    return log_softmax(g * log_b, where)


def _check_same_shape(name: str, values: ArrayLike, bias_log_probs: ArrayLike) -> None:
    if jnp.shape(values) != jnp.shape(bias_log_probs):
        raise ValueError(
            f"{name} and bias_log_probs must have one shape, "
            f"not {jnp.shape(values)} and {jnp.shape(bias_log_probs)}"
        )


def bound_gate(gate_logit: Float[Array, "*shape"], limit: float) -> Float[Array, "*shape"]:
    """A logit whose `g = softplus(logit)` is at most `limit`.

    It is the smooth minimum `-log(exp(-z) + exp(-c))`, with `softplus(c) = limit`. A gate far below
    the limit is left as it is, and unlike a clipped one, a gate near it still has a gradient.

    >>> from jax.nn import softplus
    >>> softplus(bound_gate(jnp.array([-3.0, 50.0]), 2.0)).round(2)
    Array([0.05, 2.  ], dtype=float32)
    """
    ceiling = limit + math.log(-math.expm1(-limit))
    return -jnp.logaddexp(-gate_logit, -ceiling)
