"""Each side runs in a process of its own, so that they share no threads and no memory."""

import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import products
from benchmarks.steps.workloads import Workload
from debias_jax.training.process import reuse_freed_memory

_side: Any = None


class Worker:
    """Builds `make(*args, **kwargs)` in a new process, and calls its methods there."""

    def __init__(self, make: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pool.submit(_build, make, args, kwargs).result()

    def call(self, method: str, *args: Any) -> Any:
        return self._pool.submit(_call, method, args).result()

    def peak_memory(self) -> float:
        """The process's peak resident memory so far, in GB."""
        return self._pool.submit(_peak_memory).result()

    def close(self) -> None:
        self._pool.shutdown()


def _build(make: Callable[..., object], args: tuple, kwargs: dict) -> None:
    global _side
    reuse_freed_memory()  # For the peer too: its users would reach for tcmalloc.
    _side = make(*args, **kwargs)


def _call(method: str, args: tuple) -> Any:
    return getattr(_side, method)(*args)


def _peak_memory() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def ours(*args: Any, **kwargs: Any) -> object:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer shares a GPU.
    from benchmarks.steps.ours import Ours

    return Ours(*args, **kwargs)


class Peer:
    """The PyTorch peer on the batches that `Ours.export` saved."""

    def __init__(self, workload: Workload, path: Path, *, compiled: bool, bfloat16: bool) -> None:
        from benchmarks.peers import loop
        from benchmarks.steps import peer

        loop.tune()
        groups: dict[str, dict[str, np.ndarray]] = {}
        for key, array in np.load(path).items():
            group, name = key.split("/")
            if name != "token_type_ids" or "distilbert" not in workload.model:
                groups.setdefault(group, {})[name] = array
        model = peer.build_model(workload.model, groups.pop("tables", {}), workload.data == "squad")
        self._batches = list(groups.values())
        self._run = peer.runner(model, train=workload.train, compiled=compiled, bfloat16=bfloat16)

    def round(self) -> dict[str, float]:
        return {"seconds": _timed(lambda: self._run(self._batches))}

    def padded_step(self, widths: list[int]) -> float:
        """The seconds of one step of the usual recipe, where every batch costs the same."""
        batch = dict(self._batches[len(self._batches) // 2])
        for place, name in enumerate(name for name in batch if name != "labels"):
            width = widths[min(place, len(widths) - 1)]
            batch[name] = np.pad(batch[name], ((0, 0), (0, width - batch[name].shape[1])))
        return _timed(lambda: self._run([batch]))

    def device(self) -> str:
        from benchmarks.peers.loop import DEVICE

        return DEVICE.type

    def matrix_product_rate(self, bfloat16: bool) -> float:
        from benchmarks.peers.loop import DEVICE

        product = products.in_torch("bfloat16" if bfloat16 else "float32")
        return products.peak_rate(product, accelerated=DEVICE.type != "cpu")


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
