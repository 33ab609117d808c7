"""DeBERTa-v3 (He et al. 2023), whose `model_type` is `deberta-v2`.

It is BERT with no table of positions. Instead, attention reads the distance between two tokens.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from debias_jax.models import family
from debias_jax.models.attention import attention_weights
from debias_jax.models.dropout import Dropout
from debias_jax.models.encoders.bert import Bert, BertLayer
from debias_jax.models.family import (
    ACTIVATIONS,
    HubConfig,
    Supported,
    Texts,
    Weight,
    embedding,
    linear,
)
from debias_jax.models.outputs import States

# What sets the third version apart from others of its `model_type`.
_VERSION_3 = {
    "relative_attention": True,
    "position_biased_input": False,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "pos_att_type": ["p2c", "c2p"],
}


@dataclasses.dataclass(frozen=True)
class DebertaConfig(family.EncoderConfig):
    buckets: int = 256
    """The table of distances has this many rows for each direction."""
    longest_distance: int = 512
    pooler_activation: str = "gelu"
    pooler_dropout: float = 0.0


def distance_rows(distances: Int[np.ndarray, " n"], config: DebertaConfig) -> Int[np.ndarray, " n"]:
    """Each distance's row in the table. Near ones have their own, and far ones share by ratio."""
    near = config.buckets // 2
    far = np.log(np.maximum(abs(distances), near) / near)
    far = near + np.ceil(far / np.log((config.longest_distance - 1) / near) * (near - 1))
    buckets = np.where(abs(distances) <= near, distances, np.sign(distances) * far)
    return np.clip(buckets.astype(int) + config.buckets, 0, 2 * config.buckets - 1)


def by_place(scores: Float[Array, "*heads n 2*n"]) -> Float[Array, "*heads n n"]:
    """`result[i, j] = scores[i, j - i + n - 1]`.

    Read as rows that are one shorter, each row shifts by one more than the row above it. Unlike a
    gather, this needs no scatter in the backward pass.
    """
    *heads, n, _ = scores.shape
    return scores.reshape(*heads, -1)[..., n - 1 : -1].reshape(*heads, n, 2 * n - 1)[..., :n]


class DisentangledAttention(nn.Module):
    """Scores content against content, content against distance, and distance against content."""

    config: DebertaConfig
    first_only: bool = False

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "rows width"],
        texts: Texts,
        table: Float[Array, "distances width"],
    ) -> Float[Array, "_ width"]:
        config, tokens = self.config, texts.shape[1]
        layers = [linear(config.width, name=name) for name in ("query", "key", "value")]
        query, key, value = (
            layer(states).reshape(*texts.shape, config.heads, -1) for layer in layers
        )

        # A distance is the query's place less the key's.
        distances = np.arange(1 - tokens, tokens + 1)
        table = Dropout(config.dropout)(table)
        distance_query, distance_key = (
            layer(table[distance_rows(signed, config)]).reshape(2 * tokens, config.heads, -1)
            for layer, signed in ((layers[0], distances), (layers[1], -distances))
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key)
        scores += by_place(jnp.einsum("bqhd,rhd->bhqr", query, distance_key))
        scores += by_place(jnp.einsum("bkhd,rhd->bhkr", key, distance_query)).swapaxes(2, 3)
        if self.first_only:
            scores = scores[:, :, :1]

        scores *= (3 * query.shape[-1]) ** -0.5
        weights = attention_weights(scores, texts, config.attention_dropout)
        context = jnp.einsum("bhqk,bkhd->bqhd", weights, value)
        return linear(config.width, name="output")(context.reshape(-1, config.width))


class DebertaLayer(BertLayer):
    @nn.nowrap
    def attention(self) -> nn.Module:
        return DisentangledAttention(self.config, self.first_only, name="attention")


class Deberta(Bert):
    class_name = "DebertaV2"
    prefix = "deberta"
    config_class = DebertaConfig
    layer_class = DebertaLayer
    config_keys: ClassVar[Mapping[str, str]] = {
        **Bert.config_keys,
        "head_dropout": "cls_dropout",
        "buckets": "position_buckets",
        "longest_distance": "max_relative_positions",
        "pooler_activation": "pooler_hidden_act",
        "pooler_dropout": "pooler_dropout",
    }
    layer_names: ClassVar[Mapping[str, str]] = {
        **Bert.layer_names,
        "attention/query": "attention.self.query_proj",
        "attention/key": "attention.self.key_proj",
        "attention/value": "attention.self.value_proj",
    }
    classifier_names = "pooler.dense", "classifier"

    @classmethod
    def supported(cls, hub_config: HubConfig) -> Supported:
        width, buckets = hub_config["hidden_size"], hub_config.get("position_buckets") or 0
        return {
            **super().supported(hub_config),
            **{key: (value,) for key, value in _VERSION_3.items()},
            "pos_att_type": (["p2c", "c2p"], ["c2p", "p2c"]),
            "position_buckets": (buckets if buckets > 1 else DebertaConfig.buckets,),
            "conv_kernel_size": (None, 0),
            "embedding_size": (None, width),
            "attention_head_size": (None, width // hub_config["num_attention_heads"]),
            "pooler_hidden_act": tuple(ACTIVATIONS),
        }

    @classmethod
    def read_config(cls, hub_config: HubConfig) -> dict[str, Any]:
        fields = super().read_config({"cls_dropout": None, **hub_config})
        if fields["longest_distance"] < 1:
            fields["longest_distance"] = fields["positions"]
        return fields

    def write_config(self) -> dict[str, Any]:
        return super().write_config() | _VERSION_3

    @property
    def position_rows(self) -> range:
        return range(0)

    def shared(self) -> tuple[Array, ...]:
        config = self.config
        table = embedding(2 * config.buckets, config.width, name="distances").embedding
        return (nn.LayerNorm(config.epsilon, name="distances_norm")(table),)

    def pool(self, states: States) -> Float[Array, "batch width"]:
        config = self.config
        first = Dropout(config.pooler_dropout)(states.values[:, 0])
        return ACTIVATIONS[config.pooler_activation](linear(config.width, name="pooler")(first))

    def encoder_weights(self) -> Iterator[Weight]:
        rows, width = 2 * self.config.buckets, self.config.width
        yield from super().encoder_weights()
        yield from family.embedding_weights("distances", "encoder.rel_embeddings", rows, width)
        yield from family.norm_weights("distances_norm", "encoder.LayerNorm", width)


FAMILY = Deberta
