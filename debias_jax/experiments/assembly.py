"""Builds the task, the featurizer and the main model that the settings describe."""

import dataclasses
import math
import os
from collections.abc import Callable
from pathlib import Path

import flax.linen as nn

from debias_jax.data import hub, word_vectors
from debias_jax.data.cache import cache_dir
from debias_jax.data.examples import Split
from debias_jax.data.words import tokenize
from debias_jax.experiments.settings import Settings
from debias_jax.losses.methods import METHODS
from debias_jax.models import pretrained
from debias_jax.models.bidaf import BiDAF
from debias_jax.models.coattention import CoAttention
from debias_jax.models.transformer import Encoder, TransformerClassifier
from debias_jax.models.word_embedder import WordEmbedder
from debias_jax.tasks import piece_features
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.tasks.interface import Featurizer, Task
from debias_jax.tasks.piece_features import PieceFeaturizer
from debias_jax.tasks.spans import SpanTask
from debias_jax.tasks.word_features import WordFeaturizer
from debias_jax.training import devices, optimizers
from debias_jax.training.batching import Rows
from debias_jax.training.inference import Predictor
from debias_jax.training.loop import Trainer
from debias_jax.training.objective import Objective, Params
from debias_jax.training.ordering import TrainingOrder

_MOST_CPU_DEVICES = 4
_LEAST_ROWS_PER_CPU_DEVICE = 8


def start_devices(settings: Settings) -> devices.Devices:
    """On a CPU, a recurrent model gets a device per core: its steps are too small to share out."""
    count = settings.runtime.cpu_devices
    if count is None and settings.model != "transformer":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        rows = settings.train.batch_size // settings.train.accumulation
        count = min(cores or 1, _MOST_CPU_DEVICES, rows // _LEAST_ROWS_PER_CPU_DEVICE)
    devices.configure(cpu_devices=count or 1, compilation_cache=cache_dir() / "compiled")
    return devices.Devices()


def make_task(settings: Settings, labels: tuple[str, ...], texts: int) -> Task:
    return SpanTask() if settings.task == "spans" else ClassificationTask(labels, texts)


def load_vectors(
    settings: Settings, splits: dict[str, Split], data_dir: Path | None
) -> word_vectors.WordVectors:
    def vocabulary() -> set[str]:
        texts = ([example.texts for example in split.examples] for split in splits.values())
        columns = (column for rows in texts for column in zip(*rows, strict=True))
        return {word for column in columns for word in tokenize(column).vocabulary}

    return word_vectors.load(settings.words.vectors, data_dir, vocabulary)


def new_featurizer(
    settings: Settings, train: Split, vectors: Callable[[], word_vectors.WordVectors]
) -> Featurizer:
    if settings.model == "transformer":
        options = settings.transformer
        texts = (text for example in train.examples for text in example.texts)
        return PieceFeaturizer.for_encoder(options.encoder, options.max_tokens, texts)
    return WordFeaturizer(vectors(), settings.words.max_chars, settings.model == "coattention")


def saved_featurizer(settings: Settings, folder: Path) -> Featurizer:
    if settings.model == "transformer":
        return PieceFeaturizer.load(folder)
    return WordFeaturizer.load(folder, settings.words.max_chars, settings.model == "coattention")


def pretrained_params(settings: Settings) -> Params:
    name = settings.transformer.encoder
    if settings.model != "transformer" or name == piece_features.GENERATED:
        return {}
    folder = hub.model_folder(name)
    config = pretrained.encoder_config(hub.load_config(folder), name)
    return pretrained.convert_weights(hub.load_weights(folder), config, name)


def make_model(settings: Settings, task: Task, featurizer: Featurizer) -> nn.Module:
    if isinstance(featurizer, PieceFeaturizer):
        config, options = featurizer.config, settings.transformer
        if (rate := options.dropout) is not None:
            config = dataclasses.replace(
                config, dropout=rate, attention_dropout=rate, head_dropout=rate
            )
        encoder = Encoder(
            config, first_only=True, remat=options.remat, fused_attention=options.fused_attention
        )
        return TransformerClassifier(encoder, len(task.labels))
    embedder = WordEmbedder(settings.words.char_filters, match_flag=settings.words.match_flag)
    if settings.model == "coattention":
        return CoAttention(
            embedder, len(task.labels), task.texts == 2, **settings.coattention.model_dump()
        )
    return BiDAF(embedder, **settings.bidaf.model_dump())


def make_objective(settings: Settings, task: Task, featurizer: Featurizer) -> Objective:
    model = make_model(settings, task, featurizer)
    return Objective(model, METHODS[settings.method], settings.entropy_weight, settings.train.dtype)


def make_trainer(
    settings: Settings, objective: Objective, data: Rows, on: devices.Devices
) -> Trainer:
    train = settings.train
    order = TrainingOrder(data.lengths, train.batch_size, settings.seed)
    limits = train.steps, train.epochs and math.ceil(train.epochs * order.steps_per_epoch)
    steps = int(min(limit for limit in limits if limit))
    schedule = optimizers.learning_rate_schedule(
        train.schedule, train.learning_rate, steps=steps, warmup=train.warmup
    )
    optimizer = optimizers.adam(schedule, train.weight_decay)
    return Trainer(
        objective,
        optimizer,
        on,
        data,
        order,
        steps,
        train.clip_norm,
        train.accumulation,
        settings.runtime.max_shapes,
    )


def make_predictor(settings: Settings, objective: Objective, on: devices.Devices) -> Predictor:
    runtime = settings.runtime
    return Predictor(objective, on, runtime.eval_batch_size, runtime.max_shapes)
