"""Runs an experiment from its data to its scores, or resumes it."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.architectures.trainable import PartlyFrozenModel
from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.data import sources
from debias_jax.data.loading import parsed_once
from debias_jax.metrics.cells import number_cells
from debias_jax.parts import Corpus, Encoded, Method, Stage, TrainingData
from debias_jax.parts.method import TrainedStage
from debias_jax.progress import collected_warnings, silenced
from debias_jax.ragged import Ragged
from debias_jax.runs import groups, hardware, splits, stages
from debias_jax.runs.biases import predict_biases, where_present
from debias_jax.runs.experiment import Experiment
from debias_jax.runs.recipe import Components
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.strength import warn_of_extremes
from debias_jax.storage import folders
from debias_jax.storage.files import DataFile, digest
from debias_jax.storage.locks import lock
from debias_jax.training import hosts
from debias_jax.training.devices import Devices

_log = logging.getLogger(__name__)

Consult = Callable[[RunFolder, PartlyFrozenModel, Encoded], TrainedStage]


@parsed_once()
def train(
    settings: Settings,
    workdir: Path,
    data_dir: Path | None = None,
    *,
    meanwhile: Callable[[], object] = lambda: None,
) -> RunFolder:
    """Trains the run's stages first, if it has any. `meanwhile` is as in `Experiment.run`."""
    recipe, folder = resolve(settings), RunFolder(workdir)
    hardware.start_devices(hardware.cpu_devices(settings, recipe.architecture))
    runs = [(stages.settings_of_stage(settings, s), folder.stage(s.folder)) for s in recipe.stages]
    runs.append((settings, folder))
    with contextlib.ExitStack() as stack:
        hosts.on_primary(lambda: stack.enter_context(lock(workdir)))
        for own_settings, own_folder in runs:
            own_folder.check_settings(own_settings)
        stack.enter_context(hardware.keeping_programs(workdir))
        warnings = stack.enter_context(collected_warnings())
        stack.callback(lambda: folder.add_warnings(warnings if hosts.is_primary() else []))
        for own_settings, own_folder in runs:
            _log.info(
                "Run %s, method %s, in %s", settings.name, own_settings.method, own_folder.path
            )
            if own_folder.is_finished:
                with silenced():
                    corpus = splits.read_corpus(own_settings, recipe, data_dir, own_folder.labels())
                own_folder.check_inputs(_inputs(own_settings, recipe, corpus))
                _log.info("This run has already finished.")
            elif own_folder == folder:
                prepare(own_settings, own_folder, data_dir).run(meanwhile=meanwhile)
            else:
                prepare(own_settings, own_folder, data_dir).run(is_stage=True)
    return folder


def prepare(settings: Settings, folder: RunFolder, data_dir: Path | None) -> Experiment:
    """Assembles the experiment and starts its folder. Every host does, and they must agree."""
    is_started = folder.is_started
    devices = hardware.start_devices(hardware.cpu_devices(settings, resolve(settings).architecture))
    experiment = assemble(settings, folder, data_dir, devices)
    _start(experiment, is_started=is_started)
    return experiment


