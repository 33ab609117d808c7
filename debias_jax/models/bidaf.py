"""The modified BiDAF reader of Clark et al. (2019), appendix D."""

import functools
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax.models.attention import MASKED, Similarity, attend, max_pool
from debias_jax.models.dropout import variational_dropout
from debias_jax.models.fast_dense import dense
from debias_jax.models.lstm import BiLSTM
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.models.word_embedder import WordEmbedder, WordInputs
from debias_jax.models.word_rows import rows_of
from debias_jax.packed import PackedTexts, padded

_QUESTION, _PASSAGE = 0, 1


class BiDAF(nn.Module):
    """From a question and a passage to start and end logits, `[batch, 2, passage tokens]`."""

    embedder: WordEmbedder
    lstm_width: int = 100
    dense_width: int = 200
    dropout: float = 0.2
    recurrent_dropout: float = 0.0
    connections: Literal["none", "residual", "highway"] = "none"
    """What links the last two BiLSTMs to their inputs. A link needs `dense_width` to be twice
    `lstm_width`."""

    @nn.compact
    def __call__(self, inputs: WordInputs | PackedTexts) -> ModelOutput:
        rows, texts = rows_of(inputs), padded(inputs).texts
        drop = functools.partial(variational_dropout, self.dropout, owners=rows.owners)
        # These are PyTorch's initial scales, with which the reader starts to learn sooner.
        scale = nn.initializers.normal((3 * self.lstm_width) ** -0.5)
        lstm = functools.partial(
            BiLSTM, self.lstm_width, self.recurrent_dropout, input_init=scale, forget_bias=0.0
        )

        def text(states: Array, number: int) -> States:
            return States(rows.to_padded(states, number), jnp.greater(texts[number], 0))

        encoder = lstm(frozen_inputs=padded(inputs).vectors.shape[-1], name="encoder")
        encoded = [
            States(drop(encoder(drop(words), mask, rows.owners)), mask)
            for words, mask in self.embedder(inputs)
        ]
        words, mask = encoded[-1]

        question = text(encoded[0].values, _QUESTION)
        attended = self._bi_attention(question, text(words, _PASSAGE))
        context, summary = (rows.from_padded(part, _PASSAGE) for part in attended)
        states = drop(jnp.concatenate([words, context, words * context, words * summary], axis=-1))

        states = nn.relu(dense(self.dense_width, name="dense")(states))
        for _ in range(2):
            states = self._connect(states, lstm()(drop(states), mask, rows.owners))
        logits = rows.to_padded(nn.Dense(2, name="output")(drop(states)), _PASSAGE)
        last = text(states, _PASSAGE)
        return ModelOutput(logits.swapaxes(1, 2), (question, last), max_pool(last))

    def _bi_attention(
        self, question: States, passage: States
    ) -> tuple[Float[Array, "batch tokens width"], Float[Array, "batch 1 width"]]:
        """What each word of the passage attends to in the question, and the passage's summary."""
        scores = Similarity()(passage.values, question.values)
        best_match = jnp.max(jnp.where(question.mask[:, None, :], scores, MASKED), axis=2)
        best_match = jnp.where(question.mask.any(axis=1, keepdims=True), best_match, 0)
        return attend(scores, question), attend(best_match[:, None, :], passage)

    def _connect(self, inputs: Array, outputs: Array) -> Array:
        if self.connections == "residual":
            return inputs + outputs
        if self.connections == "highway":
            transform = nn.sigmoid(nn.Dense(inputs.shape[-1])(inputs))
            return transform * outputs + (1 - transform) * inputs
        return outputs
