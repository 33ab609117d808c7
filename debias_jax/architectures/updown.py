"""The bottom-up top-down model, over a question's words and its image's regions."""

import dataclasses
from pathlib import Path
from typing import Any

import flax.linen as nn

from debias_jax.architectures.visual_features import VisualFeaturizer
from debias_jax.data import region_store, word_vectors
from debias_jax.models.updown import UpDown
from debias_jax.parts import Architecture, Corpus, Task
from debias_jax.parts.method import Params
from debias_jax.settings import VQASettings, WordSettings


@dataclasses.dataclass(frozen=True)
class UpDownArchitecture(Architecture):
    words: WordSettings
    options: VQASettings

    def new_featurizer(self, corpus: Corpus) -> VisualFeaturizer:
        store = region_store.load(self.options.features, corpus.data_dir)
        vocabulary = VisualFeaturizer.vocabulary_of(corpus.train)
        width = self._vectors(corpus, vocabulary).lookup(["the"]).shape[1]
        return VisualFeaturizer(vocabulary, width, store)

    def load_featurizer(self, folder: Path, data_dir: Path | None) -> VisualFeaturizer:
        return VisualFeaturizer.load(folder, region_store.load(self.options.features, data_dir))

    def module(self, task: Task, featurizer: VisualFeaturizer) -> nn.Module:
        sizes = featurizer.vocabulary_size, featurizer.word_width, len(task.labels)
        return UpDown(*sizes, self.options.width, self.options.question_only)

    def pretrained(self, corpus: Corpus, featurizer: VisualFeaturizer) -> Params:
        vocabulary = featurizer.vocabulary
        return {"words": {"embedding": self._vectors(corpus, vocabulary).lookup(vocabulary)}}

    @property
    def sources(self) -> list[str]:
        return [self.words.vectors, self.options.features]

    def describe_inputs(self, data_dir: Path | None) -> dict[str, dict[str, Any]]:
        return {"vqa.features": region_store.load(self.options.features, data_dir).describe()}

    def _vectors(self, corpus: Corpus, vocabulary: list[str]) -> word_vectors.WordVectors:
        return word_vectors.load(self.words.vectors, corpus.data_dir, lambda: vocabulary)
