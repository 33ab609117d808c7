"""The disk cache: private to its user, bounded, and keyed by what each entry was computed from.

An entry is a file or a folder at `cache_dir()/KIND/HASH`. When room is needed, whole entries are
evicted, the least recently used first. Data sets are exempt, since a run cannot do without them.
"""

import contextlib
import fcntl
import functools
import hashlib
import inspect
import json
import logging
import math
import os
import re
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from debias_jax import __version__
from debias_jax.errors import UserError
from debias_jax.ragged import Ragged
from debias_jax.storage.files import atomically, digest, expanded, explaining_write_errors
from debias_jax.storage.locks import creation_lock

Arrays = dict[str, np.ndarray]

_log = logging.getLogger(__name__)

DAMAGE = zipfile.BadZipFile, ValueError, EOFError
DATA_SETS = ("downloads", "regions", "triviaqa")
"""The kinds that are never evicted, and do not count toward the bound."""
GIGABYTE = 10**9
_DEFAULT_GIGABYTES = 10
_SPARE_BYTES = 5 * GIGABYTE
"""Left free for checkpoints and other programs. A small disk keeps a tenth of its size."""
_ROWS_PER_FILE = 50_000
# DEBIAS_CACHE_DIR may hold a user's files too. Ours have hashed names, in folders with this tag.
_TAG = ".debias_jax"
_HASHED_NAME = re.compile("[0-9a-f]{24}")

_bypasses: list[None] = []
"""One for each open `bypassed`. A context variable would not reach the threads that it starts."""


class Entry(NamedTuple):
    """A file or a folder in the cache. Entries sort by when they were last used."""

    last_used: float
    size: int
    path: Path

    @property
    def is_data_set(self) -> bool:
        return self.path.relative_to(cache_dir()).parts[0] in DATA_SETS


def cache_dir() -> Path:
    """The folder of downloads, preprocessed data and compiled programs. It is safe to delete."""
    return expanded(os.environ.get("DEBIAS_CACHE_DIR") or _default_dir())


def bound() -> int:
    """The most bytes that the cache may hold, apart from data sets."""
    given = os.environ.get("DEBIAS_CACHE_GB") or _DEFAULT_GIGABYTES
    with contextlib.suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return int(float(given) * GIGABYTE)
    raise UserError(f"DEBIAS_CACHE_GB is {given}. Set it to a number of gigabytes, such as 2.5.")


@contextlib.contextmanager
def bypassed() -> Iterator[None]:
    """A block in which the cache is read but never written, in any thread."""
    _bypasses.append(None)
    try:
        yield
    finally:
        _bypasses.pop()


def is_bypassed() -> bool:
    return bool(_bypasses)


def folder(kind: str) -> Path:
    """The private folder for one kind of entry. Ask `has_room` before writing to it."""
    path = cache_dir() / kind
    if not is_bypassed():
        with contextlib.suppress(OSError):  # `has_room` reports it.
            _prepare(path)
    return path


def entry(kind: str, content: object) -> Path:
    """The path for what is computed from `content`, which is anything that JSON can hold."""
    return folder(kind) / digest(content)[:32]


def required_folder(kind: str) -> Path:
    """`folder`, for data sets, which are too large to do without the cache."""
    path = cache_dir() / kind
    try:
        _prepare(path)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise UserError(
            f"This needs room in {path} ({error.strerror}). Set DEBIAS_CACHE_DIR to a folder that "
            "you can write to."
        ) from error
    return path


