"""Frozen word vectors, from a fastText or GloVe text file or from an encoder's embedding table."""

import dataclasses
import logging
import re
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from debias_jax.data import sources
from debias_jax.errors import UserError
from debias_jax.progress import progress_bar
from debias_jax.ragged import Ragged
from debias_jax.storage import cache, hub
from debias_jax.storage.files import DataFile

_log = logging.getLogger(__name__)

COMMON_WORDS = 100_000
"""How many of a file's first words are kept for later inputs, besides the words of the data."""


class WordVectors(Protocol):
    def lookup(self, words: Sequence[str]) -> np.ndarray:
        """`[words, width]`, with zeros for a word that has no vector."""

    def to_arrays(self) -> cache.Arrays: ...


@dataclasses.dataclass(frozen=True)
class ListedVectors:
    """One vector per listed word. A word that is not listed falls back on its lower case."""

    words: list[str]
    table: np.ndarray

    def lookup(self, words: Sequence[str]) -> np.ndarray:
        index = {word: row for row, word in enumerate(self.words)}
        rows = np.array([index.get(word, index.get(word.lower(), -1)) for word in words], int)
        return np.where(rows[:, None] >= 0, self.table[rows], np.float32(0))

    def to_arrays(self) -> cache.Arrays:
        return {"words": cache.to_array(self.words), "table": self.table}


@dataclasses.dataclass(frozen=True)
class TokenVectors:
    """A word's vector is the mean of its word pieces' rows in an encoder's embedding table."""

    tokenizer: Tokenizer
    table: np.ndarray

    def lookup(self, words: Sequence[str]) -> np.ndarray:
        from scipy import sparse

        encodings = self.tokenizer.encode_batch_fast(list(words), add_special_tokens=False)
        pieces = Ragged.from_rows([encoding.ids for encoding in encodings])
        rows = np.repeat(np.arange(len(words)), pieces.lengths)
        shares = (1 / pieces.lengths[rows]).astype(np.float32)
        means = sparse.csr_array((shares, (rows, pieces.values)), (len(words), len(self.table)))
        return means @ self.table

    def to_arrays(self) -> cache.Arrays:
        return {"tokenizer": cache.to_array(self.tokenizer.to_str()), "table": self.table}


@dataclasses.dataclass(frozen=True)
class GeneratedVectors:
    """A fixed random vector for each word. It carries no meaning, and needs no download."""

    width: int

    def lookup(self, words: Sequence[str]) -> np.ndarray:
        seeds = [zlib.crc32(word.lower().encode()) for word in words]
        vectors = [np.random.default_rng(seed).normal(size=self.width) for seed in seeds]
        return np.array(vectors, np.float32).reshape(len(words), self.width)

    def to_arrays(self) -> cache.Arrays:
        return {"width": np.array(self.width)}


def from_arrays(arrays: cache.Arrays) -> WordVectors:
    """The inverse of `to_arrays`."""
    if "words" in arrays:
        return ListedVectors(cache.from_array(arrays["words"]), arrays["table"])
    if "tokenizer" in arrays:
        tokenizer = Tokenizer.from_str(cache.from_array(arrays["tokenizer"]))
        return TokenVectors(tokenizer, arrays["table"])
    return GeneratedVectors(int(arrays["width"]))


def load(
    source: str, data_dir: Path | None, vocabulary: Callable[[], Collection[str]]
) -> WordVectors:
    """Loads a source's vectors. `vocabulary()` gives the words to keep from a large file."""
    if generated := re.fullmatch(r"generated:vectors:([1-9]\d*)", source):
        return GeneratedVectors(int(generated[1]))
    if source.startswith("hub:"):
        return _from_encoder(hub.find(source.removeprefix("hub:"), data_dir))
    file = sources.locate(source, data_dir, like="glove:6b")
    wanted = {form for word in vocabulary() for form in (word, word.lower())}
    return from_arrays(
        cache.cached(
            "vectors",
            [file.stamp(), sorted(wanted)],
            lambda: read_vectors(file, wanted).to_arrays(),
        )
    )


def _from_encoder(files: hub.ModelFiles) -> TokenVectors:
    weights = files.weights()
    table = next((weights[key] for key in weights if key.endswith("word_embeddings.weight")), None)
    if table is None:
        raise UserError(f"{files.name} has no word_embeddings.weight. Use a BERT-like encoder.")
    # Encoders normalise their embeddings before use, so the raw table is tiny and off-centre.
    table = table - table.mean(axis=0)
    return TokenVectors(files.tokenizer().tokenizer, table / table.std())


def read_vectors(file: DataFile, wanted: Collection[str]) -> ListedVectors:
    """Streams lines of `word v1 v2 ...`, and keeps the common words and the wanted ones."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    with file.open_text() as lines, progress_bar("Reading vectors", None, "lines") as update:
        for number, line in enumerate(lines, 1):
            if number % 50_000 == 0:
                update(number, "")
            if not line.strip() or (number > COMMON_WORDS and line.split(" ", 1)[0] not in wanted):
                continue
            fields = line.rstrip(" \r\n").split(" ")
            if number == 1 and len(fields) == 2 and all(map(str.isdigit, fields)):
                width = int(fields[1])  # fastText's header: the count of words and their width.
                continue
            width = width or len(fields) - 1
            # A few GloVe words hold spaces, so the numbers are counted from the right.
            word, vector = " ".join(fields[:-width]), _parse_vector(fields, width)
            if vector is None:
                raise UserError(
                    f"{file}, line {number}: expected a word and {width or 'its'} numbers, "
                    "between spaces. Use a whole fastText .vec or GloVe .txt file."
                )
            vectors.setdefault(word, vector)
    if not vectors:
        raise UserError(f"{file}: there are no vectors in it. Use a fastText or GloVe text file.")
    _log.info("%s: kept %s vectors of width %d", file, f"{len(vectors):,}", width)
    return ListedVectors(list(vectors), np.stack(list(vectors.values())))


def _parse_vector(fields: list[str], width: int) -> np.ndarray | None:
    if not 0 < width < len(fields):
        return None
    try:
        vector = np.array(fields[-width:], np.float32)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None
