"""One run that is ready to train: its steps, its decision rule and its scores."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from debias_jax.architectures.partly_frozen import PartlyFrozenModel
from debias_jax.parts import Encoded, Method, Stage, Task, TrainingData
from debias_jax.parts.method import Params, TrainedStage
from debias_jax.progress import silenced
from debias_jax.runs import decision, output_layer, reading_rule, strength
from debias_jax.runs.early_stopping import EarlyStopping
from debias_jax.runs.evaluation import Evaluation, with_averages, with_domain_accuracy
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.stages import FinishedStage
from debias_jax.runs.workshop import Workshop
from debias_jax.settings import HOLDOUT, Settings
from debias_jax.storage.files import digest
from debias_jax.training import hosts
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.loop import Trainer
from debias_jax.training.monitor import History, Monitor
from debias_jax.training.objective import Objective
from debias_jax.training.packing import can_pack
from debias_jax.training.setup import make_predictor, make_trainer
from debias_jax.training.step import TrainState

_log = logging.getLogger(__name__)


LoadStage = Callable[[RunFolder, PartlyFrozenModel, Encoded, list[Any]], TrainedStage]


@dataclasses.dataclass(frozen=True)
class Run:
    """One method on prepared data."""

    settings: Settings
    prepared: Prepared
    folder: RunFolder
    devices: Devices
    objective: Objective
    encoded: dict[str, Encoded]
    """The prepared rows, with whatever the method has added to those of `train`."""
    derived: Params | None = None
    """The main model's parameters, if its method made them with no training step."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        method: Method,
        prepared: Prepared,
        folder: RunFolder,
        devices: Devices,
        load_stage: LoadStage = FinishedStage,
    ) -> "Run":
        """Traces the parts once, so that a faulty one is refused before a folder is bound to it."""
        task = prepared.task
        decision.check_rule(settings, task.labels, is_multi_label=task.is_multi_label)
        data = _training_data(prepared, folder, load_stage)
        encoded = prepared.encoded | {"train": method.prepare(data)}
        derived = method.params_from_stages(data) if method.params_from_stages else None
        components = dataclasses.replace(prepared.components, method=method)
        objective = components.objective(prepared.model.module, settings.train)
        run = cls(settings, prepared, folder, devices, objective, encoded, derived)
        reading_rule.check_divisor(components)
        params = run.trainer.abstract_state.params
        if settings.has_decision_rule:
            output_layer.find(params, len(task.labels))
        return run

    @functools.cached_property
    def trainer(self) -> Trainer:
        settings = self.settings
        module, rows, used = self.objective.model, self.encoded["train"], None
        if settings.runtime.pack:
            module, rows, used = self.prepared.model.prune_vocabulary(rows)
        return make_trainer(
            settings.train,
            dataclasses.replace(self.objective, model=module),
            rows,
            self.devices,
            seed=settings.seed,
            max_shapes=settings.runtime.most_shapes(self.devices.platform),
            sampling_weights=rows.sampling_weights,
            # Length gives the domain away, and the losses over a batch's domains need them mixed.
            group_by_length=len(settings.training_sources) == 1,
            pack=settings.runtime.pack and self.prepared.model.reads_packed and can_pack(rows),
            used=used,
        )

    @functools.cached_property
    def predictor(self) -> Predictor:
        runtime, packs = self.settings.runtime, self.prepared.model.reads_packed
        return make_predictor(runtime, self.objective.predict, self.devices, reads_packed=packs)

    @property
    def scored(self) -> list[str]:
        return [name for name in self.encoded if name != "train"]

    def train(self, *, is_stage: bool = False) -> None:
        """Trains, fits the decision rule and writes the scores.

        Args:
            is_stage: Holds back warnings about the scores, which would pass for the run's own.
        """
        with Checkpoints(self.folder.checkpoints) as checkpoints:
            if (params := self._params_without_steps()) is None:
                params, monitor = self._train(checkpoints)
                params = strength.applied(params, self.settings, self.prepared, self.folder)
            else:
                monitor = self._monitor(0)
                step, seed = jnp.int32(0), jnp.int32(self.settings.seed)
                checkpoints.save(TrainState(step, seed, params, [], []))
        with silenced() if is_stage else contextlib.nullcontext():
            params = self._decide(params)
            self._finish(params, self._task_with_rule(params), monitor)

    def _params_without_steps(self) -> Params | None:
        if not self.objective.method.is_untrained:
            return self.derived
        first = self.trainer.initial_state(self.settings.seed, self.prepared.model.pretrained())
        return self.trainer.params(first)

    def _train(self, checkpoints: Checkpoints) -> tuple[Params, Monitor]:
        settings, trainer = self.settings, self.trainer
        stored = trainer.restored_state(checkpoints)
        trainer.compile_ahead(int(stored.step) if stored else 0)
        state = stored or trainer.initial_state(settings.seed, self.prepared.model.pretrained())
        if stored:
            _log.info("Resuming after step %d", stored.step)
        del stored
        for name in self.scored:
            self.predictor.compile_ahead(trainer.abstract_state.params, self.encoded[name])
        hosts.check_agreement(digest([int(state.step), trainer.steps]), "their steps")
        monitor = self._monitor(int(state.step))

        def train(until: int) -> Params:
            nonlocal state
            every, watch = settings.runtime.checkpoint_every, self._watcher(monitor)
            state = trainer.run(
                state,
                checkpoints,
                monitor,
                checkpoint_every=every,
                on_checkpoint=watch,
                until=until,
            )
            return trainer.params(state)

        def score(params: Params) -> float:
            return decision.selection_score(self._held_out(params), settings)

        _log.info("Training for %s steps on %s", f"{trainer.steps:,}", self.devices)
        if settings.train.patience is None:
            return train(trainer.steps), monitor
        every = settings.train.eval_every or trainer.order.steps_per_epoch
        stopping = EarlyStopping(self.folder, settings.train.patience, every, score)
        return stopping.run(trainer.steps, train), monitor

    def _monitor(self, start: int) -> Monitor:
        history = History(self.folder.curves, self.folder.events, start=start)
        every, warning = self.settings.runtime.log_every, self.objective.method.warning
        return Monitor(history, start=start, log_every=every, warning=warning)

    def _watcher(self, monitor: Monitor) -> Callable[[TrainState], None]:
        def watch(state: TrainState) -> None:
            if self.settings.runtime.eval_at_checkpoints:
                params = self.trainer.params(state)
                for name in filter(self.settings.is_in_domain, self.scored):
                    monitor.record(name, _summary(self._evaluate(params, name).metrics()))

        return watch

    def _decide(self, params: Params) -> Params:
        """Folds the decision rule into the output layer, and records it."""
        if not self.settings.has_decision_rule:
            return params
        offsets = decision.fit_offsets(self._held_out(params), self.settings)
        record = {"split": self.settings.choosing_split, "offsets": offsets.tolist()}
        hosts.on_primary(lambda: write_versioned(self.folder.decision, record))
        return output_layer.shifted(params, offsets)

    def _task_with_rule(self, params: Params) -> Task:
        """A reader's task with its threshold and its divisor, which are stored as assets."""
        prepared, name = self.prepared, self.settings.choosing_split
        task = reading_rule.with_divisor(prepared, self.objective.method.bias_power)
        if self.settings.reader.abstains:
            outputs = self.predictor(params, self.encoded[name], f"Scoring {name}")
            examples = prepared.corpus.splits[name].examples
            task = reading_rule.with_threshold(task, examples, self.encoded[name], outputs)
        hosts.on_primary(lambda: task.save(self.folder.assets))
        return task

    def _finish(self, params: Params, task: Task, monitor: Monitor) -> None:
        """Scores the main model alone, and writes the results."""
        metrics, diagnostics, sizes = {}, {}, {}
        for name in self.scored:
            evaluation = self._evaluate(params, name, task)
            hosts.on_primary(
                functools.partial(evaluation.write, self.folder, self.prepared.components.locate)
            )
            metrics[name] = evaluation.metrics()
            diagnostics[name] = evaluation.diagnostics(list(self.settings.training_sources))
            if self.settings.is_in_domain(name):
                diagnostics[name] |= evaluation.beside_ensemble()
            sizes[name] = len(evaluation.outcomes)
            monitor.record(name, _summary(metrics[name]) | diagnostics[name])
        if HOLDOUT in metrics:
            diagnostics[HOLDOUT] |= metrics.pop(HOLDOUT)
        monitor.catch_up()
        metrics = with_averages(metrics, sizes, self.settings)
        diagnostics = with_domain_accuracy(diagnostics, sizes)
        hosts.on_primary(lambda: self.folder.finish(metrics, diagnostics))

    def _held_out(self, params: Params) -> Evaluation:
        return self._evaluate(params, self.settings.choosing_split)

    def _evaluate(self, params: Params, name: str, task: Task | None = None) -> Evaluation:
        prepared, encoded = self.prepared, self.encoded[name]
        outputs = self.predictor(params, encoded, f"Scoring {name}")
        split, biases = prepared.corpus.splits[name], prepared.biases[name]
        return Evaluation.of(
            name, task or prepared.task, split, encoded, biases, outputs, prepared.groups[name]
        )


def _training_data(prepared: Prepared, folder: RunFolder, load_stage: LoadStage) -> TrainingData:
    examples, rows = prepared.taught_examples, prepared.encoded["train"]

    def trained(stage: Stage) -> TrainedStage:
        return load_stage(folder.stage(stage.folder), prepared.model, rows, examples)

    classes, cells = prepared.task.classes(prepared.corpus.train), np.zeros(0, int)
    if classes is not None and (groups := prepared.groups["train"]):
        cells = np.unique(groups.cells(classes)[prepared.taught], return_inverse=True)[1]
    classes = np.zeros(0, int) if classes is None else classes[prepared.taught]
    return TrainingData(examples, rows, trained, classes, cells, Workshop.of(prepared))


def _summary(metrics: dict[str, float]) -> dict[str, float]:
    """The figures that are not of a single class or cell."""
    return {name: value for name, value in metrics.items() if "/" not in name}
