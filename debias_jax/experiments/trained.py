"""A trained main model on its own: no bias, no gate and no training data."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from debias_jax.data import tables
from debias_jax.data.examples import Split
from debias_jax.data.loading import read_split
from debias_jax.errors import UserError
from debias_jax.experiments import assembly
from debias_jax.experiments.run_folder import RunFolder, Scores
from debias_jax.experiments.settings import Settings
from debias_jax.experiments.splits import read_splits
from debias_jax.tasks.interface import Featurizer, Task
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import Params

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    settings: Settings
    task: Task
    featurizer: Featurizer
    predictor: Predictor
    params: Params

    @classmethod
    def load(cls, folder: RunFolder) -> "TrainedModel":
        settings = folder.settings().model_copy(update={"method": "none"})
        devices = assembly.start_devices(settings)
        with Checkpoints(folder.checkpoints, read_only=True) as checkpoints:
            if checkpoints.latest_step is None:
                raise UserError(f"{folder.path} has no checkpoint yet. Run its training again.")
            if not folder.is_finished:
                _log.warning("The run is unfinished. Using step %d.", checkpoints.latest_step)
            params = {"model": checkpoints.params()["model"]}
        record = folder.record()
        task = assembly.make_task(settings, tuple(record["labels"]), record["texts"])
        featurizer = assembly.saved_featurizer(settings, folder.assets)
        objective = assembly.make_objective(settings, task, featurizer)
        predictor = assembly.make_predictor(settings, objective, devices)
        return cls(settings, task, featurizer, predictor, params)

    def predict(self, split: Split) -> Any:
        self.task.check(split)
        encoded = self.task.encode(split.examples, self.featurizer, None)
        log_probs = self.predictor(self.params, encoded)["log_probs"]
        return self.task.decode(split.examples, encoded, log_probs)


def evaluate(folder: RunFolder, source: str | None, data_dir: Path | None) -> Scores:
    """Scores the run's own evaluation splits again, or else `source`, as the split `input`."""
    model = TrainedModel.load(folder)
    settings, recorded = model.settings, folder.record()["data_dir"]
    if data_dir is None and recorded and Path(recorded).is_dir():
        data_dir = Path(recorded)
    if source is None:
        names = [name for name in settings.sources if name != "train"]
        splits = read_splits(settings, data_dir, names, model.task.labels)
    else:
        splits = {"input": read_split(settings.task, source, data_dir, name="dev")}
    return {
        name: model.task.score(split.examples, model.predict(split))
        for name, split in splits.items()
    }


def predict(folder: RunFolder, source: str, output: Path, data_dir: Path | None) -> int:
    """Writes a prediction for every row of `source`, and returns how many."""
    if output.is_dir() or output.resolve() == Path(source).resolve():
        raise UserError(f"{output}: --output must be a file, and not the input. Choose another.")
    task = folder.settings().task
    if task == "classification":
        tables.check_output(output)
    split = read_split(task, source, data_dir, name="dev", labelled=False)
    model = TrainedModel.load(folder)
    model.task.write_for_user(output, split, model.predict(split))
    return len(split.examples)
