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
from debias_jax.training import hosts, packing
from debias_jax.training.batching import Batcher, Dataset, PaddedBatcher, prefetch
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.compiling import FOR_ONE_CALL, Programs
from debias_jax.training.devices import Devices, max_across
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Batch, Objective
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.process import deferred_signals
from debias_jax.training.shapes import ShapeBudget
from debias_jax.training.step import (
    StepMetrics,
    TrainState,
    initial_state,
    train_step,
    trainable_keys,
)
from debias_jax.training.used_rows import EmbeddingSubset

_SAMPLED_STEPS = 3_000
"""The shapes are chosen from the first steps' batches."""

Scalars = tuple[Any, dict[str, Any]]
"""What a step reads beside its batch: the host's signal, and the method's constants."""


@dataclasses.dataclass
class Trainer:
    """The batches, the compiled step and the loop of one run."""

    objective: Objective
    optimizer: optax.GradientTransformation
    devices: Devices
    data: Dataset
    order: TrainingOrder
    steps: int
    clip_norm: float
    accumulation: int = 1
    max_shapes: int = 32
    used: EmbeddingSubset | None = None
    """The objective's model and the data then have only these rows of an embedding table."""

    def __post_init__(self) -> None:
        row = np.array([0])
        shape = tuple(max(size, 1) for size in self.data.extent(row))
        self._first_row = self.data.collate(row, shape)
        self._starts = jax.jit(self._first_params)
        starts = self._starts.eval_shape(jnp.int32(0))
        self._trainable = [trainable_keys(params) for params, _ in starts]
        self._abstract = jax.eval_shape(
            lambda starts: initial_state(starts, self.optimizer, jnp.int32(0)), starts
        )
        self._table = np.zeros(0)
        self.sampled_batches = [self.order(step) for step in range(min(self.steps, _SAMPLED_STEPS))]
        self.batcher = self._batcher()
        self.mapped_step = self.devices.map_step(self._step_on_device)
        self.programs = Programs(self.mapped_step)
        self._sharded_scalars = functools.cache(
            lambda signal: self.devices.shard(self._scalars(signal))
        )

    @property
    def abstract_state(self) -> TrainState:
        """The shapes of a stored state."""
        return self.used.full_shapes(self._abstract) if self.used else self._abstract

    def batch(self, step: int) -> Batch:
        return self.devices.shard(self.batcher(self.order(step)))

    def step(
        self, state: TrainState, batch: Batch, signal: int = 0
    ) -> tuple[TrainState, StepMetrics]:
        """One step. A host's `signal` rides in it, so all hosts learn of that at the same step."""
        return self.mapped_step(state, (batch, self._sharded_scalars(signal)))

    def arguments(self, start: int = 0) -> list[tuple[Any, Any]]:
        """The shapes of `mapped_step`'s arguments, once for each program that the run needs."""
        samples = self.sampled_batches[start if self.steps <= _SAMPLED_STEPS else 0 :]
        return [
            self.devices.abstract(self._abstract, (self.batcher(rows), self._scalars(0)))
            for rows in self.batcher.one_per_program(samples)
        ]

    def compile_ahead(self, start: int = 0) -> None:
        for arguments in self.arguments(start):
            self.programs.start(*arguments)

    def initial_state(self, seed: int, pretrained: Params) -> TrainState:
        """The first state. `pretrained` replaces the model's random top-level parameters."""
        if self.used:
            self._table = self.used.table(pretrained)
            pretrained = self.used.prune(pretrained)
        initialize = jax.jit(self._initialize, donate_argnums=1, compiler_options=FOR_ONE_CALL)
        return initialize(jnp.int32(seed), pretrained)

    def restored_state(self, checkpoints: Checkpoints) -> TrainState | None:
        state = checkpoints.restore(self.abstract_state)
        if state is None or not self.used:
            return state
        self._table = self.used.table(state.params["model"])
        return self.used.prune(state)

    def params(self, state: TrainState) -> Params:
        """The parameters, with the full embedding table restored."""
        return self.used.full_params(state.params, self._table) if self.used else state.params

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
            deferred_signals() as local_signal,
            prefetch(self.batch, steps) as batches,
            progress_bar("Training", self.steps, "steps", start=steps.start) as show,
        ):
            for done, batch in enumerate(batches, steps.start + 1):
                state, metrics = self.step(state, batch, local_signal())
                monitor.add(metrics)
                signal = local_signal() if self.devices.on_one_host else monitor.signal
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

    def _batcher(self) -> Batcher:
        order = self.order
        samples = self.sampled_batches
        if order.balanced:  # Every epoch and every seed then has batches of the same lengths.
            samples = [order(step) for step in range(max(order.steps_per_epoch, len(samples)))]
        budget = ShapeBudget.for_model(
            self._abstract.params["model"],
            self.devices.platform,
            most=self.max_shapes,
            repeats=self.steps / len(samples),
        )
        layout = len(self.devices), self.accumulation
        local = self.devices.local_indices
        if order.balanced:
            return packing.batcher_for(self.data)(
                self.data, samples, layout, budget, batch_size=order.batch_size, local_indices=local
            )
        has_more = self.steps > len(samples)
        return PaddedBatcher(
            self.data, samples, layout, budget, local_indices=local, has_more=has_more
        )

    def _scalars(self, signal: int) -> Scalars:
        each = functools.partial(np.full, len(self.devices.local_indices))
        constants = self.objective.method.constants.items()
        return each(signal, np.int32), {name: each(value, np.float32) for name, value in constants}

    def _stored(self, state: TrainState) -> TrainState:
        return self.used.full_state(state, self._table) if self.used else state

    def _step_on_device(
        self, state: TrainState, inputs: tuple[Batch, Scalars]
    ) -> tuple[TrainState, StepMetrics]:
        batch, (signal, constants) = inputs
        method = self.objective.method.reading(constants)
        state, metrics = train_step(
            state,
            batch,
            objective=dataclasses.replace(self.objective, method=method),
            optimizer=self.optimizer,
            trainable=self._trainable,
            clip_norm=self.clip_norm,
        )
        return state, metrics if self.devices.on_one_host else metrics | {
            "signal": max_across(signal)
        }

    def _first_params(self, seed: jax.Array) -> list[tuple[Params, State]]:
        inputs, targets = jax.tree.map(jnp.asarray, self._first_row)
        return self.objective.init(inputs, targets, key=jax.random.key(seed))

    def _initialize(self, seed: jax.Array, pretrained: Params) -> TrainState:
        starts = self._starts(seed)
        starts[0][0]["model"] |= pretrained
        return initial_state(starts, self.optimizer, seed)
