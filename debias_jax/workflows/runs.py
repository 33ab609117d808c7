"""`train`, `eval`, `predict` and `analyze`: the commands on one run."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.data import sources
from debias_jax.data.table_output import check_output
from debias_jax.data.tables import is_table
from debias_jax.errors import UserError
from debias_jax.experiments import assembly, probes, splits
from debias_jax.experiments import train as training
from debias_jax.experiments.evaluation import with_averages
from debias_jax.experiments.run_folder import RunFolder, Scores, write_versioned
from debias_jax.experiments.settings import Settings
from debias_jax.experiments.trained import TrainedModel
from debias_jax.reports.document import Report
from debias_jax.reports.layouts import write_page
from debias_jax.reports.run_report import analysis_sections, run_report
from debias_jax.training import hosts
from debias_jax.training.devices import Devices

_log = logging.getLogger(__name__)

_STORED = ("run.json", "debias_jax.json", "metrics.json", "diagnostics.json", "config.json")


def train(settings: Settings, workdir: Path, data_dir: Path | None) -> Report:
    report = run_report(training.train(settings, workdir, data_dir))
    hosts.on_primary(lambda: write_page(report, workdir))
    return report


def evaluate(
    folder: RunFolder, source: str | None, data_dir: Path | None, features: str | None = None
) -> Scores:
    """Scores the run's own evaluation splits again, or else `source`, as the split `input`."""
    model, data_dir = TrainedModel.load(folder, data_dir, features), folder.data_dir(data_dir)
    if source is not None:
        split = model.read(source, data_dir, labelled=True)
        return {"input": model.task.score(split.examples, model.predict(split))}
    data = splits.read_scored_splits(model.settings, data_dir, model.task.labels)
    folder.check_inputs({name: split.describe() for name, split in data.items()})
    metrics = {name: model.task.score(s.examples, model.predict(s)) for name, s in data.items()}
    return with_averages(
        metrics, {name: len(s.examples) for name, s in data.items()}, model.settings
    )


def predict(model: TrainedModel, source: str, output: Path, data_dir: Path | None) -> int:
    """Writes a prediction for every row of `source`, and returns how many."""
    data = [sources.parse(s).whole.partition("::")[0] for s in (source, *model.settings.sources)]
    if output.is_dir() or output.resolve() in (Path(file).resolve() for file in data):
        raise UserError(
            f"{output}: --output must be a file, and not the input or the model's own data. "
            "Choose another."
        )
    if output.name in _STORED and any((output.parent / name).exists() for name in _STORED[:2]):
        raise UserError(f"{output} belongs to a run or an export. Choose another --output.")
    if model.settings.task == "classification":
        check_output(output)
    elif is_table(output):
        raise UserError(f"{output}: answers are written as JSON. End its name in .json.")
    split = model.read(source, data_dir, labelled=False)
    model.task.write_for_user(output, split, model.predict(split))
    return len(split.examples)


def analyze(folder: RunFolder, most: int, data_dir: Path | None) -> Report:
    """Vasko's section 5, on at most `most` questions of each set. It joins the run's page."""
    if folder.settings().task != "spans" or not folder.is_finished or not folder.metrics():
        raise UserError(
            f"{folder.path} is not a finished, scored run on questions. Check --workdir."
        )
    model = TrainedModel.load(folder, data_dir)
    summarizer = assembly.make_predictor(model.settings, model.objective.summarize, Devices())
    sets: dict[str, dict[str, Any]] = {}
    states = []
    for name, split in splits.read_scored_splits(
        model.settings, folder.data_dir(data_dir), ()
    ).items():
        examples = splits.sample(split, most).examples
        _log.info("Probing %s", name)
        encoded = model.task.encode(examples, model.featurizer)
        outputs = summarizer(model.params, encoded)
        owners = np.arange(len(examples)) if encoded.owners is None else encoded.owners
        states.append(np.array(outputs["summary"])[np.unique(owners, return_index=True)[1]])
        whole = model.task.decode(examples, encoded, outputs)
        sets[name] = {
            "questions": len(examples),
            "exact_match": 100 * len(probes.exact_among(model, examples, whole)) / len(examples),
            "probes": {
                probe: {"candidates": candidates, "exact_match": 100 * len(solved) / len(examples)}
                for probe, (candidates, solved) in probes.run_probes(model, examples).items()
            },
        }
    for own, points in zip(sets.values(), _t_sne(states), strict=True):
        own["points"] = points.tolist()
    kind = "[CLS] states" if model.settings.model == "transformer" else "max-pooled passage states"
    analysis = {"states": kind, "sets": sets}
    write_versioned(folder.analysis, analysis)
    write_page(run_report(folder), folder.path)
    return Report(f"Analysis of {folder.path}", analysis_sections(analysis))


def _t_sne(states: list[np.ndarray]) -> list[np.ndarray]:
    from sklearn.manifold import TSNE

    every = np.concatenate(states)
    points = np.zeros((len(every), 2))
    if len(every) > 2:
        points = TSNE(perplexity=min(30, len(every) / 3), random_state=0).fit_transform(every)
    return np.split(points.astype(float).round(2), np.cumsum([len(own) for own in states])[:-1])
