"""The question-type classifier that builds TriviaQA-CP (Clark et al. 2019, appendix E)."""

import flax.linen as nn

from debias_jax.models.attention import max_pool
from debias_jax.models.dropout import Dropout
from debias_jax.models.lstm import BiLSTM
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.models.word_embedder import WordEmbedder, WordInputs


class QuestionClassifier(nn.Module):
    classes: int
    lstm_width: int = 100

    @nn.compact
    def __call__(self, inputs: WordInputs) -> ModelOutput:
        ((words, mask),) = WordEmbedder(char_filters=0)(inputs)
        lstm = BiLSTM(self.lstm_width, recurrent_dropout=0.2, frozen_inputs=words.shape[-1])
        hidden = max_pool(States(lstm(Dropout(0.5)(words), mask), mask))
        return ModelOutput(nn.Dense(self.classes)(Dropout(0.2)(hidden)), hidden)
