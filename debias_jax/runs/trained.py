"""A trained main model on its own: no bias, no gate and no training data."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.architectures.partly_frozen import with_frozen
from debias_jax.errors import UserError
from debias_jax.parts import Split, Task
from debias_jax.parts.architecture import Featurizer
from debias_jax.parts.method import Params
from debias_jax.progress import silenced
from debias_jax.runs import hardware, output_layer
from debias_jax.runs.components import Components
from debias_jax.runs.resolve import resolve_stored
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import RuntimeSettings, Settings, code_file
from debias_jax.storage import cache, weights
from debias_jax.storage.migrations import Record, read_versioned
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import COLLECTIONS, Objective
from debias_jax.training.setup import make_predictor

_log = logging.getLogger(__name__)

_CHECKPOINT_RUNTIME = RuntimeSettings(eval_batch_size=16)


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    components: Components
    featurizer: Featurizer
    params: Params
    """The main model's under `model`, and any other variables of it under `collections`."""
    folder: Path | None = None
    """The run or the export. A model that `transformers` saved has none."""
    record: Record | None = None
    """That folder's record."""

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
        record = folder.record()
        components = stored_components(
            record, folder.assets, features, trust_code=trust_code, configure_jax=configure_jax
        )
        params = final_params(folder)
        params["model"] = with_frozen(params["model"], folder.assets)
        architecture = components.architecture
        featurizer = architecture.load_featurizer(folder.assets, folder.data_dir(data_dir))
        return cls(components, featurizer, params, folder.path, record)

    @property
    def task(self) -> Task:
        return self.components.task

    @functools.cached_property
    def settings(self) -> Settings:
        """The config that trained it."""
        assert self.record is not None
        return Settings.model_validate(self.record["config"])

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple((self.record or {}).get("group_columns") or ())

    @functools.cached_property
    def objective(self) -> Objective:
        module = self.components.architecture.module(self.task, self.featurizer)
        return self.components.objective(module, self.settings.train if self.record else None)

    @functools.cached_property
    def predictor(self) -> Predictor:
        packs = self.components.architecture.reads_packed
        return make_predictor(self._runtime, self.objective.predict, Devices(), reads_packed=packs)

    @functools.cached_property
    def _server(self) -> Predictor:
        limit = self.components.architecture.padding_limit
        return Predictor.for_requests(self.objective.predict, self._runtime.eval_batch_size, limit)

    def predict(self, split: Split) -> Any:
        """The task's predictions for these examples."""
        encoded = self.task.encode(split.examples, self.featurizer)
        return self.task.decode(split.examples, encoded, self.predictor(self.params, encoded))

    def serve(self, examples: Sequence[Any], decode: Callable[..., Any] | None = None) -> Any:
        """`predict` for a program that calls again and again. It leaves nothing on disk."""
        with cache.bypassed():
            encoded = self.task.encode(examples, self.featurizer)
            return (decode or self.task.decode)(
                examples, encoded, self._server(self.params, encoded)
            )

    def truncated(self, examples: Sequence[Any]) -> int | None:
        """How many of these are cut at the token limit, if the model has one."""
        with cache.bypassed(), silenced():
            return getattr(self.task.encode(examples, self.featurizer).texts, "truncated", None)

    @property
    def _runtime(self) -> RuntimeSettings:
        return self.settings.runtime if self.record else _CHECKPOINT_RUNTIME


def trained_params(folder: RunFolder) -> Params:
    """What training made of the main model, with no frozen weight and no decision rule."""
    from debias_jax.training.checkpoints import Checkpoints  # An export needs no Orbax.

    params: Params | None
    if folder.trials.exists() or folder.strength.exists():
        params = weights.load_tree(folder.best)
    else:
        with Checkpoints(folder.checkpoints, read_only=True) as checkpoints:
            params = checkpoints.params()
    if params is None:
        raise UserError(f"{folder.path} has no checkpoint yet. Run its training again.")
    if not folder.is_finished:
        _log.warning("The run is unfinished, so what it has learned so far is used.")
    return {name: params[name] for name in ("model", COLLECTIONS) if name in params}


def final_params(folder: RunFolder) -> Params:
    """The trained parameters, with the run's decision rule folded in."""
    params = trained_params(folder)
    if folder.is_finished and folder.settings().has_decision_rule:
        return output_layer.shifted(params, np.array(read_versioned(folder.decision)["offsets"]))
    return params


def stored_components(
    record: Record, assets: Path, features: str | None, *, trust_code: bool, configure_jax: bool
) -> Components:
    """The parts of a run's or an export's main model. A user's are made by the folder's copy.

    Args:
        features: Other images than the training's.
        configure_jax: Whether to set the process's CPU devices and its cache of programs.
    """
    settings = Settings.model_validate(record["config"])
    # The device count that it was trained with was meant for another machine.
    keys = {"runtime.cpu_devices": None} | ({"vqa.features": features} if features else {})
    for key in ("task", "model"):
        address = getattr(settings, key)
        if (file := code_file(address)) and (assets / file.name).is_file():
            keys[key] = address.replace(str(file), str(assets / file.name))
    settings = settings.with_keys(keys)
    components = resolve_stored(settings, trust_code=trust_code)
    if features and features not in components.architecture.sources:
        raise UserError("--features is for visual questions, and this model reads text. Remove it.")
    if configure_jax:
        hardware.start_devices(hardware.cpu_devices(settings, components.architecture))
    components = dataclasses.replace(components, task=components.task.load(assets))
    return components.with_labels(tuple(record["labels"]), record["texts"])
