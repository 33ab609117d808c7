"""The optimiser, the trainer and the predictor that the sections of a config describe."""

import math
from typing import Literal

import jax
import numpy as np
import optax

from debias_jax.parts.method import Params
from debias_jax.settings import RuntimeSettings, TrainSettings
from debias_jax.training.batching import Dataset
from debias_jax.training.devices import Devices
from debias_jax.training.inference import PredictFn, Predictor
from debias_jax.training.loop import Trainer
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Objective
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.used_rows import EmbeddingSubset


def make_trainer(
    train: TrainSettings,
    objective: Objective,
    data: Dataset,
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
    schedule = learning_rate_schedule(
        train.schedule, train.learning_rate, steps=steps, warmup=train.warmup
    )
    return Trainer(
        objective,
        optimizer(train.optimizer, schedule, train.weight_decay),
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
    runtime: RuntimeSettings, predict: PredictFn, devices: Devices, *, reads_packed: bool
) -> Predictor:
    """A predictor for whole splits. `Predictor.for_requests` makes one for repeated calls."""
    max_shapes = runtime.most_shapes(devices.platform)
    may_pack = runtime.pack and reads_packed
    return Predictor(predict, devices, runtime.eval_batch_size, max_shapes, may_pack)


def train_in_memory(
    train: TrainSettings, objective: Objective, data: Dataset, *, seed: int, pretrained: Params
) -> Params:
    """Trains a small model on this host alone, with no folder and no checkpoints."""
    trainer = make_trainer(train, objective, data, Devices(local=True), seed=seed, max_shapes=2)
    monitor = Monitor(None, start=0, log_every=50)
    trainer.compile_ahead()
    state = trainer.initial_state(seed, pretrained)
    return trainer.run(state, None, monitor, checkpoint_every=trainer.steps).params


def learning_rate_schedule(
    kind: Literal["exponential", "linear", "constant"], peak: float, *, steps: int, warmup: float
) -> optax.Schedule:
    """After a linear warm-up, falls by 0.999 every 100 steps, or in a line to zero, or stays."""
    warmup_steps = int(warmup * steps)
    decay = {
        "exponential": optax.exponential_decay(peak, 100, 0.999, staircase=True),
        "linear": optax.linear_schedule(peak, 0.0, steps - warmup_steps),
        "constant": optax.constant_schedule(peak),
    }[kind]
    if warmup_steps == 0:
        return decay
    rise = optax.linear_schedule(peak / (warmup_steps + 1), peak, warmup_steps)
    return optax.join_schedules([rise, decay], [warmup_steps])


def optimizer(
    kind: Literal["adam", "adamax"], schedule: optax.Schedule, weight_decay: float
) -> optax.GradientTransformation:
    """Weight decay is decoupled, and spares biases and scales."""
    make = optax.adamw if kind == "adam" else optax.adamaxw
    return make(schedule, weight_decay=weight_decay, mask=_decays)


def _decays(params: Params) -> Params:
    def decays(path: jax.tree_util.KeyPath, _: object) -> bool:
        return jax.tree_util.keystr(path[-1:], simple=True) not in ("bias", "scale")

    return jax.tree.map_with_path(decays, params)
