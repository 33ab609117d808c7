"""Makes a trainer and a predictor from the sections of a config."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from debias_jax.parts.method import Params
from debias_jax.settings import RuntimeSettings, TrainSettings
from debias_jax.training import optimizers
from debias_jax.training.batching import Rows
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.loop import Trainer
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Objective
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.used_rows import EmbeddingSubset


def make_trainer(
    train: TrainSettings,
    objective: Objective,
    data: Rows,
    devices: Devices,
    *,
    seed: int,
    max_shapes: int,
    sampling_weights: np.ndarray | None = None,
    group_by_length: bool = True,
    pack: bool = False,
    used: EmbeddingSubset | None = None,
) -> Trainer:
    lengths = data.lengths if group_by_length or pack else np.zeros_like(data.lengths)
    order = TrainingOrder(lengths, train.batch_size, seed, sampling_weights, balanced=pack)
    limits = train.steps, train.epochs and math.ceil(train.epochs * order.steps_per_epoch)
    steps = int(min(limit for limit in limits if limit))
    schedule = optimizers.learning_rate_schedule(
        train.schedule, train.learning_rate, steps=steps, warmup=train.warmup
    )
    optimizer = optimizers.optimizer(train.optimizer, schedule, train.weight_decay)
    return Trainer(
        objective,
        optimizer,
        devices,
        data,
        order,
        steps,
        train.clip_norm,
        train.accumulation,
        max_shapes,
        used,
    )


def make_predictor(
    runtime: RuntimeSettings, predict: Callable[..., Any], devices: Devices, *, reads_packed: bool
) -> Predictor:
    shapes, may_pack = runtime.most_shapes(devices.platform), runtime.pack and reads_packed
    return Predictor(predict, devices, runtime.eval_batch_size, shapes, may_pack)


def train_in_memory(
    train: TrainSettings, objective: Objective, data: Rows, *, seed: int, pretrained: Params
) -> Params:
    """Trains a small model on this host alone, with no folder and no checkpoints."""
    trainer = make_trainer(train, objective, data, Devices(local=True), seed=seed, max_shapes=2)
    monitor = Monitor(None, start=0, log_every=50)
    trainer.compile_ahead()
    state = trainer.initial_state(seed, pretrained)
    return trainer.run(state, None, monitor, checkpoint_every=trainer.steps).params
