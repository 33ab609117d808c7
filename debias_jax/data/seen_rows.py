"""The rows that a model was trained on or chosen by, kept as hashes and never as text."""

import dataclasses
import hashlib
import itertools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.data.examples import Split
from debias_jax.storage.files import atomically
from debias_jax.text import list_some, normalize_name

_log = logging.getLogger(__name__)

LEFT_OUT = "row(s) left out, since they were trained on or chosen by"
"""The remark under which a split lists them."""
SHARED = "row(s) that the training data has too"
_FILE = "seen_rows.npy"


@dataclasses.dataclass(frozen=True)
class SeenRows:
    """A set of rows. Two rows are the same if their texts are, whatever their case and spaces."""

    hashes: np.ndarray

    @classmethod
    def of(cls, examples: Iterable[Any]) -> "SeenRows":
        return cls(np.unique(_hashes(examples)))

    @classmethod
    def load(cls, folder: Path) -> "SeenRows | None":
        if not (folder / _FILE).exists():
            return None
        with (folder / _FILE).open("rb") as stream:
            return cls(np.load(stream))

    def save(self, folder: Path) -> None:
        with atomically(folder / _FILE) as partial, partial.open("wb") as stream:
            np.save(stream, self.hashes)

    def __or__(self, other: "SeenRows") -> "SeenRows":
        return SeenRows(np.union1d(self.hashes, other.hashes))

    def contains(self, examples: Sequence[Any]) -> np.ndarray:
        return np.isin(_hashes(examples), self.hashes)

    def without(self, split: Split) -> Split:
        """The split's other rows, which may be none. Those left out are counted in its remarks."""
        pairs = list(zip(split.examples, self.contains(split.examples), strict=True))
        if not (ids := [example.id for example, is_seen in pairs if is_seen]):
            return split
        _log.warning("%s: %s %s (%s)", split.source, f"{len(ids):,}", LEFT_OUT, list_some(ids))
        return dataclasses.replace(
            split,
            examples=[example for example, is_seen in pairs if not is_seen],
            remarks=split.remarks | {LEFT_OUT: split.remarks.get(LEFT_OUT, []) + ids},
        )

    def counted_in(self, split: Split) -> Split:
        """The whole split, with these rows counted in its remarks."""
        found = itertools.compress(split.examples, self.contains(split.examples))
        if not (ids := [example.id for example in found]):
            return split
        _log.warning("%s: %s %s (%s)", split.source, f"{len(ids):,}", SHARED, list_some(ids))
        return dataclasses.replace(split, remarks=split.remarks | {SHARED: ids})


def _hashes(examples: Iterable[Any]) -> np.ndarray:
    return np.frombuffer(b"".join(map(_hash, examples)), "<u8")


def _hash(example: Any) -> bytes:
    # The context tells apart one question on two images.
    texts = dict.fromkeys(map(normalize_name, [*example.texts, example.context]))
    return hashlib.blake2b("\n".join(texts).encode(errors="replace"), digest_size=8).digest()
