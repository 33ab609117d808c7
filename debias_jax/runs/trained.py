"""A trained main model on its own: no bias, no gate and no training data."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.architectures.trainable import with_frozen
from debias_jax.errors import UserError
from debias_jax.parts import Split, Task
from debias_jax.parts.architecture import Featurizer
from debias_jax.parts.method import Params
from debias_jax.runs import hardware, output_layer
from debias_jax.runs.recipe import Components
from debias_jax.runs.resolve import resolve_stored
from debias_jax.runs.run_folder import RunFolder, read_versioned
from debias_jax.settings import Settings
from debias_jax.storage import cache, weights
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import COLLECTIONS, Objective
from debias_jax.training.serving import Server
from debias_jax.training.setup import make_predictor

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    settings: Settings
    recipe: Components
    featurizer: Featurizer
    params: Params
    """The main model's under `model`, and any other variables of it under `collections`."""

    @classmethod
    def load(
        cls,
        folder: RunFolder,
        data_dir: Path | None = None,
        features: str | None = None,
        *,
        trust_code: bool = False,
        configure_jax: bool = True,
    ) -> "TrainedModel":
        settings, recipe = stored_parts(
            folder.record(), features, trust_code=trust_code, configure_jax=configure_jax
        )
        params = trained_params(folder)
        if folder.is_finished and settings.has_decision_rule:
            offsets = np.array(read_versioned(folder.decision)["offsets"])
            params = output_layer.shifted(params, offsets)
        params["model"] = with_frozen(params["model"], folder.assets)
        featurizer = recipe.architecture.load_featurizer(folder.assets, folder.data_dir(data_dir))
        return cls(settings, recipe, featurizer, params)

    @property
    def task(self) -> Task:
        return self.recipe.task

    @functools.cached_property
    def objective(self) -> Objective:
        module = self.recipe.architecture.module(self.task, self.featurizer)
        return self.recipe.objective(module, self.settings.train)

    @functools.cached_property
    def predictor(self) -> Predictor:
        runtime, packs = self.settings.runtime, self.recipe.architecture.reads_packed
        return make_predictor(runtime, self.objective.predict, Devices(), reads_packed=packs)

    @functools.cached_property
    def server(self) -> Server:
        batch_size = self.settings.runtime.eval_batch_size
        limit = self.recipe.architecture.padding_limit
        return Server(self.objective.predict, self.params, batch_size, limit)

    def with_columns(self, text: tuple[str, ...], label: str | None = None) -> "TrainedModel":
        """The same model, which reads a table by these names where they are given."""
        columns = self.recipe.columns
        columns = columns._replace(text=text or columns.text, label=label or columns.label)
        return dataclasses.replace(self, recipe=dataclasses.replace(self.recipe, columns=columns))

    def read(
        self, source: str, data_dir: Path | None, *, labelled: bool, encoding: str | None = None
    ) -> Split:
        """Reads a source by the columns that the model was trained with, in its own encoding."""
        columns = self.recipe.columns._replace(encoding=encoding)
        return self.task.read(source, data_dir, name="dev", labelled=labelled, columns=columns)

    def predict(self, split: Split) -> Any:
        """It first spells the split's labels as the model does."""
        self.task.align_labels(split)
        encoded = self.task.encode(split.examples, self.featurizer)
        return self.task.decode(split.examples, encoded, self.predictor(self.params, encoded))

    def serve(self, examples: Sequence[Any]) -> Any:
        """`predict` for a program that calls again and again. It leaves nothing on disk."""
        task, server = self.task, self.server
        run = server.one_by_one if len(examples) == 1 else server.in_batches
        with cache.bypassed():
            if len(examples) == 1 and not server.is_warm:
                short = task.example("", ("a",) * task.num_text_fields)
                server.warm_up(task.encode([short], self.featurizer))
            encoded = task.encode(examples, self.featurizer)
            return task.decode(examples, encoded, run(encoded))


def trained_params(folder: RunFolder) -> Params:
    """What training made of the main model, with no frozen weight and no decision rule."""
    from debias_jax.training.checkpoints import Checkpoints  # An export needs no Orbax.

    params: Params | None
    if folder.trials.exists():
        params = weights.load_tree(folder.best)
    else:
        with Checkpoints(folder.checkpoints, read_only=True) as checkpoints:
            params = checkpoints.params()
    if params is None:
        raise UserError(f"{folder.path} has no checkpoint yet. Run its training again.")
    if not folder.is_finished:
        _log.warning("The run is unfinished, so what it has learned so far is used.")
    return {name: params[name] for name in ("model", COLLECTIONS) if name in params}


def stored_parts(
    record: dict[str, Any], features: str | None, *, trust_code: bool, configure_jax: bool
) -> tuple[Settings, Components]:
    """From the record of a run or an export. `features` has other images than the training's.

    With `configure_jax`, it sets the process's CPU devices and its cache of compiled programs.
    """
    # The device count that it was trained with was meant for another machine.
    keys = {"runtime.cpu_devices": None} | ({"vqa.features": features} if features else {})
    settings = Settings.model_validate(record["config"])
    here = settings.with_keys(keys)
    recipe = resolve_stored(here, trust_code=trust_code)
    if features and features not in recipe.architecture.sources:
        raise UserError("--features is for visual questions, and this model reads text. Remove it.")
    if configure_jax:
        hardware.start_devices(hardware.cpu_devices(here, recipe.architecture))
    return settings, recipe.with_labels(tuple(record["labels"]), record["texts"])
