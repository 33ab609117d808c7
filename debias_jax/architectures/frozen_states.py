"""What an encoder's frozen layers make of each row: cached while there is room, or else computed.

A file of the cache has an index, as a NumPy array, and then the rows' float32 states end to end.
"""

import contextlib
import dataclasses
import hashlib
import logging
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from debias_jax.architectures.token_features import TokenTexts
from debias_jax.errors import UserError
from debias_jax.models.family import EncoderConfig
from debias_jax.models.transformer import StateInputs
from debias_jax.parts.encoded import Encoded, Shape
from debias_jax.parts.method import Params
from debias_jax.storage import cache
from debias_jax.storage.files import digest
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import Batch
from debias_jax.training.shapes import StandardShapes

_log = logging.getLogger(__name__)

_TOKENS_PER_BATCH = 1_536
_FILES_IN_A_FULL_CACHE = 16
_MOST_FILES_READ = 32
"""Each stays open. The rows of any further files are computed again, into one."""
_INDEX = np.dtype([("key", "S24"), ("length", np.int64)])


class FrozenLayers:
    """An encoder's lower layers with their weights, and the states that they have given.

    A row's states depend on that row alone, to the last bit. So any runs may share them, and a run
    learns the same whichever of them it finds in the cache.
    """

    def __init__(self, module: nn.Module, params: Params, config: EncoderConfig) -> None:
        def predict(params: Params, batch: Batch) -> dict[str, jax.Array]:
            return {"states": module.apply({"params": params}, batch.inputs).states}  # type: ignore[union-attr]

        shapes = StandardShapes(config.positions, _TOKENS_PER_BATCH)
        self._predictor = Predictor(predict, Devices(1, local=True), standard=shapes)
        self._params = params
        self.width = config.width
        content = cache.fingerprint(flatten_dict(params, sep="/")), dataclasses.asdict(config)
        self._prefix = digest([sorted(part.items()) for part in content])[:24]
        self._cached: dict[bytes, np.ndarray] = {}
        self._in_use = contextlib.ExitStack()
        weakref.finalize(self, self._in_use.close)

    def __call__(self, texts: TokenTexts) -> "StateTexts":
        """The texts' states. Those that the cache lacks are added to it, as far as it has room."""
        keys = [_key(texts, row) for row in range(len(texts.lengths))]
        self._read_files(set(keys))
        if missing := {key: row for row, key in enumerate(keys) if key not in self._cached}:
            self._add_files(texts, np.array(list(missing.values())))
        return StateTexts(texts, [self._cached.get(key) for key in keys], self)

    def compute(
        self, texts: TokenTexts, rows: np.ndarray, title: str | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yields an index into `rows` and that row's `[tokens, width]` states, in any order."""
        chosen = TokenTexts(texts.ids.take(rows), texts.segments.take(rows))
        for indices, outputs in self._predictor.stream(self._params, Encoded(chosen), title):
            for index, states in zip(indices, outputs["states"], strict=True):
                yield index, states[: chosen.ids.lengths[index]]

    def _read_files(self, wanted: set[bytes]) -> None:
        paths = cache.folder("states").glob(f"{self._prefix}-*.states")
        read = 0
        for path in sorted(paths):
            if read < _MOST_FILES_READ and (wanted := wanted - self._cached.keys()):
                read += self._read(path, wanted)

    def _read(self, path: Path, wanted: set[bytes]) -> bool:
        """Maps a file into memory if it has any of the wanted rows, and returns whether it did."""
        try:
            with path.open("rb") as stream:
                index = np.load(stream)
                if wanted.isdisjoint(keys := index["key"].tolist()):
                    return False
                ends = index["length"].cumsum()
                states = np.memmap(stream, np.float32, "r", stream.tell(), (ends[-1], self.width))
        except cache.DAMAGE:
            _log.warning("%s is damaged, so it is computed again.", path)
            cache.evict(path)
            return False
        except OSError:  # Another process has just evicted it.
            return False
        self._in_use.enter_context(cache.in_use(path))
        self._cached |= zip(keys, np.split(np.asarray(states), ends[:-1]), strict=True)
        return True

    def _add_files(self, texts: TokenTexts, rows: np.ndarray) -> None:
        ends = np.cumsum(texts.ids.lengths[rows]) * self.width * 4
        _log.info(
            "The frozen layers' states of %s rows take %s MB in %s",
            f"{len(rows):,}",
            f"{ends[-1] / 1e6:,.1f}",
            cache.folder("states"),
        )
        file_numbers = ends // max(cache.bound() // _FILES_IN_A_FULL_CACHE, 1)
        for part in np.split(rows, np.flatnonzero(np.diff(file_numbers)) + 1):
            if not self._add_file(texts, part):
                _log.info(
                    "The cache has no room for all of them, so the rest are computed for each "
                    "batch. That is slower. DEBIAS_CACHE_GB and DEBIAS_CACHE_DIR give it more."
                )
                return

    def _add_file(self, texts: TokenTexts, rows: np.ndarray) -> bool:
        """Caches these rows' states, and returns whether it could."""
        lengths = texts.ids.lengths[rows]
        keys = [_key(texts, row) for row in rows]
        index = np.array(list(zip(keys, lengths, strict=True)), _INDEX)
        sizes = lengths * self.width * 4
        if not cache.has_room(int(sizes.sum()) + index.nbytes):
            return False
        name = hashlib.sha256(index.tobytes()).hexdigest()[:24]
        path = cache.folder("states") / f"{self._prefix}-{name}.states"
        try:
            with cache.writing(path) as partial, partial.open("wb") as stream:
                np.save(stream, index)
                starts = stream.tell() + sizes.cumsum() - sizes
                for at, states in self.compute(texts, rows, "Reading with the frozen layers"):
                    stream.seek(starts[at])
                    stream.write(states.tobytes())
        except (UserError, OSError):  # Something else has filled the disk.
            return False
        return self._read(path, set(keys))


@dataclasses.dataclass(frozen=True)
class StateTexts:
    """Texts as the layers above the frozen ones read them."""

    tokens: TokenTexts
    cached: Sequence[np.ndarray | None]
    """Each row's `[tokens, width]` states, mapped from a file, or `None` if they are not cached."""
    layers: FrozenLayers

    @property
    def lengths(self) -> np.ndarray:
        return self.tokens.lengths

    def extent(self, rows: np.ndarray) -> Shape:
        return self.tokens.extent(rows)

    def collate(self, rows: np.ndarray, shape: Shape) -> StateInputs:
        found = {row: self.cached[row] for row in rows.tolist()}
        if missing := [row for row, states in found.items() if states is None]:
            computed = self.layers.compute(self.tokens, np.array(missing))
            found |= {missing[index]: states for index, states in computed}
        padded = np.zeros((len(rows), *shape, self.layers.width), np.float32)
        for index, row in enumerate(rows.tolist()):
            padded[index, : self.tokens.ids.lengths[row]] = found[row]
        return StateInputs(padded, *self.tokens.collate(rows, shape)[1:])


def _key(texts: TokenTexts, row: int) -> bytes:
    content = texts.ids[row].tobytes() + texts.segments[row].tobytes()
    return hashlib.sha256(content).hexdigest()[:24].encode()
