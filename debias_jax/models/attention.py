"""Attention over padded or packed rows: of Seo et al. (2017), and of Vaswani et al. (2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from debias_jax.models.dropout import Dropout
from debias_jax.models.family import INITIALIZER, EncoderConfig, Texts, linear
from debias_jax.models.outputs import States

MASKED = -1e30


class Similarity(nn.Module):
    """`w·[a; b; a∘b]` for each pair of tokens, without forming the pairs."""

    @nn.compact
    def __call__(
        self, first: Float[Array, "batch m width"], second: Float[Array, "batch n width"]
    ) -> Float[Array, "batch m n"]:
        init = nn.initializers.lecun_normal(in_axis=(0, 1), out_axis=())
        w_first, w_second, w_product = self.param("kernel", init, (3, first.shape[-1]))[
            :, None, None
        ]
        scores = jnp.einsum("bmd,bnd->bmn", first, second * w_product + w_first)
        return scores + jnp.sum(second * w_second, axis=-1)[:, None, :]


def attend(scores: Float[Array, "batch m n"], states: States) -> Float[Array, "batch m width"]:
    """For each row of scores, the softmax-weighted mean of the real states, or 0 if none is."""
    mask = states.mask[:, None, :]
    weights = nn.softmax(jnp.where(mask, scores.astype(jnp.float32), MASKED)) * mask
    return weights.astype(states.values.dtype) @ states.values


def max_pool(states: States) -> Float[Array, "batch width"]:
    """The maximum over the real tokens, or 0 if there is none."""
    pooled = jnp.max(jnp.where(states.mask[..., None], states.values, MASKED), axis=1)
    return jnp.where(states.mask.any(axis=1, keepdims=True), pooled, 0)


Heads = Float[Array, "batch tokens heads depth"]

_CUDNN_DEPTHS = range(8, 129, 8)


def attention_weights(
    scores: Float[Array, "batch heads queries tokens"],
    texts: Texts,
    rate: float,
) -> Float[Array, "batch heads queries tokens"]:
    """The softmax over each query's own text, with dropout. Call it inside a compact module."""
    masked = jnp.where(_visible(texts)[:, :, : scores.shape[2]], scores.astype(jnp.float32), MASKED)
    return Dropout(rate)(nn.softmax(masked).astype(scores.dtype))


def scaled_attention(
    query: Heads,
    key: Heads,
    value: Heads,
    texts: Texts,
    *,
    rate: float,
    fused: bool,
    reach: int | None = None,
) -> Heads:
    """Scaled dot-product attention. Call it inside a compact module.

    Args:
        rate: The share of the weights to drop. The fused kernel drops none, so it needs 0.
        reach: How far to either side a token may look.
    """
    if fused and not rate:
        return _fused(query, key, value, texts, reach)
    scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
    if reach is not None:
        places = jnp.arange(texts.shape[1])
        near = abs(places[:, None] - places[None, :]) <= reach
        scores = jnp.where(near[None, None], scores, MASKED)
    return jnp.einsum("bhqk,bkhd->bqhd", attention_weights(scores, texts, rate), value)


def _visible(texts: Texts) -> Bool[Array, "batch 1 tokens tokens"]:
    return texts[:, None, :, None] == texts[:, None, None, :]


def _fused(query: Heads, key: Heads, value: Heads, texts: Texts, reach: int | None) -> Heads:
    """cuDNN's kernel where it applies, and XLA's elsewhere."""
    _, tokens, _, depth = query.shape
    is_packed = texts.dtype != bool
    suits_cudnn = (
        jax.default_backend() == "gpu"
        and query.dtype == jnp.bfloat16
        and depth in _CUDNN_DEPTHS
        and reach is None  # Its window looks only to the left.
        and not (is_packed and tokens % 2)  # Under a mask, it trains on even lengths alone.
    )
    lengths = None if is_packed else texts.sum(axis=1, dtype=jnp.int32)
    return jax.nn.dot_product_attention(
        query,
        key,
        value,
        mask=_visible(texts) if is_packed else None,
        query_seq_lengths=lengths,
        key_value_seq_lengths=lengths,
        local_window_size=reach,
        implementation="cudnn" if suits_cudnn else "xla",
    )


class SelfAttention(nn.Module):
    config: EncoderConfig
    fused: bool = False

    @nn.compact
    def __call__(
        self, states: Float[Array, "rows width"], texts: Texts
    ) -> Float[Array, "rows width"]:
        config = self.config
        query, key, value = (
            linear(config.width, name=name)(states).reshape(*texts.shape, config.heads, -1)
            for name in ("query", "key", "value")
        )
        rate = config.attention_dropout if self.has_rng("dropout") else 0.0
        context = scaled_attention(query, key, value, texts, rate=float(rate), fused=self.fused)
        return linear(config.width, name="output")(context.reshape(states.shape))


class FirstTokenAttention(nn.Module):
    """`SelfAttention` at `[CLS]` alone, with the same parameters.

    With one query it is cheaper to move the key and value projections across the sums over
    tokens: `q·(xK) = (qKᵀ)·x`, and `Σ a (xV) = (Σ a x) V`. Then no token is projected.
    """

    config: EncoderConfig

    @nn.compact
    def __call__(
        self, states: Float[Array, "rows width"], texts: Texts
    ) -> Float[Array, "batch width"]:
        heads, width = self.config.heads, self.config.width
        states = states.reshape(*texts.shape, width)
        query = linear(width, name="query")(states[:, 0]).reshape(len(texts), heads, -1)
        # The key's bias shifts all of a head's scores alike, which the softmax undoes.
        key_kernel, _ = _HeadWeights(heads, width, name="key")()
        value_kernel, value_bias = _HeadWeights(heads, width, name="value")()

        probe = jnp.einsum("bhd,whd->bhw", query * query.shape[-1] ** -0.5, key_kernel)
        scores = jnp.einsum("bhw,bkw->bhk", probe, states)[:, :, None]
        weights = attention_weights(scores, texts, self.config.attention_dropout)[:, :, 0]
        context = jnp.einsum("bhw,whd->bhd", weights @ states, value_kernel)
        context += weights.sum(axis=-1, keepdims=True) * value_bias[None]
        return linear(width, name="output")(context.reshape(-1, width))


class _HeadWeights(nn.Module):
    """The parameters of a square `nn.Dense`, split by head."""

    heads: int
    width: int

    @nn.compact
    def __call__(self) -> tuple[Array, Array]:
        kernel = self.param("kernel", INITIALIZER, (self.width, self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return kernel.reshape(self.width, self.heads, -1), bias.reshape(self.heads, -1)
