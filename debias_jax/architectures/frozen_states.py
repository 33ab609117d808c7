"""What an encoder's frozen layers make of each row. It is computed once, and cached."""

import dataclasses
import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from debias_jax.architectures.token_features import TokenTexts
from debias_jax.errors import UserError
from debias_jax.models.transformer import StateInputs, TokenInputs
from debias_jax.parts.encoded import Shape
from debias_jax.progress import progress_bar
from debias_jax.storage import cache
from debias_jax.storage.files import atomically, digest

_log = logging.getLogger(__name__)

_TOKENS_PER_BATCH = 1_536
_TOKENS_PER_FILE = 100_000
_WIDTHS = np.array([size << doublings for doublings in range(12) for size in (16, 24)])
"""The padded lengths. They do not depend on the data, so all data shares their compilations."""


@dataclasses.dataclass(frozen=True)
class StateTexts:
    rows: list[np.ndarray]
    """Each is `[tokens, width]`, and mapped from a file."""
    lengths: np.ndarray

    def extent(self, rows: np.ndarray) -> Shape:
        return (int(self.lengths[rows].max()),)

    def collate(self, rows: np.ndarray, shape: Shape) -> StateInputs:
        states = np.zeros((len(rows), *shape, self.rows[0].shape[1]), np.float32)
        for place, row in enumerate(rows):
            states[place, : len(self.rows[row])] = self.rows[row]
        return StateInputs(states, np.arange(shape[0]) < self.lengths[rows])


@dataclasses.dataclass(frozen=True)
class StateCache:
    """The states of one set of frozen weights, row by row, so that any runs may share them."""

    folder: Path
    compute: Callable[[TokenInputs], np.ndarray]
    width: int
    positions: int

    def __call__(self, texts: TokenTexts) -> StateTexts:
        keys = [
            hashlib.sha256(texts.ids[row].tobytes() + texts.segments[row].tobytes()).hexdigest()[
                :24
            ]
            for row in range(len(texts.lengths))
        ]
        found = self._read(set(keys))
        if missing := {key: row for row, key in enumerate(keys) if key not in found}:
            self._write(texts, np.array(list(missing.values())), keys)
            found = self._read(set(keys))
        return StateTexts([found[key] for key in keys], texts.lengths)

    def _read(self, wanted: set[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for path in self.folder.glob("*.npz"):
            try:
                index = cache.load_arrays(path)
                if not wanted.isdisjoint(keys := index["keys"].tolist()):
                    states = np.asarray(np.load(path.with_suffix(".npy"), mmap_mode="r"))
                    found |= zip(keys, np.split(states, index["ends"][:-1]), strict=True)
            except (*cache.DAMAGE, FileNotFoundError):
                _log.warning("%s is damaged, so it is computed again.", path)
                path.unlink(missing_ok=True)
        return found

    def _write(self, texts: TokenTexts, rows: np.ndarray, keys: list[str]) -> None:
        lengths = texts.ids.lengths
        total, done = int(lengths[rows].sum()), 0
        self._check_room(4 * self.width * total)
        pending: dict[str, np.ndarray] = {}
        with progress_bar("Reading with the frozen layers", total, "tokens") as show:
            for batch, shape in self._batches(rows, lengths):
                states = self.compute(texts.collate(np.resize(batch, shape[0]), shape[1:]))
                pending |= {keys[r]: s[: lengths[r]] for r, s in zip(batch, states, strict=False)}
                before, done = done, done + int(lengths[batch].sum())
                if done == total or done // _TOKENS_PER_FILE > before // _TOKENS_PER_FILE:
                    self._save(pending)
                    pending.clear()
                show(done, "")

    def _batches(self, rows: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, Shape]]:
        widths = np.minimum(_WIDTHS[_WIDTHS.searchsorted(lengths[rows])], self.positions)
        for width in np.unique(widths).tolist():
            own, size = rows[widths == width], max(_TOKENS_PER_BATCH // width, 1)
            yield from ((own[at : at + size], (size, width)) for at in range(0, len(own), size))

    def _save(self, rows: dict[str, np.ndarray]) -> None:
        path = self.folder / f"{digest(list(rows))[:32]}.npz"
        with atomically(path.with_suffix(".npy")) as partial, partial.open("wb") as stream:
            np.save(stream, np.concatenate(list(rows.values())))
        ends = np.cumsum([len(states) for states in rows.values()])
        cache.save_arrays(path, {"keys": np.array(list(rows)), "ends": ends})

    def _check_room(self, size: int) -> None:
        cache.require_writable(self.folder)
        if size > shutil.disk_usage(self.folder).free:
            raise UserError(
                f"The frozen layers' states need {size / 1e9:,.1f} GB in {self.folder}, which has "
                "less. Set DEBIAS_CACHE_DIR to a larger disk, or lower train.max_examples."
            )
