"""`bias`: a shortcut's out-of-fold log-probabilities, for another framework's training loop."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import special

from debias_jax.data import sources
from debias_jax.data.corpus import Corpus
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import class_names
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.errors import UserError
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.shortcut import CueBias
from debias_jax.shortcuts.strength import warn_of_extremes
from debias_jax.storage.files import DataFile
from debias_jax.storage.folders import claim_file
from debias_jax.tables.reading import read_records
from debias_jax.tables.writing import check_output, write_records
from debias_jax.text import normalize_name

_PREFIX = "log_prob_"


def write_bias(
    source: str, columns: Columns, shortcuts: Sequence[str], output: Path, data_dir: Path | None
) -> int:
    """Writes each labelled row with `log p(class | cues)` for each class, and returns how many.

    Several shortcuts are taken to be independent given the class, so the prior counts once.
    """
    if len(columns.text) > 2:
        raise UserError("Give --text one column or two.")
    for spec in shortcuts:
        specs.check_without_training(spec, specs.FOR_CLASSES)
    check_output(output)
    claim_file(output, filter(None, [sources.path_of(source)]), _holds_bias)
    every = columns._replace(others=None)
    split = read_split(read_labelled_text, source, data_dir, name="train", columns=every)
    labels = class_names(split)
    header = [columns.id or "id", *columns.text, str(columns.label)]
    added = [_PREFIX + label for label in labels]
    if len(set(map(normalize_name, header + added))) < len(header + added):
        raise UserError(
            f"The output would have the columns {', '.join(header + added)}. Rename one."
        )

    classes = np.array([labels.index(example.label) for example in split.examples])
    logits = np.log(np.bincount(classes))
    for spec in dict.fromkeys(shortcuts):
        evidence = CueBias(spec, columns.text).fit_predict(Corpus({"train": split}, labels))[
            "train"
        ]
        warn_of_extremes(spec, evidence, classes)
        logits = logits + evidence
    records = [dict(zip(header, (e.id, *e.texts, e.label), strict=True)) for e in split.examples]
    log_probs = special.log_softmax(logits, axis=1)
    write_records(output, records, dict(zip(added, log_probs.T.tolist(), strict=True)))
    return len(records)


def _holds_bias(file: DataFile) -> bool:
    """Whether a file is as this command leaves one. With a column added, it is the user's."""
    names = list(next(read_records(file, ["id"]), {}))
    return len(names) > 4 and all(name.startswith(_PREFIX) for name in [*names[4:], names[-2]])
