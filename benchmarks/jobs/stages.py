"""Runs `debias-jax`, and samples the main thread's stack to say where the time goes.

    python -m benchmarks.jobs.stages fit --train=...

Each process writes its samples in the folder that BENCH_SAMPLES names. A stage is what the main
thread does or waits for, so work that other threads finish meanwhile costs nothing.
"""

import collections
import functools
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from pathlib import Path

from debias_jax.training.process import reuse_freed_memory

VARIABLE = "BENCH_SAMPLES"
STAGES = ("imports", "reading", "tracing", "compiling", "steps", "scoring", "saving", "report")

_SECONDS_BETWEEN_SAMPLES = 0.05


def _ours(places: str) -> list[str]:
    return [f"debias_jax/{place}" for place in places.split()]


_PLACES = {
    "imports": ["<frozen importlib"],
    "compiling": ["jax/_src/compiler.py"],
    "tracing": ["jax/_src/interpreters/partial_eval.py", "jax/_src/interpreters/mlir.py", "/flax/"],
    "report": _ours("reports/ auditing/ fitting/linear.py sweeps/compare.py"),
    "saving": ["/orbax/", *_ours("training/checkpoints.py tables/writing.py")],
    "scoring": _ours("metrics/ training/inference.py runs/evaluation.py"),
    "reading": _ours("data/ storage/ tables/ shortcuts/ tasks/ architectures/ models/"),
    "steps": _ours("training/"),
}
"""A stack belongs to the first stage that has any of its files."""
_WAITS = {
    "debias_jax/training/compiling.py": "compiling",
    "debias_jax/sweeps/workers.py": "workers",
}
"""A stack that blocks in one of these files is waiting for other threads or processes."""
_BLOCKING = ("/threading.py", "/queue.py", "/selectors.py", "/concurrent/", "/multiprocessing/")


def classify(files: Iterable[str]) -> str:
    """The stage of a stack, given its frames' files from the innermost out."""
    files = list(files)
    caller = next((file for file in files if not _is_in(file, _BLOCKING)), "")
    for place, stage in _WAITS.items():
        if place in caller and caller != files[0]:
            return stage
    found = set().union(*map(_stages_of, files))
    return next((stage for stage in _PLACES if stage in found), "other")


@functools.cache
def _stages_of(file: str) -> set[str]:
    return {stage for stage, places in _PLACES.items() if _is_in(file, places)}


def _is_in(file: str, places: Iterable[str]) -> bool:
    return any(place in file for place in places)


def read(folder: Path, seconds: float) -> dict[str, float]:
    """A command's seconds by stage. While it waits for workers, their mean stands for it.

    `exit` is the time that no sample covers, most of which Python takes to shut down.
    """
    main = _totals(folder.glob("main-*"))
    paths = list(folder.glob("worker-*"))
    workers = _totals(paths)
    totals = {stage: main[stage] + workers[stage] / max(len(paths), 1) for stage in STAGES}
    sampled = sum(main.values())
    return totals | {"other": sampled - sum(totals.values()), "exit": seconds - sampled}


def _totals(paths: Iterable[Path]) -> dict[str, float]:
    totals: dict[str, float] = collections.defaultdict(float)
    for path in paths:
        for stage, elapsed in map(str.split, path.read_text().splitlines()):
            totals[stage] += float(elapsed)
    return totals


def _sample(path: Path) -> None:
    main_thread, last = threading.main_thread().ident or 0, time.perf_counter()
    with path.open("w", buffering=1) as file:  # A worker ends by being killed.
        while True:
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
            stack = traceback.walk_stack(sys._current_frames().get(main_thread))
            stage = classify(frame.f_code.co_filename for frame, _ in stack)
            # Native code that holds the GIL delays a sample, so each has its own weight.
            before, last = last, time.perf_counter()
            file.write(f"{stage} {last - before:.4f}\n")


def _start_sampling(role: str) -> None:
    # A thread that came first would leave a second heap, which maps large blocks anew each time.
    reuse_freed_memory()
    path = Path(os.environ[VARIABLE], f"{role}-{os.getpid()}")
    threading.Thread(target=_sample, args=(path,), daemon=True).start()


if __name__ == "__mp_main__":  # The name under which a spawned worker imports this file.
    _start_sampling("worker")
if __name__ == "__main__":
    _start_sampling("main")
    from debias_jax.cli.main import main

    sys.exit(main())
