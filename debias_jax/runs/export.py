"""Writes a main model into a folder of its own, which can be handed to others."""

import filecmp
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from debias_jax.errors import UserError
from debias_jax.runs.stored_model import StoredModel
from debias_jax.runs.trained import TrainedModel
from debias_jax.settings import code_file, without_folder
from debias_jax.storage import folders, weights
from debias_jax.storage.files import write_text
from debias_jax.storage.migrations import read_versioned, write_versioned
from debias_jax.training.objective import COLLECTIONS

RECORD = "debias_jax.json"
WEIGHTS = "model.safetensors"
COLLECTIONS_FILE = "collections.safetensors"
CARD = "README.md"
_HELPER_KEYS = ("helpers.tagger", "helpers.sentence_encoder")


def write(
    model: StoredModel, output: Path, verdict: dict[str, Any] | None = None, card: str | None = None
) -> bool:
    """Writes the export, and returns whether it also loads in `transformers`."""
    trained = model.trained
    if folders.EXPORT.read(output):
        if not _holds(output, trained):
            raise UserError(f"{output} holds another model. Delete it, or give another --output.")
    elif output.is_file() or (output.is_dir() and any(output.iterdir())):
        raise UserError(f"{output} holds other files. Give --output a new or empty folder.")
    if trained.record is not None:
        write_versioned(output / RECORD, _record(trained, output) | {"verdict": verdict})
        _write_assets(model, output / "assets")
    # A card that is there already may be the user's own by now.
    if card is not None and not (output / CARD).exists():
        write_text(output / CARD, card)
    if COLLECTIONS in trained.params:
        weights.save_tree(output / COLLECTIONS_FILE, trained.params[COLLECTIONS])
    return _write_weights(trained, output)


def _record(model: TrainedModel, output: Path) -> dict[str, Any]:
    settings, task = model.settings, model.task
    unread: dict[str, object] = {"options.bias": {}, "options.method": {}}
    portable = settings.with_keys(
        unread | {"shortcuts": list(map(without_folder, settings.shortcuts))}
    )
    portable = portable.portable("words.vectors", "vqa.features", *_HELPER_KEYS)
    record: dict[str, Any] = {"config": portable.model_dump(mode="json"), "labels": task.labels}
    record |= {"texts": task.num_text_fields, "group_columns": model.group_columns}
    features = settings.vqa.features
    if features in model.components.architecture.sources and Path(features).exists():
        record["features"] = os.path.relpath(features, output)
    return record


def _write_assets(model: StoredModel, assets: Path) -> None:
    trained = model.trained
    trained.featurizer.save(assets)
    trained.task.save(assets)
    if model.seen is not None:
        model.seen.save(assets)
    assert trained.folder is not None
    for file in filter(None, map(code_file, [trained.settings.task, trained.settings.model])):
        copy = trained.folder / "assets" / file.name
        if not (assets / file.name).exists():
            shutil.copyfile(copy if copy.is_file() else file, assets / file.name)


def _write_weights(model: TrainedModel, folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    architecture = model.components.architecture
    return architecture.export(model.params["model"], model.task, model.featurizer, folder)


def _holds(export: Path, model: TrainedModel) -> bool:
    """Whether an export is of this very model, or was cut off before it had any weights."""
    if not (export / WEIGHTS).exists():
        return True
    if tuple(read_versioned(export / RECORD)["labels"]) != model.task.labels:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        _write_weights(model, Path(scratch))
        return filecmp.cmp(export / WEIGHTS, Path(scratch, WEIGHTS), shallow=False)
