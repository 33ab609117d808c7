"""ModernBERT (Warner et al. 2024): gated, pre-norm layers, most of which attend locally."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from debias_jax.models import family
from debias_jax.models.attention import Heads, scaled_attention
from debias_jax.models.dropout import Dropout
from debias_jax.models.family import (
    ACTIVATIONS,
    Head,
    HubConfig,
    Ids,
    Supported,
    Texts,
    Weight,
    linear,
)
from debias_jax.models.outputs import States

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


@dataclasses.dataclass(frozen=True)
class ModernBertConfig(family.EncoderConfig):
    global_every: int = 3
    """The first layer, and every such one after it, sees the whole row."""
    window: int = 128
    """The other layers see half this many tokens to either side."""
    global_base: float = 160_000.0
    local_base: float = 10_000.0
    pooling: str = "cls"
    norm_bias: bool = False
    attention_bias: bool = False
    inner_bias: bool = False
    pooler_bias: bool = False
    pooler_activation: str = "gelu"
    embedding_dropout: float = 0.0


def rotate(heads: Heads, base: float) -> Heads:
    """Rotary positions (Su et al. 2021): pairs of features turn by angles that grow by place."""
    _, tokens, _, depth = heads.shape
    # Rounded as in PyTorch: far places magnify the last bit, which NumPy's float32 power can miss.
    speeds = 1 / (base ** (np.arange(0, depth, 2) / depth)).astype(np.float32)
    angles = np.outer(np.arange(tokens, dtype=np.float32), speeds)[None, :, None, :]
    cos, sin = np.cos(angles), np.sin(angles)
    x, y = jnp.split(heads, 2, axis=-1)
    return jnp.concatenate([x * cos - y * sin, y * cos + x * sin], axis=-1).astype(heads.dtype)


def _norm(config: ModernBertConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(config.epsilon, use_bias=config.norm_bias, name=name)


class ModernBertLayer(family.Layer):
    """The first layer's input is normalised already, and the last one normalises its output."""

    @nn.compact
    def __call__(self, states: Float[Array, "rows width"], texts: Texts) -> Float[Array, "_ width"]:
        config = self.config
        context = self.context(
            _norm(config, "attention_norm")(states) if self.index else states, texts
        )
        if self.first_only:
            states, context = (x.reshape(*texts.shape, -1)[:, 0] for x in (states, context))
        attended = linear(config.width, use_bias=config.attention_bias, name="attended")(context)
        states += Dropout(config.attention_dropout)(attended)

        both = linear(2 * config.inner_width, use_bias=config.inner_bias, name="inner")
        inner, gate = jnp.split(both(_norm(config, "inner_norm")(states)), 2, axis=-1)
        gated = Dropout(config.dropout)(ACTIVATIONS[config.activation](inner) * gate)
        states += linear(config.width, use_bias=config.inner_bias, name="outer")(gated)
        return _norm(config, "final_norm")(states) if self.index == config.layers - 1 else states

    @nn.nowrap
    def context(
        self, states: Float[Array, "rows width"], texts: Texts
    ) -> Float[Array, "rows width"]:
        config = self.config
        projected = linear(3 * config.width, use_bias=config.attention_bias, name="projections")
        query, key, value = jnp.unstack(
            projected(states).reshape(*texts.shape, 3, config.heads, -1), axis=2
        )
        is_local = self.index % config.global_every > 0
        base = float(config.local_base if is_local else config.global_base)
        return scaled_attention(
            rotate(query, base),
            rotate(key, base),
            value,
            texts,
            rate=float(config.attention_dropout if self.has_rng("dropout") else 0),
            fused=self.fused_attention,
            reach=config.window // 2 if is_local else None,
        ).reshape(states.shape)