def has_room(size: int) -> bool:
    """Whether `size` more bytes may be written. Old entries are evicted if that makes room."""
    if is_bypassed():
        return False
    root = cache_dir()
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        _warn_of_unwritable(root, error.strerror)
        return False
    disk = shutil.disk_usage(root)
    evictable = sorted(e for e in entries() if not e.is_data_set)
    held = sum(e.size for e in evictable)
    room = min(bound() - held, disk.free - min(_SPARE_BYTES, disk.total // 10))
    if room < size <= room + sum(e.size for e in evictable if not _is_in_use(e.path)):
        for oldest in evictable:
            if room < size and evict(oldest.path):
                room += oldest.size
    return size <= room


def mark_used(path: Path) -> None:
    """Puts an entry last in line for eviction."""
    if not is_bypassed():
        with contextlib.suppress(OSError):
            os.utime(path)


@contextlib.contextmanager
def in_use(path: Path) -> Iterator[None]:
    """A block in which no process evicts this entry, if it exists.

    A file that is open or memory-mapped needs none, since it outlives its eviction.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.enter_context(_locked(path, fcntl.LOCK_SH))
        mark_used(path)
        yield


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`atomically`, for a file in the cache, which only its owner may read."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with atomically(path) as partial:
        partial.touch(0o600)
        with in_use(partial):
            yield partial


def entries() -> list[Entry]:
    """Every entry with a hashed name. Downloads keep their published names."""
    found = []
    for path in (path for kind in _kinds() for path in kind.glob("*")):
        if _HASHED_NAME.search(path.name):
            with contextlib.suppress(OSError):  # Another process has just evicted it.
                found.append(measure(path))
    return found


def measure(path: Path) -> Entry:
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode):  # JAX reads its programs without marking them.
        return Entry(max(status.st_mtime, status.st_atime), status.st_size, path)
    parts = [measure(part) for part in path.iterdir()]
    last_used = max([status.st_mtime, *(part.last_used for part in parts)])
    return Entry(last_used, sum(part.size for part in parts), path)


def evict(path: Path) -> bool:
    """Deletes an entry that no process is using, and returns whether it is gone."""
    if not _is_in_use(path):
        with contextlib.suppress(OSError):
            if path.is_dir() and not path.is_symlink():
                # Renamed first, so that nobody finds half of it.
                shutil.rmtree(path.rename(path.with_suffix(f".evicted{os.getpid()}")))
            else:
                path.unlink()
    return not os.path.lexists(path)


def cached(kind: str, content: object, compute: Callable[[], Arrays]) -> Arrays:
    """The result of `compute()`, which may depend on `content` and its own file's code alone."""
    path = _arrays_file(kind, content, compute)
    try:
        with in_use(path):
            return load_arrays(path)
    except DAMAGE:
        _log.warning("%s is damaged, so it is computed again.", path)
    except OSError:
        pass
    arrays = compute()
    _keep(path, arrays)
    return arrays


def holds(kind: str, content: object, compute: Callable[..., Arrays]) -> bool:
    """Whether `cached` would find a result."""
    return _arrays_file(kind, content, compute).exists()


@contextlib.contextmanager
def data_set(kind: str, content: object, build: Callable[[Path], None]) -> Iterator[Path]:
    """Yields the folder that `build` has filled once. `build` may find unfinished work there."""
    path = entry(kind, content)
    finished = path / "finished"
    if not os.path.exists(finished):  # noqa: PTH110  # A folder that is closed to us is no error.
        if is_bypassed():
            with tempfile.TemporaryDirectory() as temporary:
                with explaining_write_errors(Path(temporary)):
                    build(Path(temporary))
                yield Path(temporary)
            return
        required_folder(kind)
        path.mkdir(0o700, exist_ok=True)
    with in_use(path):
        if not finished.exists():
            with explaining_write_errors(path), creation_lock(finished) as is_missing:
                if is_missing:
                    build(path)
                    finished.touch(0o600)
        yield path


def cached_rows(
    kind: str, content: object, texts: Sequence[str], compute: Callable[[list[str]], Ragged]
) -> Ragged:
    """A row for each text. Only texts that no earlier call has seen go to `compute`."""
    parts = entry(kind, _key(content, compute))
    keys = {text: digest(text)[:24] for text in texts}
    wanted = set(keys.values())
    rows: dict[str, np.ndarray] = {}

    def take(arrays: Arrays) -> None:
        part = Ragged.from_lengths(arrays["values"], arrays["lengths"])
        rows.update(
            (k, part[at].copy()) for at, k in enumerate(arrays["keys"].tolist()) if k in wanted
        )

    for path in sorted(parts.glob("*.npz")):
        with contextlib.suppress(*DAMAGE, OSError):
            take(load_arrays(path))
    mark_used(parts)
    missing = [text for text, key in keys.items() if key not in rows]
    for start in range(0, len(missing), _ROWS_PER_FILE):
        chunk = missing[start : start + _ROWS_PER_FILE]
        part = compute(chunk)
        arrays = {"keys": np.array([keys[text] for text in chunk])}
        arrays |= {"values": part.flatten(), "lengths": part.lengths}
        _keep(parts / f"{digest(chunk)[:32]}.npz", arrays)
        take(arrays)
    found = [rows[keys[text]] for text in texts]
    return Ragged.from_lengths(np.concatenate(found), list(map(len, found)))


def code_digest(*files: Path) -> str:
    """Stands for code in the content of a cache entry."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def library_files() -> list[Path]:
    return sorted(Path(__file__).parents[1].rglob("*.py"))


def _arrays_file(kind: str, content: object, compute: Callable[..., Arrays]) -> Path:
    return entry(kind, _key(content, compute)).with_suffix(".npz")


def _key(content: object, compute: Callable[..., object]) -> str:
    file = Path(inspect.getfile(getattr(compute, "func", compute)))
    return digest([__version__, code_digest(file), content])


def fingerprint(arrays: Arrays) -> dict[str, str]:
    """Stands for arrays in the content of a cache entry."""
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}


def save_arrays(path: Path, arrays: Arrays) -> None:
    with atomically(path) as partial, partial.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Arrays:
    with path.open("rb") as stream:
        return dict(np.load(stream))


def to_array(value: object) -> np.ndarray:
    """Holds strings in an array, as JSON: NumPy's own string types are padded or pickled."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_array(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def _keep(path: Path, arrays: Arrays) -> None:
    if has_room(sum(array.nbytes for array in arrays.values())):
        try:
            with writing(path) as partial, partial.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
        except (UserError, OSError) as error:
            _warn_of_unwritable(cache_dir(), getattr(error.__cause__ or error, "strerror", ""))


@functools.cache
def _warn_of_unwritable(root: Path, cause: str) -> None:
    _log.warning(
        "The cache in %s cannot be written (%s), so the next run will repeat this one's work. Set "
        "DEBIAS_CACHE_DIR to another folder.",
        root,
        cause,
    )


def _default_dir() -> Path:
    return platformdirs.user_cache_path("debias_jax")


def _kinds() -> list[Path]:
    if cache_dir() == _default_dir():
        return list(cache_dir().glob("*/"))
    return [tag.parent for tag in cache_dir().glob(f"*/{_TAG}")]


def _prepare(kind: Path) -> None:
    """Makes a kind's folder, and closes it to others. So too the root, unless it is shared."""
    root = kind.parent
    root.mkdir(0o700, parents=True, exist_ok=True)
    kind.mkdir(0o700, exist_ok=True)
    if not (kind / _TAG).exists():
        (kind / _TAG).touch(0o600)
    if kind.stat().st_mode & 0o077:
        for path in (*kind.rglob("*"), kind):
            _close_to_others(path)
    mode = root.stat().st_mode
    if mode & 0o077 and not mode & stat.S_ISVTX and all(map(_looks_cached, root.iterdir())):
        _close_to_others(root)


def _looks_cached(path: Path) -> bool:
    return path.is_dir() and (
        path.name in DATA_SETS
        or all(part.name == _TAG or _HASHED_NAME.search(part.name) for part in path.iterdir())
    )


def _close_to_others(path: Path) -> None:
    if not path.is_symlink():
        with contextlib.suppress(OSError):  # It is another user's, or has just been evicted.
            path.chmod(path.stat().st_mode & 0o700)


@contextlib.contextmanager
def _locked(path: Path, operation: int) -> Iterator[None]:
    """A lock on the file or folder itself, which `filelock` can neither share nor take."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


def _is_in_use(path: Path) -> bool:
    try:
        with _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)
