"""`predict`: a trained model's answers for a user's file."""

import functools
from pathlib import Path

from debias_jax.data import sources
from debias_jax.data.examples import Split
from debias_jax.runs.trained import TrainedModel
from debias_jax.storage.files import DataFile
from debias_jax.storage.folders import claim_file
from debias_jax.tables.reading import read_records


def predict(
    model: TrainedModel,
    source: str,
    output: Path,
    data_dir: Path | None,
    encoding: str | None = None,
) -> int:
    """Writes a prediction for every row of `source`, and returns how many."""
    split = model.read(source, data_dir, labelled=False, encoding=encoding)
    inputs = filter(None, map(sources.path_of, (source, *model.settings.sources)))
    claim_file(output, inputs, functools.partial(_holds_predictions, split))
    model.task.check_output(output, split)
    model.task.write_for_user(output, split, model.predict(split))
    return len(split.examples)


def _holds_predictions(split: Split, file: DataFile) -> bool:
    """Whether a file is as this command leaves one. With a column added, it is the user's."""
    first = next(read_records(file, ["prediction"]), {})
    names = list(first)
    if "prediction" in names:
        place = names.index("prediction")
        if probabilities := names[place + 1 :]:
            return all(name.startswith("probability_") for name in probabilities)
        return bool(split.records) and names[:place] == list(split.records[0])
    are_answers = all(isinstance(cell, str) for cell in first.values())
    by_id = are_answers and any(example.id in first for example in split.examples)
    return by_id or names == ["question_id", "answer"]