def assemble(
    settings: Settings,
    folder: RunFolder,
    data_dir: Path | None,
    devices: Devices,
    *,
    consult: Consult = stages.Consulted,
) -> Experiment:
    """Reads the data, fits the bias-only models and encodes every split. It writes no folder."""
    recipe, is_started = resolve(settings), folder.is_started
    architecture = recipe.architecture
    if not is_started:  # A folder keeps its word vectors.
        sources.fetch_missing([*settings.sources, *architecture.sources], data_dir)
    stage_names = [stage.folder for stage in recipe.stages]
    if (packs := folder.packs(stage_names)) is not None:
        settings = settings.with_keys({"runtime.pack": packs})
    labels = folder.labels(stage_names)
    corpus = splits.read_corpus(settings, recipe, data_dir, labels)
    recipe = recipe.with_labels(corpus.labels, len(corpus.train[0].texts))
    if is_started:
        folder.check_inputs(_inputs(settings, recipe, corpus))
    if settings.train.only_unsolved:
        solved = stages.solved_by_probes(folder, corpus.train, data_dir)
        corpus.splits["train"].drop(solved, stages.SOLVED)

    assets = _assets(folder, recipe.method)
    featurizer = (
        architecture.load_featurizer(assets, data_dir)
        if assets
        else architecture.new_featurizer(corpus)
    )
    if is_started and isinstance(featurizer, WordFeaturizer):
        corpus.adopt_vectors(settings.words.vectors, featurizer.vectors)
    column = groups.group_column(settings, corpus.splits["train"])
    biases = _biases(settings, recipe, corpus)
    trainable = PartlyFrozenModel(architecture, recipe.task, featurizer, corpus, assets)
    encoded = {
        name: trainable.inputs(
            recipe.task.encode(split.examples, featurizer, biases[name], training=name == "train")
        )
        for name, split in corpus.splits.items()
    }
    biases = where_present(biases, settings, corpus)
    grouped = {
        name: groups.groups_of(split, recipe.task, column, biases[name])
        for name, split in corpus.splits.items()
    }
    data = _training_data(folder, trainable, encoded["train"], grouped["train"], consult)
    encoded["train"] = recipe.method.prepare(data)
    derived = recipe.method.params_from_stages(data) if recipe.method.params_from_stages else None
    objective = recipe.objective(trainable.module, settings.train)
    experiment = Experiment(
        *(settings, recipe, folder, devices, corpus, trainable, objective),
        *(biases, grouped, encoded, derived),
    )
    experiment.check()
    return experiment


def _assets(folder: RunFolder, method: Method) -> Path | None:
    """Those that the run has already. Parameters that derive from a stage's need its vocabulary."""
    if folder.is_started:
        return folder.assets
    return (
        folder.stage(method.stages[0].folder).assets
        if method.params_from_stages and method.stages
        else None
    )


def _biases(settings: Settings, recipe: Components, corpus: Corpus) -> dict[str, list[Ragged]]:
    biases, classes = predict_biases(recipe, corpus), recipe.task.classes(corpus.train)
    for (name, _), bias in zip(recipe.biases, biases["train"], strict=True):
        if name in settings.shortcuts and classes is not None:
            warn_of_extremes(name, bias.to_matrix(), classes)
    return biases


def _training_data(
    folder: RunFolder,
    trainable: PartlyFrozenModel,
    rows: Encoded,
    grouped: list[str] | None,
    consult: Consult,
) -> TrainingData:
    def trained(stage: Stage) -> TrainedStage:
        return consult(folder.stage(stage.folder), trainable, rows)

    examples, none = trainable.corpus.train, np.zeros(0, int)
    classes = trainable.task.classes(examples)
    if classes is None:
        return TrainingData(examples, rows, trained, none, none)
    cells = number_cells(grouped, classes.tolist())[1] if grouped else none
    return TrainingData(examples, rows, trained, classes, cells)


def _start(experiment: Experiment, *, is_started: bool) -> None:
    settings, task, data_dir = (
        experiment.settings,
        experiment.recipe.task,
        experiment.corpus.data_dir,
    )
    inputs = _inputs(settings, experiment.recipe, experiment.corpus)
    checksums = [record["sha256"] for record in inputs.values()]
    hosts.check_agreement(
        digest([settings.identity(), checksums, is_started]), "config, data or folder"
    )

    @folders.starting(experiment.folder.path)
    def write() -> None:
        experiment.trainable.save(experiment.folder.assets)
        experiment.folder.start(
            settings,
            labels=task.labels,
            texts=task.num_text_fields,
            group_column=groups.group_column(settings, experiment.corpus.splits["train"]),
            inputs=inputs,
            data_dir=data_dir and str(data_dir.resolve()),
            devices=experiment.devices.describe(),
        )

    if is_started:
        experiment.folder.warn_of_other_rows(inputs)
    else:
        hosts.on_primary(write)


def _inputs(settings: Settings, recipe: Components, corpus: Corpus) -> dict[str, dict[str, Any]]:
    inputs = {name: split.describe() for name, split in corpus.splits.items()}
    inputs |= recipe.architecture.describe_inputs(corpus.data_dir)
    for spec in settings.shortcuts:
        kind, path = specs.split(spec)
        if kind in ("file", "wordlist"):
            inputs[spec] = {"source": path, "sha256": DataFile.at(path).sha256()}
    return inputs
