"""Divides a machine's cores and accelerators among worker processes."""

import contextlib
import dataclasses
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from debias_jax.errors import UserError
from debias_jax.training import process

Item = TypeVar("Item")

_TPU_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}
"""The blocks of chips that a process may take from a TPU host."""
_PROBE = "import jax; print(jax.default_backend(), jax.local_device_count())"


@dataclasses.dataclass(frozen=True)
class Share:
    """One worker's cores, and the variables that show it only its own accelerators."""

    cores: Sequence[int]
    environment: Mapping[str, str]

    @contextlib.contextmanager
    def inherited(self) -> Iterator[None]:
        """A process that starts within it has the share before any library sizes its threads."""
        with contextlib.ExitStack() as stack:
            for name in self.environment.keys() - os.environ.keys():
                stack.callback(os.environ.pop, name)
            stack.callback(os.environ.update, dict(os.environ))
            os.environ.update(self.environment)
            if process.CAN_PIN:
                stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
                os.sched_setaffinity(0, self.cores)
            yield


def divide_machine(jobs: int) -> list[Share]:
    """Equal shares, so that a result does not depend on which worker it fell to."""
    platform, devices = _accelerators()
    environments: list[dict[str, str]] = [{}] * jobs
    if platform == "gpu":
        own = _divide(devices, jobs, "GPU")
        environments = [{"CUDA_VISIBLE_DEVICES": ",".join(gpus)} for gpus in own]
    elif platform == "tpu":
        environments = [_tpu_environment(chips) for chips in _divide(devices, jobs, "TPU chip")]
    return list(map(Share, _divide(process.cores(), jobs, "core"), environments))


def _divide(items: Sequence[Item], jobs: int, kind: str) -> list[Sequence[Item]]:
    size = len(items) // jobs
    if not size:
        raise UserError(
            f"--jobs={jobs} needs a {kind} for each job, and there are only {len(items)} to use. "
            f"Give --jobs={len(items)} or fewer."
        )
    return [items[job * size : (job + 1) * size] for job in range(jobs)]


def _tpu_environment(chips: Sequence[str]) -> dict[str, str]:
    size = max(size for size in _TPU_BOUNDS if size <= len(chips))
    return {
        "TPU_VISIBLE_CHIPS": ",".join(chips[:size]),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": _TPU_BOUNDS[size],
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    }


def _accelerators() -> tuple[str, list[str]]:
    """JAX's platform, and its devices by the names that the platform's variables take."""
    platform, count = _ask_jax()
    if platform == "tpu":
        count = len([*Path("/dev").glob("accel[0-9]*")] or [*Path("/dev/vfio").glob("[0-9]*")])
    if platform == "gpu" and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
        return platform, visible.split(",")[:count]
    return platform, [str(number) for number in range(count)]


def _ask_jax() -> tuple[str, int]:
    """In a process of its own, because JAX holds the devices that it finds until it exits."""
    if not process.may_have_accelerator():
        return "cpu", 1
    # With more than one chip in view, a pod's host would wait for the other hosts.
    environment = os.environ | _tpu_environment(["0"])
    done = subprocess.run(
        [sys.executable, "-P", "-c", _PROBE], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UserError(f"JAX could not start its devices ({cause}). Check that they are free.")
    platform, count = done.stdout.split()[-2:]
    return platform, int(count)
