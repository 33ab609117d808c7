"""A main model in a folder of its own: writing one, and loading one or a hub model."""

import filecmp
import shutil
import tempfile
from pathlib import Path
from typing import Any

from debias_jax.errors import UserError
from debias_jax.runs import hub_models
from debias_jax.runs.run_folder import RunFolder, read_versioned, write_versioned
from debias_jax.runs.trained import TrainedModel, stored_parts
from debias_jax.settings import code_file
from debias_jax.storage import folders, weights
from debias_jax.storage.files import folder_at
from debias_jax.training.objective import COLLECTIONS

_RECORD = "debias_jax.json"
_WEIGHTS = "model.safetensors"
_COLLECTIONS = "collections.safetensors"


def export(model: TrainedModel, output: Path) -> bool:
    """Returns whether the folder also loads in `transformers`."""
    settings, task = model.settings, model.task
    config = settings.model_dump(mode="json")
    if folders.EXPORT.read(output):
        if not _holds(output, model):
            raise UserError(f"{output} holds another model. Delete it, or give another --output.")
    elif output.is_file() or (output.is_dir() and any(output.iterdir())):
        raise UserError(f"{output} holds other files. Give --output a new or empty folder.")
    write_versioned(
        output / _RECORD, {"config": config, "labels": task.labels, "texts": task.num_text_fields}
    )
    model.featurizer.save(output / "assets")
    for file in filter(None, map(code_file, [settings.task, settings.model])):
        shutil.copyfile(file, output / "assets" / file.name)
    if COLLECTIONS in model.params:
        weights.save_tree(output / _COLLECTIONS, model.params[COLLECTIONS])
    return model.recipe.architecture.export(model.params["model"], task, model.featurizer, output)


def _holds(export: Path, model: TrainedModel) -> bool:
    """Whether an export is of this very model, or was cut off before it had any weights."""
    if not (export / _WEIGHTS).exists():
        return True
    if tuple(read_versioned(export / _RECORD)["labels"]) != model.task.labels:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        architecture, params = model.recipe.architecture, model.params["model"]
        architecture.export(params, model.task, model.featurizer, Path(scratch))
        return filecmp.cmp(export / _WEIGHTS, Path(scratch, _WEIGHTS), shallow=False)


def load(
    name: str,
    data_dir: Path | None = None,
    features: str | None = None,
    *,
    trust_code: bool = False,
    configure_jax: bool = True,
) -> TrainedModel:
    """A run, an export, or a `transformers` classifier or reader by its folder or hub name."""
    folder = folder_at(name)
    if RunFolder(folder).is_started:
        return TrainedModel.load(
            RunFolder(folder),
            data_dir,
            features,
            trust_code=trust_code,
            configure_jax=configure_jax,
        )
    if not (folder / _RECORD).is_file():
        return hub_models.load(name, features, configure_jax=configure_jax)
    if not (folder / _WEIGHTS).is_file():
        raise UserError(f"{folder} has no model.safetensors. Export the run again.")
    record = _with_own_code(read_versioned(folder / _RECORD), folder / "assets")
    settings, recipe = stored_parts(
        record, features, trust_code=trust_code, configure_jax=configure_jax
    )
    featurizer = recipe.architecture.load_featurizer(folder / "assets", data_dir)
    params = {"model": recipe.architecture.load_export(recipe.task, featurizer, folder)}
    if (folder / _COLLECTIONS).is_file():
        params[COLLECTIONS] = weights.load_tree(folder / _COLLECTIONS)
    return TrainedModel(settings, recipe, featurizer, params)


def _with_own_code(record: dict[str, Any], assets: Path) -> dict[str, Any]:
    """Where a part's file is gone, as on another machine, the export's copy stands in."""
    config = dict(record["config"])
    for key in ("task", "model"):
        if (file := code_file(config[key])) and not file.is_file():
            config[key] = config[key].replace(str(file), str(assets.absolute() / file.name))
    return record | {"config": config}
