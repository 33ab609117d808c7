"""Runs an experiment from its data to its scores, or resumes it."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np

from debias_jax.data import sources
from debias_jax.data.examples import Split
from debias_jax.data.ragged import Ragged
from debias_jax.experiments import assembly
from debias_jax.experiments.biases import bias_log_probs
from debias_jax.experiments.run_folder import RunFolder, Scores
from debias_jax.experiments.settings import Settings
from debias_jax.experiments.splits import label_names, read_splits
from debias_jax.tasks.interface import Encoded, Task
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Objective, Params

_log = logging.getLogger(__name__)


def train(settings: Settings, workdir: Path, data_dir: Path | None = None) -> list[RunFolder]:
    """Returns the finished run, after its plainly trained baseline if `with_baseline` is set."""
    runs = [(settings, RunFolder(workdir))]
    if settings.with_baseline and settings.method != "none":
        plain = settings.model_copy(update={"method": "none", "with_baseline": False})
        runs.insert(0, (plain, RunFolder(workdir / "baseline")))
    for own_settings, folder in runs:
        folder.check_settings(own_settings)
    for own_settings, folder in runs:
        _log.info("Run %s, method %s, in %s", own_settings.name, own_settings.method, folder.path)
        experiment = prepare(own_settings, folder, data_dir)
        if folder.is_finished:
            _log.info("This run has already finished.")
        else:
            experiment.run()
    return [folder for _, folder in runs]


@dataclasses.dataclass(frozen=True)
class Experiment:
    settings: Settings
    folder: RunFolder
    devices: Devices
    task: Task
    objective: Objective
    splits: dict[str, Split]
    bias_log_probs: dict[str, Ragged]
    encoded: dict[str, Encoded]

    def run(self) -> None:
        settings, runtime = self.settings, self.settings.runtime
        trainer = assembly.make_trainer(
            settings, self.objective, self.encoded["train"], self.devices
        )
        with contextlib.ExitStack() as stack:
            checkpoints = stack.enter_context(Checkpoints(self.folder.checkpoints))
            if checkpoints.latest_step is None:
                state = trainer.initial_state(settings.seed, assembly.pretrained_params(settings))
            else:
                state = checkpoints.restore(trainer.abstract_state)
                _log.info("Resuming after step %d", state.step)
            monitor = Monitor(
                self.folder.events,
                start=int(state.step),
                log_every=runtime.log_every,
                gated=self.objective.method.gated,
            )
            stack.callback(monitor.close)

            def watch_dev(params: Params) -> None:
                if runtime.eval_at_checkpoints and "dev" in self.splits:
                    self._evaluate(params, ["dev"], monitor)

            _log.info("Training for %s steps on %s", f"{trainer.steps:,}", self.devices)
            state = trainer.run(
                state,
                checkpoints,
                monitor,
                checkpoint_every=runtime.checkpoint_every,
                on_checkpoint=watch_dev,
            )
            results = self._evaluate(state.params, self.splits.keys() - {"train"}, monitor)
        self.folder.finish(*results)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return assembly.make_predictor(self.settings, self.objective, self.devices)

    def _evaluate(
        self, params: Params, names: Collection[str], monitor: Monitor
    ) -> tuple[Scores, Scores]:
        """Scores the main model alone, and writes its predictions."""
        metrics, diagnostics = {}, {}
        for name in (name for name in self.splits if name in names):
            examples, encoded = self.splits[name].examples, self.encoded[name]
            outputs = self._predictor(params, encoded, f"Scoring {name}")
            predictions = self.task.decode(examples, encoded, outputs.pop("log_probs"))
            self.task.write(self.folder.predictions, name, examples, predictions)
            metrics[name] = self.task.score(examples, predictions)
            gates = np.array(outputs["gate"]) if "gate" in outputs else None
            diagnostics[name] = self.task.diagnose(
                examples, predictions, self.bias_log_probs[name], gates
            ) | {key: float(np.mean(values)) for key, values in outputs.items()}
            monitor.record(name, metrics[name] | diagnostics[name])
        return metrics, diagnostics


def prepare(settings: Settings, folder: RunFolder, data_dir: Path | None) -> Experiment:
    """Reads the data, fits the bias-only model, encodes every split and starts the folder."""
    needs_vectors = settings.model != "transformer" or settings.bias == "overlap"
    vector_source = [settings.words.vectors] if needs_vectors else []
    sources.fetch_missing([*settings.sources.values(), *vector_source], data_dir)
    splits = read_splits(settings, data_dir, settings.sources)
    inputs = {name: split.describe() for name, split in splits.items()}
    if folder.is_started:
        folder.check_inputs(inputs)

    devices = assembly.start_devices(settings)
    texts = len(splits["train"].examples[0].texts)
    task = assembly.make_task(settings, label_names(splits["train"], settings), texts)
    for split in splits.values():
        task.check(split)
    vectors = functools.cache(lambda: assembly.load_vectors(settings, splits, data_dir))
    if folder.is_started:
        featurizer = assembly.saved_featurizer(settings, folder.assets)
    else:
        featurizer = assembly.new_featurizer(settings, splits["train"], vectors)
    bias = bias_log_probs(settings.bias, splits, task.labels, vectors)
    encoded = {name: task.encode(splits[name].examples, featurizer, bias[name]) for name in splits}

    if not folder.is_started:
        featurizer.save(folder.assets)
        folder.start(
            settings,
            labels=task.labels,
            texts=task.texts,
            inputs=inputs,
            data_dir=data_dir and str(data_dir.resolve()),
            devices=devices.describe(),
        )
    objective = assembly.make_objective(settings, task, featurizer)
    return Experiment(settings, folder, devices, task, objective, splits, bias, encoded)
