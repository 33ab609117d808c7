"""A short run of `squad_adv` at the paper's size, on stand-in data, through to its scores."""

import time
from collections.abc import Iterator
from pathlib import Path

import jax
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from debias_jax.config import load_settings
from debias_jax.runs.compile import stand_in_keys
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.train import train

_LOGS = 10


def measure(scratch: Path, *, small: bool) -> Iterator[tuple[str, object]]:
    config, steps = ("squad_adv:demo", 20) if small else ("squad_adv", 300)
    keys = {"train.steps": steps, "runtime.log_every": steps // _LOGS}
    settings = load_settings(config, keys | {"data.add_sent": None, "data.add_one_sent": None})
    settings = settings.with_keys(stand_in_keys(settings, None))
    yield "run", {"config": config, "steps": steps, "batch_size": settings.train.batch_size}
    started = time.time()
    with Preparer() as preparer:
        folder = train(settings, scratch / "run", preparer)
    ended = time.time()
    first, *_, last = EventAccumulator(str(folder.events)).Reload().Scalars("train/loss")
    yield "steps_per_second", (last.step - first.step) / (last.wall_time - first.wall_time)
    yield "loss", {"first": first.value, "last": last.value}
    yield "seconds_to_first_log", first.wall_time - started
    yield "seconds_to_save_and_score", ended - last.wall_time
    yield "peak_device_bytes", (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
