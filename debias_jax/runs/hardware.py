"""The devices that a run is given."""

import contextlib
from pathlib import Path

import jax

from debias_jax.parts import Architecture
from debias_jax.settings import Settings
from debias_jax.storage import cache
from debias_jax.training import compiling, devices, process

_MOST_CPU_DEVICES = 4
_LEAST_ROWS_PER_CPU_DEVICE = 8


def cpu_devices(settings: Settings, architecture: Architecture) -> int:
    """How many devices a CPU is cut into."""
    if settings.runtime.cpu_devices or not architecture.wants_device_per_core:
        return settings.runtime.cpu_devices or 1
    cores = len(process.cores())
    rows = settings.train.batch_size // settings.train.accumulation
    return max(min(cores, _MOST_CPU_DEVICES, rows // _LEAST_ROWS_PER_CPU_DEVICE), 1)


def start_devices(cpu_count: int = 1) -> devices.Devices:
    """Cuts the CPU into devices, and keeps compiled programs in the cache if it has room."""
    devices.divide_cpu(cpu_count)
    compiling.use_default_cache(cache.folder("compiled") if cache.has_room(0) else None)
    return devices.Devices()


def keeping_programs(workdir: Path) -> contextlib.AbstractContextManager[None]:
    """A block whose compiled steps outlive the machine. The devices must have started."""
    return compiling.use_run_cache(workdir, jax.default_backend())


def has_accelerator(cpu_count: int) -> bool:
    """Whether JAX has a GPU or a TPU. Finding out starts the devices."""
    start_devices(cpu_count)
    return jax.default_backend() != "cpu"