class ModernBert(family.Family):
    class_name = "ModernBert"
    prefix = "model"
    config_class = ModernBertConfig
    layer_class = ModernBertLayer
    config_keys: ClassVar[Mapping[str, str]] = {
        "vocabulary_size": "vocab_size",
        "positions": "max_position_embeddings",
        "layers": "num_hidden_layers",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "inner_width": "intermediate_size",
        "activation": "hidden_activation",
        "epsilon": "norm_eps",
        "dropout": "mlp_dropout",
        "attention_dropout": "attention_dropout",
        "head_dropout": "classifier_dropout",
        "embedding_dropout": "embedding_dropout",
        "window": "local_attention",
        "pooling": "classifier_pooling",
        "norm_bias": "norm_bias",
        "attention_bias": "attention_bias",
        "inner_bias": "mlp_bias",
        "pooler_bias": "classifier_bias",
        "pooler_activation": "classifier_activation",
    }

    @classmethod
    def supported(cls, hub_config: HubConfig) -> Supported:
        every, layers = _global_every(hub_config), hub_config["num_hidden_layers"]
        rotations = {
            kind: {"rope_type": "default", "rope_theta": rotation["rope_theta"]}
            for kind, rotation in hub_config["rope_parameters"].items()
        }
        return super().supported(hub_config) | {
            "layer_types": ([_LOCAL if index % every else _GLOBAL for index in range(layers)],),
            "rope_parameters": (rotations,),
            "classifier_pooling": ("cls", "mean"),
            "classifier_activation": tuple(ACTIVATIONS),
        }

    @classmethod
    def read_config(cls, hub_config: HubConfig) -> dict[str, Any]:
        return super().read_config(hub_config) | {
            "segments": 0,
            "global_every": _global_every(hub_config),
            "global_base": hub_config["rope_parameters"][_GLOBAL]["rope_theta"],
            "local_base": hub_config["rope_parameters"][_LOCAL]["rope_theta"],
        }

    def write_config(self) -> dict[str, Any]:
        """These keys are read by both versions 4 and 5 of `transformers`."""
        return super().write_config() | {
            "global_attn_every_n_layers": self.config.global_every,
            "global_rope_theta": self.config.global_base,
            "local_rope_theta": self.config.local_base,
        }

    def embed(self, ids: Ids, segments: Ids, positions: Ids | None) -> Float[Array, "rows width"]:
        config = self.config
        states = family.embedding(config.vocabulary_size, config.width, name="pieces")(ids.ravel())
        return Dropout(config.embedding_dropout)(_norm(config, "norm")(states))

    @property
    def pools_first_token(self) -> bool:
        return self.config.pooling == "cls"

    def pool(self, states: States) -> Float[Array, "batch width"]:
        if self.pools_first_token:
            return self._pooler(states.values[:, 0])
        total = jnp.sum(states.values, axis=1, where=states.mask[..., None])
        counts = jnp.maximum(states.mask.sum(axis=1, keepdims=True), 1)
        return self._pooler(total / counts.astype(total.dtype))

    def token_features(
        self, states: Float[Array, "batch tokens width"]
    ) -> Float[Array, "batch tokens width"]:
        return Dropout(self.config.head_dropout)(self._pooler(states))

    def _pooler(self, states: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
        config = self.config
        hidden = linear(config.width, use_bias=config.pooler_bias, name="pooler")(states)
        return _norm(config, "pooler_norm")(ACTIVATIONS[config.pooler_activation](hidden))

    def encoder_weights(self) -> Iterator[Weight]:
        config, width, inner = self.config, self.config.width, self.config.inner_width
        pieces = config.vocabulary_size
        yield from family.embedding_weights("pieces", "embeddings.tok_embeddings", pieces, width)
        norms = {"norm": "embeddings.norm", f"layer_{config.layers - 1}/final_norm": "final_norm"}
        for index in range(config.layers):
            here, there = f"layer_{index}/", f"layers.{index}."
            norms[here + "inner_norm"] = there + "mlp_norm"
            if index:
                norms[here + "attention_norm"] = there + "attn_norm"
            for ours, theirs, sizes, bias in (
                ("projections", "attn.Wqkv", (width, 3 * width), config.attention_bias),
                ("attended", "attn.Wo", (width, width), config.attention_bias),
                ("inner", "mlp.Wi", (width, 2 * inner), config.inner_bias),
                ("outer", "mlp.Wo", (inner, width), config.inner_bias),
            ):
                yield from family.linear_weights(here + ours, there + theirs, *sizes, bias=bias)
        for ours, theirs in norms.items():
            yield from family.norm_weights(ours, theirs, width, bias=config.norm_bias)

    def head_weights(self, head: Head) -> Iterator[Weight]:
        config, width = self.config, self.config.width
        yield from family.linear_weights(
            "pooler", "head.dense", width, width, bias=config.pooler_bias
        )
        yield from family.norm_weights("pooler_norm", "head.norm", width, bias=config.norm_bias)
        yield from family.linear_weights("output", "classifier", width, head.outputs)


def _global_every(hub_config: HubConfig) -> int:
    return [*hub_config["layer_types"], _GLOBAL].index(_GLOBAL, 1)


FAMILY = ModernBert
