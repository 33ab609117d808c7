"""Inputs for the recurrent models: words, their vectors and their spellings."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from debias_jax.data import word_vectors
from debias_jax.data.words import Splitting, tokenize
from debias_jax.errors import UserError
from debias_jax.models.word_embedder import ALPHABET_SIZE, WordInputs
from debias_jax.parts.encoded import Shape
from debias_jax.ragged import Ragged
from debias_jax.storage import cache, migrations

MOST_WORDS = 10_000
_FILE = "word_vectors.npz"
_SHORT_WORD = 10


@dataclasses.dataclass(frozen=True)
class WordTexts:
    """Texts as words. A shape has their lengths, then counts of distinct short and long words."""

    texts: list[Ragged]
    """Indices into the tables below, whose first row is padding."""
    offsets: Ragged
    """The character offsets of the last text's words."""
    lengths: np.ndarray
    vectors: np.ndarray
    spellings: np.ndarray
    forms: np.ndarray

    def extent(self, rows: np.ndarray) -> Shape:
        return *self.lengths[rows].max(axis=0).tolist(), *map(len, self._distinct(rows))

    def collate(self, rows: np.ndarray, shape: Shape) -> WordInputs:
        widths = shape[: len(self.texts)]
        starts = np.cumsum([0, *shape[len(self.texts) :]])
        slots = np.empty(len(self.vectors), np.int32)
        words = np.zeros(starts[-1], np.int32)
        for start, block in zip(starts, self._distinct(rows), strict=False):
            slots[block] = start + np.arange(len(block))
            words[slots[block]] = block
        short, *long = np.split(self.spellings[words], starts[1:-1])
        return WordInputs(
            tuple(
                slots[text.take(rows).pad(n)] for text, n in zip(self.texts, widths, strict=True)
            ),
            self.vectors[words],
            (short[:, :_SHORT_WORD], *long),
            self.forms[words],
        )

    def _distinct(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows' distinct short words, after padding, and their long ones if any can be."""
        words = np.unique(
            np.concatenate([[0], *(text.take(rows).flatten() for text in self.texts)])
        )
        if self.spellings.shape[1] <= _SHORT_WORD:
            return [words]
        is_long = self.spellings[words, _SHORT_WORD] > 0
        return [words[~is_long], words[is_long]]


@dataclasses.dataclass(frozen=True)
class WordFeaturizer:
    """Splits texts into words, and looks up their vectors and spellings."""

    vectors: word_vectors.WordVectors
    max_chars: int
    joined: bool = False
    """Puts a pair of texts in one row, with a padding token between them."""
    splitting: Splitting = "unicode"

    @classmethod
    def load(cls, folder: Path, max_chars: int, joined: bool) -> "WordFeaturizer":
        arrays = cache.load_arrays(folder / _FILE)
        stored = cache.from_array(arrays["splitting"]) if "splitting" in arrays else None
        splitting = cast(Splitting, migrations.word_splitting(stored))
        return cls(word_vectors.from_arrays(arrays), max_chars, joined, splitting)

    def save(self, folder: Path) -> None:
        splitting = {"splitting": cache.to_array(self.splitting)}
        cache.save_arrays(folder / _FILE, self.vectors.to_arrays() | splitting)

    def encode(self, texts: Sequence[tuple[str, ...]]) -> WordTexts:
        columns = [tokenize(column, self.splitting) for column in zip(*texts, strict=True)]
        for field, column in enumerate(columns):
            if (count := column.ids.lengths.max()) > MOST_WORDS:
                start = texts[int(column.ids.lengths.argmax())][field][:40]
                raise UserError(
                    f'The text that starts "{start}" has {count:,} words, and a recurrent model '
                    f"reads at most {MOST_WORDS:,}. Split it, or use model=transformer."
                )
        numbers = {"": 0}
        encoded = []
        for column in columns:
            renumber = [numbers.setdefault(word, len(numbers)) for word in column.vocabulary]
            encoded.append(column.ids.with_values(np.array(renumber, np.int32)[column.ids.values]))
        if self.joined and len(encoded) == 2:
            first, second = encoded
            gap = Ragged.from_matrix(np.zeros((len(first), 1), np.int32))
            encoded = [Ragged.join([first, gap, second])]
        words = list(numbers)
        vectors = self.vectors.lookup(words)
        vectors[0] = 0
        forms: dict[str, int] = {}
        return WordTexts(
            texts=encoded,
            offsets=columns[-1].offsets,
            lengths=np.stack([text.lengths for text in encoded], axis=1),
            vectors=vectors,
            spellings=self._spell(words),
            forms=np.array([forms.setdefault(w.lower(), len(forms)) for w in words], np.int32),
        )

    def _spell(self, words: list[str]) -> np.ndarray:
        """The words' character codes. Latin-1 stands for itself, and the rest share a half."""
        codes = np.array(words, f"U{self.max_chars}").view(np.int32).reshape(len(words), -1)
        half = ALPHABET_SIZE // 2
        return np.where(codes < half, codes, half + codes % half).astype(np.int16)
