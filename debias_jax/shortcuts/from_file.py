"""A user's own bias-only probabilities, joined to the examples by id and by class name."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split, check_unique_ids
from debias_jax.data.formats.columns import ID_COLUMNS
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records
from debias_jax.text import list_some, normalize_name

_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True)
class FileBias:
    path: str
    id_column: str | None = None

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        """Only the training file's rows are looked up. Another file's ids are not the same rows."""
        file, tables = DataFile.at(self.path), {}
        given = read_probabilities(file, corpus.labels, self.id_column)
        counts = collections.Counter(example.label for example in corpus.train)
        log_prior = np.log([counts[label] for label in corpus.labels])
        for name, split in corpus.splits.items():
            evidence = np.zeros((len(split.examples), len(corpus.labels)))
            if split.sha256 == corpus.splits["train"].sha256:
                evidence = join(given, split, file) - log_prior
            tables[name] = scipy.special.log_softmax(evidence, axis=1)
        return tables

    def cache_key(self, corpus: Corpus) -> None:
        """The file is as quick to read as a cache."""


def read_probabilities(
    file: DataFile, labels: Sequence[str], id_column: str | None
) -> dict[str, np.ndarray]:
    """A row has an id, and for each class a column named `LABEL` or `probability_LABEL`."""
    id_names = [*filter(None, [id_column]), *ID_COLUMNS]
    ids, table = [], []
    for number, record in enumerate(read_records(file, [*id_names, *labels]), 1):
        cells, place = (
            {normalize_name(name): cell for name, cell in record.items()},
            f"{file}, row {number}",
        )
        columns = [id_names, *([f"probability_{label}", label] for label in labels)]
        found = [
            next((normalize_name(n) for n in names if normalize_name(n) in cells), None)
            for names in columns
        ]
        if None in found:
            name = ["id", *labels][found.index(None)]
            raise UserError(
                f"{place}: there is no column {name}. Give an id, and a column per class."
            )
        key, *values = (cells[str(name)] for name in found)
        try:
            row = np.array(values, float)
        except (TypeError, ValueError):
            row = np.array([np.nan])
        if not ((row >= 0).all() and abs(row.sum() - 1) <= _TOLERANCE):
            raise UserError(
                f"{place}: {', '.join(map(str, values))} are not probabilities that add up to 1. "
                "If they are logits or percentages, convert them."
            )
        ids.append(str(key).strip())
        table.append(row / row.sum())
    check_unique_ids(ids, str(file))
    return dict(zip(ids, table, strict=True))


def join(given: dict[str, np.ndarray], split: Split, file: DataFile) -> np.ndarray:
    """The log-probabilities of a split's examples."""
    ids = [example.id for example in split.examples]
    check_unique_ids(ids, split.source)
    if missing := [key for key in ids if key not in given]:
        raise UserError(
            f"{file}: it has no row for {len(missing):,} id(s) of {split.source} "
            f"({list_some(missing)}). Add them. Rows without an id column are numbered from 1."
        )
    with np.errstate(divide="ignore"):
        return np.log([given[key] for key in ids])
