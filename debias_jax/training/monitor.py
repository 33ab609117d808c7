"""The metrics of a run's steps: checked as they come, logged, and kept as curves."""

import collections
import io
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import numpy as np
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile, atomically, is_remote, write_json
from debias_jax.training import hosts
from debias_jax.training.step import StepMetrics

_log = logging.getLogger(__name__)

_FIGURES_SHOWN = 3
_STEPS_IN_FLIGHT = 2
"""Metrics are read this many steps late, so that reading them never leaves the devices idle."""


class History:
    """A run's curves, kept as JSON for its report and as events for TensorBoard.

    Points after `start` that an earlier attempt left are dropped. Each event is written at once:
    the libraries' summary writers have a thread, whose death on a full disk would hang the loop.
    """

    def __init__(self, curves: Path, events: Path, *, start: int) -> None:
        self._path = curves
        self._writes = hosts.is_primary()
        earlier = DataFile(curves).read_json() if start and curves.exists() else {}
        self._curves = {
            tag: [p for p in points if p[0] <= start] for tag, points in earlier.items()
        }
        self._events_path = events / f"events.out.tfevents.{time.time_ns()}"
        self._events = io.BytesIO()
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=start + 1, session_log=restart)

    def add(self, step: int, values: dict[str, float]) -> None:
        for tag, value in values.items():
            self._curves.setdefault(tag, []).append([step, value])
        scalars = [{"tag": tag, "simple_value": value} for tag, value in values.items()]
        self._add_event(step=step, summary=summary_pb2.Summary(value=scalars))

    def save(self) -> None:
        if self._writes:
            write_json(self._path, self._curves, indent=None)
            if events := self._events.getvalue():
                with atomically(self._events_path) as partial:
                    partial.write_bytes(events)

    def _add_event(self, **fields: object) -> None:
        event = event_pb2.Event(wall_time=time.time(), **fields).SerializeToString()
        if is_remote(self._events_path):  # A bucket's objects cannot grow, so `save` writes it all.
            RecordWriter(self._events).write(event)
        elif self._writes:
            self._events_path.parent.mkdir(parents=True, exist_ok=True)
            with self._events_path.open("ab") as stream:
                RecordWriter(stream).write(event)


class Monitor:
    """Reads each step's metrics, stops the run at a non-finite one, and logs their means.

    Args:
        warning: A method's. What it says of a split is logged once.
    """

    def __init__(
        self,
        history: History | None,
        *,
        start: int,
        log_every: int,
        warning: Callable[[Mapping[str, float]], str | None] = lambda figures: None,
    ) -> None:
        self._history = history
        self._log_every = log_every
        self._warning = warning
        self._pending: collections.deque[StepMetrics] = collections.deque()
        self._window: list[StepMetrics] = []
        self._warned: set[str] = set()
        self.step = start
        """The last step whose metrics have been read."""
        self.signal = 0
        """The signal to stop, once a step says that some host has had one."""
        self.summary = ""

    def add(self, metrics: StepMetrics) -> None:
        self._pending.append(metrics)
        if len(self._pending) > _STEPS_IN_FLIGHT:
            self._read_next()

    def catch_up(self) -> None:
        """Waits for every step so far, raises if any was not finite, and saves the curves."""
        while self._pending:
            self._read_next()
        if self._history:
            self._history.save()

    def record(self, split: str, values: dict[str, float]) -> None:
        if self._history:
            self._history.add(self.step, {f"{split}/{k}": value for k, value in values.items()})
        if split not in self._warned and (warning := self._warning(values)):
            self._warned.add(split)
            _log.warning("On %s at step %d: %s", split, self.step, warning)

    def flush(self) -> None:
        """Logs the means of the steps read since the last flush."""
        if self._window:
            means = {k: float(np.mean([step[k] for step in self._window])) for k in self._window[0]}
            self.record("train", means)
            shown = ["loss", *sorted(means.keys() - {"loss", "gradient_norm"})][:_FIGURES_SHOWN]
            self.summary = "  ".join(f"{name} {means[name]:.3f}" for name in shown)
            self._window.clear()

    def _read_next(self) -> None:
        metrics = jax.device_get(self._pending.popleft())
        self.step += 1
        self.signal = max(self.signal, int(metrics.pop("signal", 0)))
        if not np.isfinite(list(metrics.values())).all():
            raise UserError(
                f"Training stopped at step {self.step}: the loss is {metrics['loss']:.4g} and the "
                f"gradient norm is {metrics['gradient_norm']:.4g}. Earlier checkpoints are kept. "
                "Lower train.learning_rate, or use train.dtype=float32."
            )
        self._window.append(metrics)
        if self.step % self._log_every == 0:
            self.flush()
