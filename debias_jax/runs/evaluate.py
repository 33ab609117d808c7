"""`eval`: scores a stored model again."""

import dataclasses
import logging
from collections.abc import Sequence

from debias_jax.data.formats.columns import Columns
from debias_jax.data.groups import groups_in, named_groups
from debias_jax.data.labels import LabelMap, in_order
from debias_jax.data.loading import parsed_once
from debias_jax.errors import UserError
from debias_jax.metrics import Groups, hans, scores
from debias_jax.parts import Split
from debias_jax.progress import silenced
from debias_jax.runs import groups, splits
from debias_jax.runs.biases import drop_constant_biases, predict_biases
from debias_jax.runs.evaluation import Evaluation, with_averages
from debias_jax.runs.resolve import resolve_plain
from debias_jax.runs.resume import relocated
from debias_jax.runs.run_folder import RunFolder, Scores
from debias_jax.runs.stored_model import StoredModel
from debias_jax.settings import is_address
from debias_jax.storage import cache

_log = logging.getLogger(__name__)


@parsed_once()
def evaluate_run(model: StoredModel, group: Sequence[str] = ()) -> Scores:
    """Scores a run's own evaluation splits again. `group` takes the place of its own groups."""
    trained, folder = model.trained, _run_folder(model)
    if folder is None:
        raise UserError(f"{model.name} is no run, so eval needs --input, the file to score.")
    settings = relocated(trained.settings, folder.path)
    columns = trained.components.columns._replace(others=tuple(group))
    components = dataclasses.replace(trained.components, columns=columns)
    needs_seen = not settings.is_generated and settings.train.split_by != "exact_text"
    seen = model.seen if needs_seen else None
    data = splits.read_scored_splits(settings, components, model.data_dir, seen)
    folder.check_inputs({name: split.describe() for name, split in data.items()})
    metrics, sizes = {}, {}
    for name, split in data.items():
        found = named_groups(split, group) if group else _stored_groups(folder, name)
        evaluation = Evaluation(
            name, trained.task, split.examples, trained.predict(split), groups=found
        )
        metrics[name] = evaluation.metrics()
        sizes[name] = len(evaluation.outcomes)
    return with_averages(metrics, sizes, settings)


@parsed_once()
def evaluate_file(
    model: StoredModel,
    source: str,
    given: Columns,
    group: Sequence[str] = (),
    label_map: LabelMap = None,
) -> Scores:
    """Scores a file, as the split `input`, without the rows that the model has seen.

    Args:
        given: The columns that the user named. The others are the training's.
    """
    columns = model.columns(given)._replace(others=None)
    whole = model.read(source, columns, labelled=True)
    split = whole if "generated:" in source else model.unseen(whole)
    if not split.examples:
        raise UserError(f"{split.source}: {model.name} has seen all of its rows. Give other rows.")
    found = named_groups(split, group) if group else _usual_groups(model, split)
    with cache.bypassed():
        figures = _scores(model.for_scoring(split), split, columns, label_map, found)
    if left_out := len(whole.examples) - len(split.examples):
        figures["rows_left_out"] = left_out
    return {"input": figures}


def _scores(
    model: StoredModel, split: Split, columns: Columns, label_map: LabelMap, found: Groups | None
) -> dict[str, float]:
    task = model.trained.task
    if task.is_classification:
        model.check_suits(split)
        if task.is_multi_label or split.label_names:
            return scores(model.problems(split, columns, label_map), found)
        mapping = model.label_mapping(split, columns, label_map)
        if _is_hans(split):  # Its scorer collapses the other labels itself, by both rules.
            mapping = {name: label for name, label in mapping.items() if label == hans.ENTAILMENT}
        labels = tuple(mapping.get(name, name) for name in task.labels)
        if len(set(labels)) < len(labels):
            return scores(model.problems(split, columns, label_map), found)
        model.log_renamed(mapping)
        task = dataclasses.replace(task, labels=labels)
    task.align_labels(split)
    predictions = model.trained.predict(split)
    return Evaluation("input", task, split.examples, predictions, groups=found).metrics()


def _is_hans(split: Split) -> bool:
    return set(in_order(split)) == {hans.ENTAILMENT, hans.NON_ENTAILMENT}


def _run_folder(model: StoredModel) -> RunFolder | None:
    folder = model.trained.folder
    return RunFolder(folder) if folder is not None and RunFolder(folder).is_started else None


def _stored_groups(folder: RunFolder, name: str) -> Groups | None:
    rows = folder.outcomes(name).get("groups") if folder.is_finished else None
    return None if rows is None else Groups.of(rows)


def _usual_groups(model: StoredModel, split: Split) -> Groups | None:
    """The training's group columns, or else what a run's shortcuts say, which needs its data."""
    trained, folder = model.trained, _run_folder(model)
    if trained.record is None or not trained.task.is_classification:
        return None
    if trained.group_columns:
        return groups_in(split, trained.group_columns)
    settings = trained.settings
    # Opening a run never imports the code of a user's bias or shortcut.
    is_built_in = all(s.partition(":")[0] in trained.task.shortcuts for s in settings.shortcuts)
    if not (folder and settings.shortcuts and is_built_in) or is_address(settings.bias or ""):
        return None
    settings = relocated(settings, folder.path)
    try:
        with silenced():
            components = resolve_plain(settings, trained.components)
            if found := groups.by_cue(split, components, settings):
                return found
            corpus = splits.read_corpus(settings, components, model.data_dir, trained.task.labels)
        train = corpus.splits["train"]
        folder.check_inputs({"train": train.describe()})
        corpus = dataclasses.replace(corpus, splits={"train": train, "input": split})
        with cache.bypassed():
            biases = drop_constant_biases(predict_biases(components, corpus), settings, corpus)
    except UserError as error:
        _log.warning("The rows are not scored by group, which needs the training data. %s", error)
        return None
    # The file may name its classes otherwise, and a group is what the bias answers.
    rows = Split(split.source, corpus.train[:1])
    return groups.groups_of(rows, trained.task, (), biases["input"])
