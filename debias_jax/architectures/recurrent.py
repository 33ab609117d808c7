"""The LSTM reader and classifier of Clark et al. (2019), over word vectors and a character CNN."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn

from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.models.bidaf import BiDAF
from debias_jax.models.coattention import CoAttention
from debias_jax.models.word_embedder import WordEmbedder
from debias_jax.parts import Architecture, Corpus, Task
from debias_jax.settings import BiDAFSettings, CoAttentionSettings, WordSettings

_WIDEST_NARROW_LSTM = 128
_LONGEST_USUAL_TEXT = 512


@dataclasses.dataclass(frozen=True)
class RecurrentArchitecture(Architecture):
    words: WordSettings
    sizes: Any
    joins_texts: ClassVar[bool] = False

    def new_featurizer(self, corpus: Corpus) -> WordFeaturizer:
        vectors = corpus.vectors(self.words.vectors)
        return WordFeaturizer(vectors, self.words.max_chars, self.joins_texts)

    def load_featurizer(self, folder: Path, data_dir: Path | None) -> WordFeaturizer:
        return WordFeaturizer.load(folder, self.words.max_chars, self.joins_texts)

    def embedder(self) -> WordEmbedder:
        return WordEmbedder(self.words.char_filters, match_flag=self.words.match_flag)

    @property
    def sources(self) -> list[str]:
        return [self.words.vectors]

    @property
    def padding_limit(self) -> int:
        return _LONGEST_USUAL_TEXT

    @property
    def wants_device_per_core(self) -> bool:
        return self.sizes.lstm_width <= _WIDEST_NARROW_LSTM


@dataclasses.dataclass(frozen=True)
class BiDAFArchitecture(RecurrentArchitecture):
    sizes: BiDAFSettings

    def module(self, task: Task, featurizer: Any) -> nn.Module:
        return BiDAF(self.embedder(), **self.sizes.model_dump())

    @property
    def reads_packed(self) -> bool:
        return True


@dataclasses.dataclass(frozen=True)
class CoAttentionArchitecture(RecurrentArchitecture):
    sizes: CoAttentionSettings
    joins_texts = True

    def module(self, task: Task, featurizer: Any) -> nn.Module:
        paired = task.num_text_fields == 2
        return CoAttention(self.embedder(), len(task.labels), paired, **self.sizes.model_dump())
