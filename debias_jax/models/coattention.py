"""The co-attention entailment model of Clark et al. (2019), appendix B."""

import functools

import flax.linen as nn
import jax.numpy as jnp

from debias_jax.models.attention import Similarity, attend, max_pool
from debias_jax.models.dropout import Dropout, Owners, variational_dropout
from debias_jax.models.lstm import BiLSTM
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.models.word_embedder import WordEmbedder, WordInputs, in_second_text


class CoAttention(nn.Module):
    """From a premise and a hypothesis to class logits. A single text attends to itself.

    The two texts share their BiLSTMs, so they lie in one row with a padding token between them,
    which resets the LSTM. That needs far less padding than two rows would.
    """

    embedder: WordEmbedder
    classes: int
    paired: bool = True
    lstm_width: int = 200
    dense_width: int = 50
    dropout: float = 0.2
    recurrent_dropout: float = 0.2

    @nn.compact
    def __call__(self, inputs: WordInputs) -> ModelOutput:
        ((words, mask),) = self.embedder(inputs)
        second = in_second_text(mask)
        premise, hypothesis = (mask & ~second, mask & second) if self.paired else (mask, mask)
        owners = Owners(jnp.arange(len(mask))[:, None] + len(mask) * second, 2 * len(mask))
        drop = functools.partial(variational_dropout, self.dropout, owners=owners)
        lstm = functools.partial(BiLSTM, self.lstm_width, self.recurrent_dropout)

        encoder = lstm(frozen_inputs=inputs.vectors.shape[-1], name="encoder")
        states = drop(encoder(drop(words), mask, owners))

        scores = Similarity()(states, states)
        context = jnp.where(
            premise[..., None],
            attend(scores, States(states, hypothesis)),
            attend(scores.swapaxes(1, 2), States(states, premise)),
        )
        augmented = jnp.concatenate([states, context, states * context], axis=-1)

        states = lstm(name="pooler")(drop(augmented), mask, owners)
        pooled = [max_pool(States(states, text)) for text in (premise, hypothesis)]
        hidden = Dropout(self.dropout)(jnp.concatenate(pooled, axis=-1))
        hidden = nn.relu(nn.Dense(self.dense_width, name="dense")(hidden))
        logits = nn.Dense(self.classes, name="output")(Dropout(self.dropout)(hidden))
        return ModelOutput(logits, hidden, tokens=States(states, mask))
