"""The earlier runs that a run learns from."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from debias_jax.addresses import import_object
from debias_jax.architectures.partly_frozen import PartlyFrozenModel
from debias_jax.parts import Encoded, Stage, Task
from debias_jax.parts.method import Params
from debias_jax.progress import silenced
from debias_jax.runs import output_layer
from debias_jax.runs.components import Components
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.resolve import resolve_stored
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.splits import read_corpus
from debias_jax.runs.trained import TrainedModel, trained_params
from debias_jax.settings import Settings
from debias_jax.shortcuts.strength import balanced_share, is_near_chance
from debias_jax.training.devices import Devices
from debias_jax.training.objective import Objective
from debias_jax.training.setup import make_predictor

_log = logging.getLogger(__name__)

SOLVED = "question(s) that a probe solves, dropped from training"

_CHANCE_WITHOUT_CLASSES = 0.1
"""A reader that picks its spans at random gets an F1 of a few percent."""
_PLAIN = {
    "method": "none",
    "options.method": {},
    "strength": 1.0,
    "with_baseline": False,
    "train.only_unsolved": False,
}


@dataclasses.dataclass(frozen=True)
class FinishedStage:
    """A `TrainedStage`. It reads the run's own encoded rows, so the two must share a featurizer."""

    folder: RunFolder
    trainable: PartlyFrozenModel
    rows: Encoded
    examples: Sequence[Any]

    def log_probs(self, rows: Encoded | None = None) -> list[np.ndarray]:
        if rows is not None:
            return self._predict(self._objective.predict, rows)["log_probs"]
        outputs, task = self._predict(self._objective.predict, self.rows), self.trainable.task
        examples = self.examples
        predictions = task.decode(examples, self.rows, outputs)
        warn_of_weak_teacher(self.folder.path.name, task, examples, predictions)
        return outputs["log_probs"]

    def hidden(self) -> np.ndarray:
        return np.array(self._predict(self._objective.summarize, self.rows)["summary"])

    def is_unseen(self) -> np.ndarray:
        corpus = self.trainable.corpus
        with silenced():
            stage = read_corpus(self._settings, self._components, corpus.data_dir, corpus.labels)
        seen = {(example.id, example.texts) for example in stage.train}
        return np.array([(example.id, example.texts) not in seen for example in self.examples])

    def with_output_layer(self, kernel: np.ndarray, bias: np.ndarray) -> Params:
        return output_layer.replaced(self._params, kernel, bias)

    def _predict(self, predict: Callable[..., Any], rows: Encoded) -> dict[str, list[np.ndarray]]:
        runtime, packs = self._settings.runtime, self._model.reads_packed
        predictor = make_predictor(runtime, predict, Devices(), reads_packed=packs)
        return predictor(self._params, rows, f"Asking the {self.folder.path.name}")

    @functools.cached_property
    def _params(self) -> Params:
        return trained_params(self.folder)

    @functools.cached_property
    def _settings(self) -> Settings:
        return self.folder.settings()

    @functools.cached_property
    def _components(self) -> Components:
        # The stage's config was checked against the user's, so it names no code that they did not.
        return resolve_stored(self._settings, trust_code=True)

    @functools.cached_property
    def _model(self) -> PartlyFrozenModel:
        return dataclasses.replace(self.trainable, architecture=self._components.architecture)

    @functools.cached_property
    def _objective(self) -> Objective:
        return self._components.objective(self._model.module, self._settings.train)


def settings_of_stage(settings: Settings, stage: Stage) -> Settings:
    return settings.with_keys(_PLAIN | dict(stage.overrides))


def drop_solved(prepared: Prepared, folder: RunFolder) -> None:
    """Drops the training questions that the baseline solves by a heuristic (Vasko, section 3.4).

    A resumed run keeps its first choice, which other devices might round differently.
    """
    train = prepared.corpus.splits["train"]
    if folder.is_started:
        train.drop(folder.record()["inputs"]["train"]["remarks"].get(SOLVED, []), SOLVED)
        return
    baseline = TrainedModel.load(folder.baseline, prepared.data_dir, trust_code=True)
    select: Any = import_object(str(baseline.task.data_selection))
    train.drop(select(baseline, train.examples, prepared.data_dir), SOLVED)


def warn_of_weak_teacher(name: str, task: Task, examples: Sequence[Any], predictions: Any) -> None:
    """`predictions` are a stage's, on the training examples that it is to teach."""
    outcomes = task.outcomes(examples, predictions)
    classes = task.classes(examples)
    scores = np.array([outcome.score for outcome in outcomes])
    if classes is None:
        score = float(scores.mean())
        is_weak = score < _CHANCE_WITHOUT_CLASSES
    else:
        score = balanced_share(scores, classes[[outcome.row for outcome in outcomes]])
        is_weak = is_near_chance(score, classes)
    if is_weak:
        _log.warning(
            "The teacher in %s/ is near chance: it scores %.1f%% on the training rows%s. It has "
            "little to teach. Train for longer, or use a method that needs no teacher.",
            name,
            100 * score,
            "" if classes is None else ", averaged over the classes",
        )
