"""A disk cache of arrays, keyed by the content that they were computed from."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from debias_jax import __version__
from debias_jax.data.files import atomically, digest

Arrays = dict[str, np.ndarray]

_log = logging.getLogger(__name__)


def cache_dir() -> Path:
    """Where downloads, preprocessed data and compiled programs go. It is safe to delete."""
    return Path(os.environ.get("DEBIAS_CACHE_DIR") or platformdirs.user_cache_dir("debias_jax"))


def cached(kind: str, content: object, compute: Callable[[], Arrays]) -> Arrays:
    """The result of `compute()`, which may depend on `content` and the library's version alone."""
    path = cache_dir() / kind / f"{digest([__version__, content])[:32]}.npz"
    if path.exists():
        try:
            return load_arrays(path)
        except (zipfile.BadZipFile, ValueError, EOFError):
            _log.warning("%s is damaged, so it is computed again.", path)
    arrays = compute()
    save_arrays(path, arrays)
    return arrays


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
