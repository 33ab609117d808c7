"""Compiled programs: made in the background before their first call, and kept between processes.

Only host 0 writes JAX's cache of programs. GPU hosts tune their kernels together as they compile,
so one that finds a program would leave the others waiting for ever. Several hosts therefore share a
cache, or have none.
"""

import concurrent.futures
import contextlib
import functools
import math
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from debias_jax.progress import progress_bar
from debias_jax.storage.files import folder_at, is_remote
from debias_jax.training import hosts, process

FOR_ONE_CALL = {"xla_backend_optimization_level": 0}
"""Options for a program that takes longer to optimise than to run."""
_MOST_THREADS = 4
_CORES_PER_THREAD = 2
_VARIABLE = "JAX_COMPILATION_CACHE_DIR"

_is_fixed = False
_unfinished: set[concurrent.futures.Future[Any]] = set()


class Programs:
    """A function's programs, compiled ahead. Its later calls find them in JAX's caches."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._started: dict[Hashable, concurrent.futures.Future[Any]] = {}

    def start(self, *arguments: Any) -> None:
        """Traces the function for arguments of these shapes, if it has not, and starts XLA."""
        # Hosts may tune their kernels together, so they compile in step, at the first call.
        if hosts.count() > 1:
            return
        key = tuple(leaf.shape for leaf in jax.tree.leaves(arguments))
        if key not in self._started:
            self._started[key] = future = _threads().submit(self.function.lower(*arguments).compile)
            _unfinished.add(future)
            future.add_done_callback(_tidy_after_the_last)

    def wait(self) -> None:
        pending = [future for future in self._started.values() if not future.done()]
        try:
            with progress_bar("Compiling", len(pending), "shapes") as show:
                for done, future in enumerate(concurrent.futures.as_completed(pending), 1):
                    future.result()
                    show(done, "")
        except BaseException:  # Or Ctrl-C would wait for them all.
            for key in [key for key, future in self._started.items() if future.cancel()]:
                del self._started[key]
            raise


def _tidy_after_the_last(future: concurrent.futures.Future[Any]) -> None:
    _unfinished.discard(future)
    if not _unfinished:
        process.fill_small_holes()


@functools.cache
def _threads() -> concurrent.futures.ThreadPoolExecutor:
    """The compiling threads, which are few.

    Each holds several hundred megabytes, and XLA spreads each program over several cores. On two
    cores, programs that compile side by side take longer than they do in turn.
    """
    count = min(math.ceil(len(process.cores()) / _CORES_PER_THREAD), _MOST_THREADS)
    return concurrent.futures.ThreadPoolExecutor(count, "compiling")


def use_default_cache(folder: Path | None) -> None:
    """Uses the user's cache, on a single host. Within `use_cache_dir`, it changes no folder."""
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if _is_fixed:
        return
    if hosts.count() > 1:
        _switch(jax_compilation_cache_dir=None)
    elif folder and _VARIABLE not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(folder))


def use_run_cache(workdir: Path, platform: str) -> contextlib.AbstractContextManager[None]:
    """A block that keeps the programs where all hosts, and the next machine, find them."""
    # A CPU's programs may not suit the next machine. And among several CPU hosts, in JAX 0.12, a
    # loaded step deadlocks with freshly compiled ones.
    if platform == "cpu":
        return contextlib.nullcontext()
    given = os.environ.get(_VARIABLE, "")
    if is_remote(given):
        return use_cache_dir(folder_at(given))
    if hosts.count() > 1 or (is_remote(workdir) and not given):
        return use_cache_dir(workdir / "compiled")
    return contextlib.nullcontext()


@contextlib.contextmanager
def use_cache_dir(folder: Path | None) -> Iterator[None]:
    """A block that uses this cache, or none. The outermost holds, so a sweep's runs share one."""
    global _is_fixed
    if _is_fixed:
        yield
        return
    before = _switch(
        jax_compilation_cache_dir=folder and str(folder),
        # XLA's own caches cannot be in a bucket, and their path would be part of every key.
        jax_persistent_cache_enable_xla_caches="none",
    )
    _is_fixed = True
    try:
        yield
    finally:
        _is_fixed = False
        _switch(**before)


def _switch(**options: object) -> dict[str, object]:
    """Sets options of JAX's cache, and returns their earlier values."""
    before = {name: getattr(jax.config, name) for name in options}
    for name, value in options.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
    return before
