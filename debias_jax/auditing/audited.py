"""The two kinds of file that are audited: how each is read, searched and edited."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.auditing import question_edits, question_search
from debias_jax.auditing.stress import StressSet
from debias_jax.auditing.table_search import TableSearch
from debias_jax.auditing.text_edits import TextEditor
from debias_jax.auditing.trials import Trial
from debias_jax.data import sampling
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import class_names
from debias_jax.data.loading import read_labelled_text, read_questions, read_split
from debias_jax.errors import UserError
from debias_jax.shortcuts.cue_model import Labelled
from debias_jax.shortcuts.cues import field_names
from debias_jax.text import normalize_name

_log = logging.getLogger(__name__)

_MOST_QUESTIONS = 30_000


@dataclasses.dataclass
class AuditedTable:
    train: Split
    test: Split | None
    labels: tuple[str, ...]
    fields: tuple[str, ...]

    @classmethod
    def read(
        cls, source: str, test: str | None, columns: Columns, data_dir: Path | None
    ) -> "AuditedTable":
        def read(name: str, source: str) -> Split:
            every = columns._replace(others=None)
            return read_split(read_labelled_text, source, data_dir, name=name, columns=every)

        train = read("train", source)
        labels, fields = class_names(train), field_names(columns.text, len(columns.text))
        return cls(train, _with_labels(read("dev", test), labels) if test else None, labels, fields)

    def facts(self) -> dict[str, Any]:
        sizes = np.bincount(self._labelled(self.train).classes)
        rate = 100 * float(sizes.max() / sizes.sum())
        return {"majority_label": self.labels[sizes.argmax()], "majority_rate": rate}

    def trials(self, own: Sequence[str]) -> Iterator[Trial]:
        test = self._labelled(self.test) if self.test else None
        search = TableSearch(self._labelled(self.train), self.fields, test)
        yield from map(search.attempt, own)
        yield from search.bank()

    def stress_sets(
        self, wanted: Sequence[str], rows: list[Any]
    ) -> Iterator[tuple[str, StressSet | None]]:
        editor = TextEditor(self._labelled(self.train), self.fields)
        return ((spec, editor.stress_set(spec, rows)) for spec in dict.fromkeys(wanted))

    def _labelled(self, split: Split) -> Labelled:
        return Labelled.of(split.examples, self.labels)


def _with_labels(test: Split, labels: Sequence[str]) -> Split:
    names = {normalize_name(label): label for label in labels}
    rows = [row._replace(label=names.get(normalize_name(row.label))) for row in test.examples]
    test.examples = [row for row in rows if row.label is not None]
    if len({row.label for row in test.examples}) < 2:
        raise UserError(
            f"{test.source}: it has fewer than two of the labels {', '.join(labels)}. Name its "
            "labels as --train does."
        )
    if lost := len(rows) - len(test.examples):
        _log.warning(
            "%s: %s row(s) with a label that --train lacks left out", test.source, f"{lost:,}"
        )
    return test


@dataclasses.dataclass
class AuditedQuestions:
    train: Split
    test: Split | None
    labels: tuple[str, ...] = ()

    @classmethod
    def read(
        cls, source: str, test: str | None, _: Columns, data_dir: Path | None
    ) -> "AuditedQuestions":
        def read(name: str, source: str) -> Split:
            split = read_split(read_questions, source, data_dir, name=name)
            unplaced = [example.id for example in split.examples if not example.spans]
            split.drop(unplaced, "unplaced answer(s) left out")
            return sampling.sample(split, _MOST_QUESTIONS)

        return cls(read("train", source), read("dev", test) if test else None)

    def facts(self) -> dict[str, Any]:
        return {}

    def trials(self, own: Sequence[str]) -> Iterator[Trial]:
        test = self.test.examples if self.test else ()
        for spec in dict.fromkeys([*own, *question_search.BANK]):
            yield question_search.attempt(spec, self.train.examples, test)

    def stress_sets(
        self, _: Sequence[str], rows: list[Any]
    ) -> Iterator[tuple[str, StressSet | None]]:
        """Both always: a reader may lean on either, whatever this file's answers do."""
        return ((spec, question_edits.stress_set(spec, rows)) for spec in question_search.BANK)
