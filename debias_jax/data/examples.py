"""What the readers produce."""

import collections
import dataclasses
import logging
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from debias_jax.errors import UserError
from debias_jax.text import list_some

_log = logging.getLogger(__name__)

TEXT_SEPARATOR = " | "
"""Stands between a pair of texts where they are shown as one."""


class Answer(NamedTuple):
    text: str
    start: int | None
    """Its first character in the passage, or None where that is unknown."""


class QAExample(NamedTuple):
    id: str
    question: str
    passage: str
    answers: tuple[Answer, ...] = ()
    aliases: tuple[str, ...] = ()
    """What is scored as right, where that is more than the answers in the passage."""
    group: str | None = None
    """The data set of a training question, or TriviaQA-CP's question type."""

    @property
    def accepted(self) -> tuple[str, ...]:
        return self.aliases or tuple(answer.text for answer in self.answers)

    @property
    def context(self) -> str:
        """What related examples share. A set is never cut between them."""
        return self.passage

    @property
    def texts(self) -> tuple[str, ...]:
        return self.question, self.passage

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The character ranges, end excluded, of the answers whose place is known."""
        return [(start, start + len(text)) for text, start in self.answers if start is not None]


class TextExample(NamedTuple):
    """One text, or a premise and a hypothesis, to classify."""

    id: str
    texts: tuple[str, ...]
    label: str | None = None
    group: str | None = None
    """A slice of the data that is reported apart, such as a HANS heuristic."""
    columns: dict[str, str] | None = None
    """Other cells of its row, by folded name. Only bias-only models read them."""

    @property
    def context(self) -> str:
        return self.texts[0]


class MultiLabelExample(NamedTuple):
    """One text, or a pair, to which any number of labels apply."""

    id: str
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()
    """Those that apply, in the order of the split's `label_names`."""
    columns: dict[str, str] | None = None

    @property
    def context(self) -> str:
        return self.texts[0]

    def for_label(self, label: str) -> TextExample:
        """The same row as a two-class problem, of class `1` if the label applies and `0` if not."""
        return TextExample(self.id, self.texts, str(int(label in self.labels)), None, self.columns)


class VisualExample(NamedTuple):
    id: str
    question: str
    image: str
    votes: tuple[str, ...] = ()
    """Each annotator's answer."""
    answer: str = ""
    """The commonest vote."""
    question_type: str | None = None
    answer_type: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.question,)

    @property
    def context(self) -> str:
        return self.image


Example = TypeVar("Example", QAExample, TextExample, MultiLabelExample, VisualExample)


@dataclasses.dataclass
class Split(Generic[Example]):
    """The examples of one source, and an account of the rows that were dropped or changed."""

    source: str
    examples: list[Example] = dataclasses.field(default_factory=list)
    remarks: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """For each thing that was done to rows, their ids."""
    sha256: str = ""
    records: list[dict[str, object]] = dataclasses.field(default_factory=list)
    """A table's own rows, kept only when predictions are to be written beside them."""
    typed_records: Any = None
    """The same rows as an Arrow table, if the file is one."""
    class_numbers: dict[str, int] = dataclasses.field(default_factory=dict)
    """By label, if the file stores its classes as numbers and has their names."""
    label_names: tuple[str, ...] = ()
    """The labels that may apply to a row, if its examples are `MultiLabelExample`s."""
    parts: dict[str, dict[str, object]] = dataclasses.field(default_factory=dict)
    """The descriptions of the data sets that it was joined from."""

    def remark(self, what: str, row_id: str) -> None:
        self.remarks.setdefault(what, []).append(row_id)

    def drop(self, ids: list[str], what: str) -> None:
        """Takes examples out, and says so."""
        if ids:
            self.remarks[what], gone = ids, set(ids)
            _log.warning("%s: %s %s (%s)", self.source, f"{len(ids):,}", what, list_some(ids))
            self.examples = [example for example in self.examples if example.id not in gone]
        if not self.examples:
            raise UserError(f"{self.source}: nothing is left but {what}. Check the file.")

    def describe(self) -> dict[str, object]:
        """What a run records of this input."""
        counts = {"rows": len(self.examples), "remarks": self.remarks}
        parts = {"parts": self.parts} if self.parts else {}
        return {"source": self.source, "sha256": self.sha256} | counts | parts

    def describe_remarks(self) -> list[str]:
        return [
            f"{self.source}: {len(ids):,} {what} ({list_some(ids)})"
            for what, ids in self.remarks.items()
        ]


def check_unique_ids(ids: Iterable[str], source: str) -> None:
    repeated = [row_id for row_id, count in collections.Counter(ids).items() if count > 1]
    if repeated:
        raise UserError(
            f"{source}: {len(repeated):,} id(s) occur more than once ({list_some(repeated)}). "
            "Predictions are keyed by id, so give each row its own."
        )
