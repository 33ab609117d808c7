"""A user's own bias-only predictions, joined to the examples by id and by class name."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split, check_unique_ids
from debias_jax.data.formats.columns import ID_COLUMNS
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.settings import Settings
from debias_jax.shortcuts.cue_model import Labelled
from debias_jax.storage.files import DataFile
from debias_jax.tables.numbers import to_numbers
from debias_jax.tables.reading import read_records
from debias_jax.text import list_some, normalize_name

LOG_PROB, LOGIT_OFFSET = "log_prob_", "logit_offset_"
"""The prefixes of the columns that `bias` writes, for classes and for several labels."""
_PROBABILITY = ("probability_", "")
_TOLERANCE = 0.02


class FromFile(Shortcut):
    """`file:PATH`: a table with an id and a column for each class."""

    required_argument = "PATH"

    @property
    def description(self) -> str:
        return f"{self.argument} is sure of"

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.code_files, self.argument)

    def bias(self, settings: Settings, task: Any, architecture: Any) -> "FileBias":
        return FileBias(self.argument, settings.table.id)

    def edit(self, corpus: Corpus) -> None:
        """No edit, since it names no words."""


@dataclasses.dataclass(frozen=True)
class FileBias:
    """The bias of `file:`. Only training rows are looked up: another file's ids are other rows."""

    path: str
    id_column: str | None = None

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        file, train = DataFile.at(self.path), corpus.splits["train"]
        problems = Labelled.problems(corpus.train, corpus.labels)
        is_multi_label = problems[0].name is not None
        prefixes = (LOGIT_OFFSET if is_multi_label else LOG_PROB, *_PROBABILITY)
        rows, prefix, values = _read(file, corpus.labels, prefixes, self.id_column)
        given = _log_probs(values, prefix, file, is_multi_label=is_multi_label)
        log_prior = np.array([problem.log_prior for problem in problems])
        if prefix in _PROBABILITY or _holds_prior(given[_join(rows, train, file)], problems):
            given = given - log_prior
        tables = {}
        for name, split in corpus.splits.items():
            evidence = np.zeros((len(split.examples), *log_prior.shape))
            if split.sha256 == train.sha256:
                evidence = given[_join(rows, split, file)]
            tables[name] = scipy.special.log_softmax(
                evidence if is_multi_label else evidence[:, 0], -1
            )
        return tables

    def cache_key(self, corpus: Corpus) -> None:
        """No key, since the file is as quick to read as a cache."""


def _read(
    file: DataFile, labels: Sequence[str], prefixes: Sequence[str], id_column: str | None
) -> tuple[dict[str, int], str, np.ndarray]:
    """Each id's row, the prefix of the labels' columns, and their `[rows, labels]` numbers."""
    id_names = list(map(normalize_name, [*filter(None, [id_column]), *ID_COLUMNS]))
    records = [
        {normalize_name(name): cell for name, cell in record.items()}
        for record in read_records(file, [*id_names, *labels])
    ]
    header = records[0] if records else {}
    key = next((name for name in id_names if name in header), None)
    prefix = next((p for p in prefixes if normalize_name(p + labels[0]) in header), "")
    alike = _PROBABILITY if prefix in _PROBABILITY else (prefix,)
    choices = ([normalize_name(p + label) for p in alike] for label in labels)
    names = [next((name for name in each if name in header), each[-1]) for each in choices]
    if missing := [name for name in (key or "id", *names) if name not in header]:
        raise UserError(
            f"{file}: there is no column {missing[0]}. Give an id, and a column per class."
        )
    ids = [str(record.get(key or "id")).strip() for record in records]
    check_unique_ids(ids, str(file))
    cells = [str(record.get(name, "")) for record in records for name in names]
    if (numbers := to_numbers(cells)) is None:  # Any cell that is no number is refused by its row.
        numbers = np.array([np.nan if (n := to_numbers([c])) is None else n[0] for c in cells])
    return {key: row for row, key in enumerate(ids)}, prefix, numbers.reshape(len(ids), -1)


def _log_probs(
    values: np.ndarray, prefix: str, file: DataFile, *, is_multi_label: bool
) -> np.ndarray:
    """`[rows, problems, classes]`, from any of the three kinds of column."""
    probs = {LOG_PROB: np.exp, LOGIT_OFFSET: scipy.special.expit}.get(prefix, np.asarray)(values)
    probs = np.stack([probs, 1 - probs], axis=-1) if is_multi_label else probs[:, None]
    is_valid = (probs >= 0).all(axis=-1) & (np.abs(probs.sum(axis=-1) - 1) <= _TOLERANCE)
    if not is_valid.all():
        row = int(np.argmin(is_valid.all(axis=1)))
        expected = "from 0 to 1" if is_multi_label else "that add up to 1"
        raise UserError(
            f"{file}, row {row + 1}: {', '.join(f'{value:g}' for value in values[row])} are not "
            f"probabilities {expected}. If they are logits or percentages, convert them."
        )
    with np.errstate(divide="ignore"):
        return np.log(probs / probs.sum(axis=-1, keepdims=True))


def _holds_prior(log_probs: np.ndarray, problems: Sequence[Labelled]) -> bool:
    """Whether log-probabilities are a classifier's, and not evidence alone as `bias` writes it.

    A classifier's predict the training labels better as they are than with the prior added.
    """
    classes = np.stack([problem.classes for problem in problems], axis=1)[..., None]
    log_prior = np.array([problem.log_prior for problem in problems])
    as_given, with_prior = (
        np.take_along_axis(scipy.special.log_softmax(logits, axis=-1), classes, axis=-1).sum()
        for logits in (log_probs, log_probs + log_prior)
    )
    return bool(as_given > with_prior)


def _join(rows: dict[str, int], split: Split, file: DataFile) -> list[int]:
    """The file's row for each of a split's examples."""
    ids = [example.id for example in split.examples]
    check_unique_ids(ids, split.source)
    if missing := [key for key in ids if key not in rows]:
        raise UserError(
            f"{file}: it has no row for {len(missing):,} id(s) of {split.source} "
            f"({list_some(missing)}). Add them. Rows without an id column are numbered from 1."
        )
    return [rows[key] for key in ids]
