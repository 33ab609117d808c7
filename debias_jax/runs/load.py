"""Loads a run, an export, or a classifier or reader that `transformers` saved."""

import os
from pathlib import Path

import jax
import numpy as np

from debias_jax.architectures.checkpoint import load_checkpoint
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import Activation, checked_activation
from debias_jax.errors import UserError
from debias_jax.methods.plain import plain
from debias_jax.parts import Task
from debias_jax.parts.variant import Variant
from debias_jax.runs import export, hardware
from debias_jax.runs.components import Components
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.stored_model import StoredModel
from debias_jax.runs.trained import TrainedModel, stored_components
from debias_jax.storage import cache, weights
from debias_jax.storage.files import digest, folder_at
from debias_jax.storage.migrations import read_versioned
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.tasks.multi_label import MultiLabelTask
from debias_jax.tasks.spans import SpanTask
from debias_jax.training.objective import COLLECTIONS


def load_model(
    name: str,
    data_dir: Path | None = None,
    features: str | None = None,
    *,
    trust_code: bool = False,
    activation: Activation | None = None,
    configure_jax: bool = False,
) -> StoredModel:
    """Opens a folder or a hub name.

    Args:
        features: Other images than the training's, for visual questions.
        configure_jax: Whether to set the process's CPU devices and its cache of programs.
    """
    folder = folder_at(name)
    options = {"trust_code": trust_code, "configure_jax": configure_jax}
    if RunFolder(folder).is_started:
        trained = TrainedModel.load(RunFolder(folder), data_dir, features, **options)
        data_dir = RunFolder(folder).data_dir(data_dir)
    elif (folder / export.RECORD).is_file():
        trained = _of_export(folder, data_dir, features, **options)
    elif features:
        raise UserError("--features is for visual questions, and this model reads text. Remove it.")
    else:
        if configure_jax:
            hardware.start_devices()
        return _of_checkpoint(name, data_dir, activation)
    return _of_trained(name, trained, activation, data_dir)


def _of_trained(
    name: str, trained: TrainedModel, activation: Activation | None, data_dir: Path | None
) -> StoredModel:
    """A model that this library trained. It is known by the hash of its parameters."""
    task = trained.task
    if task.is_classification:
        activation = checked_activation(
            "sigmoid" if task.is_multi_label else "softmax", activation, name
        )
    arrays = {
        jax.tree_util.keystr(p): np.asarray(a) for p, a in jax.tree.leaves_with_path(trained.params)
    }
    origin = {"source": name, "sha256": digest(cache.fingerprint(arrays))}
    has_order = trained.settings.mends  # Its labels are as the original's maker numbered them.
    return StoredModel(
        name, origin, task.labels, activation, trained, data_dir, has_order=has_order
    )


def _of_export(
    folder: Path,
    data_dir: Path | None,
    features: str | None,
    *,
    trust_code: bool,
    configure_jax: bool,
) -> TrainedModel:
    if not (folder / export.WEIGHTS).is_file():
        raise UserError(f"{folder} has no {export.WEIGHTS}. Export the run again.")
    record, assets = read_versioned(folder / export.RECORD), folder / "assets"
    if not features and record.get("features"):
        features = os.path.normpath(folder / record["features"])
    components = stored_components(
        record, assets, features, trust_code=trust_code, configure_jax=configure_jax
    )
    featurizer = components.architecture.load_featurizer(assets, data_dir)
    params = {"model": components.architecture.load_export(components.task, featurizer, folder)}
    if (folder / export.COLLECTIONS_FILE).is_file():
        params[COLLECTIONS] = weights.load_tree(folder / export.COLLECTIONS_FILE)
    return TrainedModel(components, featurizer, params, folder, record)


def _of_checkpoint(name: str, data_dir: Path | None, activation: Activation | None) -> StoredModel:
    checkpoint = load_checkpoint(name, data_dir)
    activation = checked_activation(checkpoint.activation, activation, name)
    task: Task = SpanTask()
    if not checkpoint.is_reader:
        kind = MultiLabelTask if activation == "sigmoid" else ClassificationTask
        # Its config does not say whether it was trained on texts or on pairs.
        task = kind(labels=checkpoint.labels, num_text_fields=None)
    architecture = checkpoint.architecture
    components = Components(architecture.adapt(task), architecture, Variant(), Columns(), plain())
    trained = TrainedModel(components, checkpoint.featurizer, {"model": checkpoint.params})
    return StoredModel(
        name, checkpoint.origin, checkpoint.labels, activation, trained, data_dir, has_order=True
    )
