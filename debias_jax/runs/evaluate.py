"""`eval`: scores a trained model again."""

import dataclasses
import logging
from pathlib import Path

from debias_jax.data import leaks, sources
from debias_jax.data.loading import parsed_once
from debias_jax.errors import UserError
from debias_jax.parts import Split
from debias_jax.progress import silenced
from debias_jax.runs import groups, splits
from debias_jax.runs.biases import predict_biases, where_present
from debias_jax.runs.evaluation import Evaluation, with_averages
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder, Scores
from debias_jax.runs.trained import TrainedModel
from debias_jax.settings import is_address

_log = logging.getLogger(__name__)


@parsed_once()
def evaluate(
    model: TrainedModel,
    folder: RunFolder | None,
    source: str | None,
    data_dir: Path | None,
    *,
    group: str | None = None,
    encoding: str | None = None,
) -> Scores:
    """Scores the run's own evaluation splits again, or else `source`, as the split `input`.

    Args:
        folder: The model's run. A model that has none needs a `source`.
        group: A column to take the groups from, in place of the run's own.
    """
    if folder is not None:
        data_dir = folder.data_dir(data_dir)
    if group is not None:
        columns = model.recipe.columns._replace(others=None)
        model = dataclasses.replace(
            model, recipe=dataclasses.replace(model.recipe, columns=columns)
        )
    if source is not None:
        data = {"input": model.read(source, data_dir, labelled=True, encoding=encoding)}
        if folder is not None:
            _report_shared(folder, model, data, data_dir)
    else:
        assert folder is not None
        data = splits.read_scored_splits(model.settings, model.recipe, data_dir)
        folder.check_inputs({name: split.describe() for name, split in data.items()})
    metrics, sizes = {}, {}
    for name, split in data.items():
        predictions = model.predict(split)
        if model.task.classes(split.examples) is None:
            found = None
        elif group is not None:
            found = groups.from_column(split, group)
        elif folder is None:
            found = (
                groups.from_column(split, column)
                if (column := next(iter(model.settings.table.group), None))
                else None
            )
        elif source is not None:
            found = _new_groups(folder, model, split, data_dir)
        else:
            found = folder.outcomes(name).get("group") if folder.is_finished else None
        if group is not None and found is None:
            raise UserError(f"{split.source} has no classes, or no column {group}. Check --group.")
        evaluation = Evaluation(name, model.task, split.examples, predictions, None, {}, found)
        metrics[name], sizes[name] = evaluation.metrics(), len(evaluation.outcomes)
    return metrics if source is not None else with_averages(metrics, sizes, model.settings)


def _report_shared(
    folder: RunFolder, model: TrainedModel, data: dict[str, Split], data_dir: Path | None
) -> None:
    """Only for a run on the user's own files: a published set might need a download."""
    if not all(map(sources.path_of, model.settings.sources)):
        return
    try:
        with silenced():
            corpus = splits.read_corpus(model.settings, model.recipe, data_dir, model.task.labels)
        folder.check_inputs({"train": corpus.splits["train"].describe()})
    except UserError as error:
        _log.warning("Rows that were trained on are not counted. %s", error)
    else:
        leaks.report_shared(corpus.splits["train"], data.items())


def _new_groups(
    folder: RunFolder, model: TrainedModel, split: Split, data_dir: Path | None
) -> list[str] | None:
    """The run's column, or else what its shortcuts say, which needs its training data."""
    settings, column = model.settings, folder.record().get("group_column")
    if column is not None:
        return groups.from_column(split, column)
    if not settings.shortcuts or is_address(settings.bias or ""):
        return None
    settings = settings.with_keys({"method": "none", "options.method": {}})
    recipe = resolve(settings).with_labels(model.task.labels, model.task.num_text_fields)
    try:
        with silenced():
            corpus = splits.read_corpus(settings, recipe, data_dir, model.task.labels)
        folder.check_inputs({"train": corpus.splits["train"].describe()})
        corpus = dataclasses.replace(
            corpus, splits={"train": corpus.splits["train"], "input": split}
        )
        biases = where_present(predict_biases(recipe, corpus), settings, corpus)
    except UserError as error:
        _log.warning("The rows are not scored by group, which needs the training data. %s", error)
        return None
    return groups.groups_of(split, model.task, None, biases["input"])
