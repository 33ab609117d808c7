"""`predict`: a trained model's answers for a user's file."""

import functools
import logging
from pathlib import Path
from typing import cast

import numpy as np

from debias_jax.data import sources
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.streamed_table import StreamedTable
from debias_jax.parts import Task
from debias_jax.runs.stored_model import StoredModel
from debias_jax.runs.trained import TrainedModel
from debias_jax.storage import cache
from debias_jax.storage.files import DataFile, no_more_open_than
from debias_jax.storage.folders import claim_file
from debias_jax.tables.cells import Record
from debias_jax.tables.reading import is_table, read_records
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.tasks.multi_label import MultiLabelTask
from debias_jax.tasks.vqa import VQATask

_log = logging.getLogger(__name__)

_STREAMED = ClassificationTask, MultiLabelTask
"""A user's own task may read its files in another way."""


def predict(model: StoredModel, source: str, given: Columns, output: Path) -> int:
    """Writes a prediction for every row of `source`, and returns how many. It caches nothing.

    Args:
        given: The columns that the user named. The others are the training's.
    """
    trained, task, columns = model.trained, model.trained.task, model.columns(given)
    path = sources.path_of(source)
    with cache.bypassed(), no_more_open_than([path]):
        if path and type(task) in _STREAMED:
            return _in_pieces(trained, StreamedTable.at(source, model.data_dir, columns), output)
        split = model.read(source, columns, labelled=False)
        _claim(output, trained, source, split)
        task.check_output(output, split)
        task.align_labels(split)
        task.write_for_user(output, split, trained.predict(split))
    return len(split.examples)


def _in_pieces(trained: TrainedModel, table: StreamedTable, output: Path) -> int:
    """Only the probabilities are held for all the rows at once."""
    task, count, first = trained.task, table.count(), next(table.pieces())
    _claim(output, trained, table.source, first)
    task.align_labels(first)
    del first
    whole: Split = Split(table.source, records=cast(list[Record], table))
    task.check_output(output, whole)
    found, done = [], 0
    for piece in table.pieces():
        start, done = done + 1, done + len(piece.examples)
        if len(piece.examples) < count:  # The progress and the count of cut rows are the piece's.
            _log.info("Rows %s to %s of %s", f"{start:,}", f"{done:,}", f"{count:,}")
        found.append(trained.predict(piece))
    if output.suffix.lower() == ".parquet":
        whole.typed_records = table.typed_records()
    task.write_for_user(output, whole, np.concatenate(found))
    return count


def _claim(output: Path, trained: TrainedModel, source: str, split: Split) -> None:
    named = [source, *(trained.settings.sources if trained.record else ())]
    inputs = filter(None, map(sources.path_of, named))
    claim_file(output, inputs, functools.partial(_holds_predictions, trained.task, split))


def _holds_predictions(task: Task, split: Split, file: DataFile) -> bool:
    """Whether a file is as this command leaves one. With a column added, it is the user's."""
    first = next(read_records(file, ["prediction"]), {})
    names = list(first)
    if "prediction" in names:
        place = names.index("prediction")
        if probabilities := names[place + 1 :]:
            return all(name.startswith("probability_") for name in probabilities)
        return bool(split.records) and names[:place] == list(split.records[0])
    if is_table(file.path) or type(task) in _STREAMED:
        return False
    if isinstance(task, VQATask):
        return names == ["question_id", "answer"]
    ids = {example.id for example in split.examples}
    # One shared id says nothing if it is a number, as the id of any row may be.
    by_id = first.keys() == ids or not all(key.isdigit() for key in first.keys() & ids)
    return by_id and all(isinstance(cell, str) for cell in first.values())
