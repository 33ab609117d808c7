"""The bottom-up top-down model, over a question's words and its image's regions."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from debias_jax.data import region_store, word_vectors
from debias_jax.data.examples import VisualExample
from debias_jax.data.region_store import RegionStore
from debias_jax.errors import UserError
from debias_jax.metrics.vqa import question_words
from debias_jax.models.updown import UpDown, VisualInputs
from debias_jax.parts import Architecture, Corpus, Task
from debias_jax.parts.encoded import Shape
from debias_jax.parts.method import Params
from debias_jax.ragged import Ragged
from debias_jax.settings import VQASettings, WordSettings
from debias_jax.storage.files import DataFile, write_json

_FILE = "vocabulary.json"
_QUESTION_WORDS = 14
_UNKNOWN = 1


@dataclasses.dataclass(frozen=True)
class VisualTexts:
    """Each question's words, and the number of its image in the store."""

    words: np.ndarray
    images: np.ndarray
    store: RegionStore

    @property
    def lengths(self) -> np.ndarray:
        """One length for all, since grouping by length would group by question type."""
        return np.full((len(self.words), 1), self.words.shape[1])

    def extent(self, rows: np.ndarray) -> Shape:
        return self.words.shape[1:]

    def collate(self, rows: np.ndarray, shape: Shape) -> VisualInputs:
        return VisualInputs(self.words[rows], np.asarray(self.store.features[self.images[rows]]))


@dataclasses.dataclass(frozen=True)
class VisualFeaturizer:
    """Numbers a question's words, and finds its image's regions."""

    vocabulary: list[str]
    """Padding, the unknown word, and the words of the training questions."""
    word_width: int
    store: RegionStore

    @property
    def vocabulary_size(self) -> int:
        return len(self.vocabulary)

    @staticmethod
    def vocabulary_of(examples: Sequence[VisualExample]) -> list[str]:
        words = {word for example in examples for word in question_words(example.question)}
        return ["", "?", *sorted(words)]

    @classmethod
    def load(cls, folder: Path, store: RegionStore) -> "VisualFeaturizer":
        saved = DataFile(folder / _FILE).read_json()
        width = store.features.shape[2]
        if width != saved["region_width"]:
            raise UserError(
                f"{store.source} has {width:,} numbers for a region, and the model was trained on "
                f"{saved['region_width']:,}. Give features that were made in the same way."
            )
        return cls(saved["vocabulary"], saved["word_width"], store)

    def save(self, folder: Path) -> None:
        widths = {"word_width": self.word_width, "region_width": self.store.features.shape[2]}
        write_json(folder / _FILE, {"vocabulary": self.vocabulary, **widths})

    def encode(self, examples: Sequence[VisualExample]) -> VisualTexts:
        numbers = {word: number for number, word in enumerate(self.vocabulary)}
        questions = (question_words(example.question)[:_QUESTION_WORDS] for example in examples)
        words = Ragged.from_rows([[numbers.get(w, _UNKNOWN) for w in words] for words in questions])
        width = int(words.lengths.max(initial=1))
        return VisualTexts(words.pad(width), self.store.find(examples), self.store)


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
        return UpDown(
            featurizer.vocabulary_size,
            featurizer.word_width,
            len(task.labels),
            self.options.width,
            self.options.question_only,
        )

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
