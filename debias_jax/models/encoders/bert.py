"""BERT (Devlin et al. 2019), from which most other families differ in a few places."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax.models import family
from debias_jax.models.attention import FirstTokenAttention, SelfAttention
from debias_jax.models.dropout import Dropout
from debias_jax.models.family import (
    ACTIVATIONS,
    Head,
    HubConfig,
    Ids,
    Supported,
    Texts,
    Weight,
    embedding,
    linear,
)
from debias_jax.models.outputs import States


class BertLayer(family.Layer):
    """Attention and then a feed-forward block, each with a layer norm after its residual sum."""

    drops_attention_output: ClassVar[bool] = True

    @nn.compact
    def __call__(
        self, states: Float[Array, "rows width"], texts: Texts, *shared: Array
    ) -> Float[Array, "_ width"]:
        config = self.config
        norm = functools.partial(nn.LayerNorm, epsilon=config.epsilon)

        attended = self.attention()(states, texts, *shared)
        if self.first_only:
            states = states.reshape(*texts.shape, -1)[:, 0]
        if self.drops_attention_output:
            attended = Dropout(config.dropout)(attended)
        states = norm(name="attention_norm")(states + attended)

        inner = ACTIVATIONS[config.activation](linear(config.inner_width, name="inner")(states))
        outer = Dropout(config.dropout)(linear(config.width, name="outer")(inner))
        return norm(name="output_norm")(states + outer)

    @nn.nowrap
    def attention(self) -> nn.Module:
        if self.first_only:
            return FirstTokenAttention(self.config, name="attention")
        return SelfAttention(self.config, self.fused_attention, name="attention")


class Bert(family.Family):
    class_name = "Bert"
    prefix = "bert"
    layer_class: ClassVar[type[family.Layer]] = BertLayer
    config_keys: ClassVar[Mapping[str, str]] = {
        "vocabulary_size": "vocab_size",
        "positions": "max_position_embeddings",
        "segments": "type_vocab_size",
        "layers": "num_hidden_layers",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "inner_width": "intermediate_size",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "head_dropout": "classifier_dropout",
    }
    layers_name: ClassVar[str] = "encoder.layer"
    layer_names: ClassVar[Mapping[str, str]] = {
        "attention/query": "attention.self.query",
        "attention/key": "attention.self.key",
        "attention/value": "attention.self.value",
        "attention/output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "inner": "intermediate.dense",
        "outer": "output.dense",
        "output_norm": "output.LayerNorm",
    }
    classifier_names: ClassVar[tuple[str, str]] = "bert.pooler.dense", "classifier"
    """PyTorch's names for `pooler` and `output`."""

    @classmethod
    def supported(cls, hub_config: HubConfig) -> Supported:
        return super().supported(hub_config) | {
            "position_embedding_type": (None, "absolute"),
            "is_decoder": (None, False),
        }

    @classmethod
    def read_config(cls, hub_config: HubConfig) -> dict[str, Any]:
        fields = {"segments": 0} | super().read_config(hub_config)
        if fields["head_dropout"] is None:
            fields["head_dropout"] = fields["dropout"]
        return fields

    @property
    def position_rows(self) -> range:
        """The rows of the table of positions that a row's tokens take in turn."""
        return range(self.config.positions)

    def embed(self, ids: Ids, segments: Ids, positions: Ids | None) -> Float[Array, "rows width"]:
        config, rows = self.config, self.position_rows
        states = embedding(config.vocabulary_size, config.width, name="pieces")(ids)
        if rows:
            table = embedding(rows.stop, config.width, name="positions").embedding[rows.start :]
            states += table[None, : ids.shape[1]] if positions is None else table[positions]
        if config.segments:
            if config.one_segment or config.segments == 1:
                segments = jnp.zeros_like(segments)
            states += embedding(config.segments, config.width, name="segments")(segments)
        states = nn.LayerNorm(config.epsilon, name="norm")(states.reshape(-1, config.width))
        return Dropout(config.dropout)(states)

    def pool(self, states: States) -> Float[Array, "batch width"]:
        return jnp.tanh(linear(self.config.width, name="pooler")(states.values[:, 0]))

    def encoder_weights(self) -> Iterator[Weight]:
        config, width = self.config, self.config.width
        for ours, theirs, rows in (
            ("pieces", "embeddings.word_embeddings", config.vocabulary_size),
            ("positions", "embeddings.position_embeddings", self.position_rows.stop),
            ("segments", "embeddings.token_type_embeddings", config.segments),
        ):
            yield from family.embedding_weights(ours, theirs, rows, width)
        yield from family.norm_weights("norm", "embeddings.LayerNorm", width)

        sizes = {"inner": (width, config.inner_width), "outer": (config.inner_width, width)}
        for index in range(config.layers):
            for part, name in self.layer_names.items():
                ours, theirs = f"layer_{index}/{part}", f"{self.layers_name}.{index}.{name}"
                if part.endswith("norm"):
                    yield from family.norm_weights(ours, theirs, width)
                else:
                    yield from family.linear_weights(ours, theirs, *sizes.get(part, (width, width)))

    def head_weights(self, head: Head) -> Iterator[Weight]:
        width, output = self.config.width, "classifier"
        if head.purpose == "SequenceClassification":
            pooler, output = self.classifier_names
            yield from family.linear_weights("pooler", pooler, width, width)
        elif head.purpose == "QuestionAnswering":
            output = "qa_outputs"
        yield from family.linear_weights("output", output, width, head.outputs)


FAMILY = Bert
