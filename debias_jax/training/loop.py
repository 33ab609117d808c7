"""The training loop."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from debias_jax.errors import Stopped
from debias_jax.parts.method import Params, State
from debias_jax.progress import progress_bar
from debias_jax.training import hosts
from debias_jax.training.batching import Batcher, Rows, prefetch
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.compiling import FOR_ONE_CALL, Programs
from debias_jax.training.devices import Devices, max_across
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Batch, Objective
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.packing import PackedBatcher
from debias_jax.training.platforms import ShapeBudget
from debias_jax.training.step import Report, TrainState, initial_state, train_step, trained_names
from debias_jax.training.stopping import deferred_signals
from debias_jax.training.used_rows import EmbeddingSubset

_SAMPLED_STEPS = 3_000
"""The shapes are chosen from the first steps' batches."""


@dataclasses.dataclass
class Trainer:
    objective: Objective
    optimizer: optax.GradientTransformation
    devices: Devices
    data: Rows
    order: TrainingOrder
    steps: int
    clip_norm: float
    accumulation: int = 1
    max_shapes: int = 32
    used: EmbeddingSubset | None = None
    """The objective's model and the data then have only these rows of an embedding table."""

    def __post_init__(self) -> None:
        self._starts = jax.jit(self._first_params)
        starts = self._starts.eval_shape(jnp.int32(0))
        self._moved = [trained_names(params) for params, _ in starts]
        self._abstract = jax.eval_shape(
            lambda starts: initial_state(starts, self.optimizer, jnp.int32(0)), starts
        )
        self._table = np.zeros(0)
        self._samples = [self.order(step) for step in range(min(self.steps, _SAMPLED_STEPS))]
        self.batcher = self._batcher()
        self.mapped_step = self.devices.map_step(self._step_on_device)
        self.programs = Programs(self.mapped_step)
        self._signals = functools.cache(
            lambda signal: self.devices.shard(np.full(len(self.devices.own), signal, np.int32))
        )

    @property
    def abstract_state(self) -> TrainState:
        """The shapes of a stored state."""
        return self.used.whole_shapes(self._abstract) if self.used else self._abstract

    def batch(self, step: int) -> Batch:
        return self.devices.shard(self.batcher(self.order(step)))

    def step(self, state: TrainState, batch: Batch, signal: int = 0) -> tuple[TrainState, Report]:
        """A host's `signal` rides in the step, so that all hosts learn of it at the same one."""
        return self.mapped_step(state, (batch, self._signals(signal)))

    def arguments(self, start: int = 0) -> list[tuple[Any, Any]]:
        """The shapes of `mapped_step`'s arguments, once for each program that the run needs."""
        samples = self._samples[start if self.steps <= _SAMPLED_STEPS else 0 :]
        kinds = {self.batcher.kind(rows): rows for rows in samples}
        signal = np.zeros(len(self.devices.own), np.int32)
        return [
            self.devices.abstract(self._abstract, (self.batcher(rows), signal))
            for rows in kinds.values()
        ]

    def compile_ahead(self, start: int = 0) -> None:
        for arguments in self.arguments(start):
            self.programs.start(*arguments)

    def initial_state(self, seed: int, pretrained: Params) -> TrainState:
        """`pretrained` replaces the random parameters of the model's top-level parts."""
        if self.used:
            self._table, pretrained = self.used.table(pretrained), self.used.narrow(pretrained)
        initialize = jax.jit(self._initialize, donate_argnums=1, compiler_options=FOR_ONE_CALL)
        return initialize(jnp.int32(seed), pretrained)

    def restored_state(self, checkpoints: Checkpoints) -> TrainState | None:
        state = checkpoints.restore(self.abstract_state)
        if state is None or not self.used:
            return state
        self._table = self.used.table(state.params["model"])
        return self.used.narrow(state)

    def params(self, state: TrainState) -> Params:
        """Those of the whole model."""
        return self.used.whole_params(state.params, self._table) if self.used else state.params

    def run(
        self,
        state: TrainState,
        checkpoints: Checkpoints | None,
        monitor: Monitor,
        *,
        checkpoint_every: int,
        on_checkpoint: Callable[[TrainState], None] = lambda state: None,
        until: int | None = None,
    ) -> TrainState:
        """Trains to the last step, or `until` one. `on_checkpoint` follows each save but the last.

        Raises:
            Stopped: After SIGTERM or Ctrl-C, once the state is saved.
        """
        steps = range(int(state.step), until or self.steps)
        state = self.devices.replicate(state)
        self.programs.wait()
        with (
            deferred_signals() as own_signal,
            prefetch(self.batch, steps) as batches,
            progress_bar("Training", self.steps, "steps", start=steps.start) as show,
        ):
            for done, batch in enumerate(batches, steps.start + 1):
                state, report = self.step(state, batch, own_signal())
                monitor.add(report)
                signal = own_signal() if self.devices.all_own else monitor.signal
                if signal or done % checkpoint_every == 0 or done == steps.stop:
                    monitor.catch_up()
                    if checkpoints is not None:
                        checkpoints.save(self._stored(state))
                        if signal or done == steps.stop:
                            hosts.on_primary(checkpoints.wait)
                    if signal:
                        raise Stopped(signal, saved=checkpoints is not None)
                    if done < self.steps:
                        on_checkpoint(state)
                show(monitor.step, monitor.summary)
        monitor.flush()
        return state

    def _batcher(self) -> Batcher | PackedBatcher:
        order, samples = self.order, self._samples
        if order.balanced:  # Every epoch and every seed then has batches of the same lengths.
            samples = [order(step) for step in range(max(order.steps_per_epoch, len(samples)))]
        budget = ShapeBudget.for_model(
            self._abstract.params["model"],
            self.devices.platform,
            most=self.max_shapes,
            repeats=self.steps / len(samples),
        )
        shared = self.data, samples, (len(self.devices), self.accumulation), budget
        if order.balanced:
            return PackedBatcher(*shared, batch_size=order.batch_size, own=self.devices.own)
        return Batcher(*shared, own=self.devices.own, has_more=self.steps > len(samples))

    def _stored(self, state: TrainState) -> TrainState:
        return self.used.whole_state(state, self._table) if self.used else state

    def _step_on_device(
        self, state: TrainState, inputs: tuple[Batch, jax.Array]
    ) -> tuple[TrainState, Report]:
        batch, signal = inputs
        state, report = train_step(
            state,
            batch,
            objective=self.objective,
            optimizer=self.optimizer,
            moved=self._moved,
            clip_norm=self.clip_norm,
        )
        return state, report if self.devices.all_own else report | {"signal": max_across(signal)}

    def _first_params(self, seed: jax.Array) -> list[tuple[Params, State]]:
        row = np.array([0])
        shape = tuple(max(size, 1) for size in self.data.extent(row))
        inputs, targets = jax.tree.map(jnp.asarray, self.data.collate(row, shape))
        return self.objective.init(inputs, targets, key=jax.random.key(seed))

    def _initialize(self, seed: jax.Array, pretrained: Params) -> TrainState:
        starts = self._starts(seed)
        starts[0][0]["model"] |= pretrained
        return initial_state(starts, self.optimizer, seed)
