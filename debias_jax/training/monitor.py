"""Watches the steps' reports: stops at a non-finite one, logs means, and warns of a shut gate."""

import collections
import logging
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter

from debias_jax.errors import UserError
from debias_jax.training.step import StepReport

_log = logging.getLogger(__name__)

COLLAPSED_GATE = 0.05
_STEPS_IN_FLIGHT = 2
"""A report is read this many steps late, so that reading it never leaves the devices idle."""


class Monitor:
    """Writes TensorBoard events. Events from `start` on that an earlier attempt left are purged."""

    def __init__(self, folder: Path, *, start: int, log_every: int, gated: bool) -> None:
        self._writer = SummaryWriter(str(folder), purge_step=start + 1)
        self._log_every, self._gated = log_every, gated
        self._pending: collections.deque[StepReport] = collections.deque()
        self._window: list[StepReport] = []
        self._warned: set[str] = set()
        self.step = start
        """The last step whose report has been read."""
        self.summary = ""

    def add(self, report: StepReport) -> None:
        self._pending.append(report)
        if len(self._pending) > _STEPS_IN_FLIGHT:
            self._read_next()

    def catch_up(self) -> None:
        """Waits for every step so far, and raises if any was not finite."""
        while self._pending:
            self._read_next()

    def record(self, split: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{split}/{name}", value, self.step)
        if values.get("gate", 1) < COLLAPSED_GATE and split not in self._warned:
            self._warned.add(split)
            _log.warning(
                "The gate has collapsed: its mean on %s is %.3f at step %d, so the ensemble "
                "ignores the bias. Use method=learned_mixin_h, or raise entropy_weight.",
                *(split, values["gate"], self.step),
            )

    def flush(self) -> None:
        """Logs the means of the steps read since the last flush."""
        if not self._window:
            return
        means = dict(zip(StepReport._fields, np.mean(self._window, axis=0).tolist(), strict=True))
        if not self._gated:
            del means["gate"], means["penalty"]
        self.record("train", means)
        self.summary = "  ".join(f"{k} {v:.3f}" for k, v in means.items() if k != "gradient_norm")
        self._window.clear()

    def close(self) -> None:
        self._writer.close()

    def _read_next(self) -> None:
        report = jax.device_get(self._pending.popleft())
        self.step += 1
        if not np.isfinite(report).all():
            raise UserError(
                f"Training stopped at step {self.step}: the loss is {report.loss:.4g} and the "
                f"gradient norm is {report.gradient_norm:.4g}. Earlier checkpoints are kept. "
                "Lower train.learning_rate, or use train.dtype=float32."
            )
        self._window.append(report)
        if self.step % self._log_every == 0:
            self.flush()
