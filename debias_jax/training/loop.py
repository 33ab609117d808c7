"""The training loop."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from debias_jax.progress import progress_bar
from debias_jax.training.batching import Batcher, Rows, prefetch
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.devices import Devices
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Batch, Objective, Params
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.shapes import tokens_worth_a_shape
from debias_jax.training.step import TrainState, train_step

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

    def __post_init__(self) -> None:
        samples = [self.order(step) for step in range(min(self.steps, _SAMPLED_STEPS))]
        layout = len(self.devices), self.accumulation
        self.abstract_state = jax.eval_shape(self._initialize, jnp.int32(0), {})
        worth = (
            tokens_worth_a_shape(self.abstract_state.params["model"]) * len(samples) / self.steps
        )
        self.batcher = Batcher(
            self.data, samples, layout, max_shapes=self.max_shapes, tokens_worth_a_shape=worth
        )
        self.step = self.devices.map_step(
            functools.partial(
                train_step,
                objective=self.objective,
                optimizer=self.optimizer,
                clip_norm=self.clip_norm,
            )
        )

    def batch(self, step: int) -> Batch:
        return self.devices.shard(self.batcher(self.order(step)))

    def initial_state(self, seed: int, pretrained: Params) -> TrainState:
        """`pretrained` replaces the random parameters of the model's top-level parts."""
        return jax.jit(self._initialize, donate_argnums=1)(jnp.int32(seed), pretrained)

    def _initialize(self, seed: jax.Array, pretrained: Params) -> TrainState:
        row = np.array([0])
        inputs, _ = self.data.collate(row, tuple(max(size, 1) for size in self.data.extent(row)))
        params = self.objective.init(inputs, key=jax.random.key(seed))
        params["model"] |= pretrained
        return TrainState(jnp.int32(0), seed, params, self.optimizer.init(params))

    def run(
        self,
        state: TrainState,
        checkpoints: Checkpoints,
        monitor: Monitor,
        *,
        checkpoint_every: int,
        on_checkpoint: Callable[[Params], None] = lambda params: None,
    ) -> TrainState:
        """Trains from `state` to the last step. `on_checkpoint` follows each save but the last."""
        steps = range(int(state.step), self.steps)
        state = self.devices.replicate(state)
        with (
            prefetch(self.batch, steps) as batches,
            progress_bar("Training", self.steps, "steps", start=steps.start) as show,
        ):
            for done, batch in enumerate(batches, steps.start + 1):
                state, report = self.step(state, batch)
                monitor.add(report)
                if done % checkpoint_every == 0 or done == self.steps:
                    monitor.catch_up()
                    checkpoints.save(state)
                    if done < self.steps:
                        on_checkpoint(state.params)
                show(monitor.step, monitor.summary)
        monitor.flush()
        return state
