"""Tells the layouts of question files apart: SQuAD, MRQA, TriviaQA, and a question to a row."""

import itertools
from collections.abc import Iterator

from debias_jax.data.examples import QAExample, Split
from debias_jax.data.formats import mrqa, question_rows, squad, triviaqa
from debias_jax.storage.files import DataFile
from debias_jax.tables import reading
from debias_jax.tables.cells import Record

_KEYS = ("paragraphs", "qas", "header", "QuestionId", *question_rows.COLUMNS)


def read(file: DataFile, *, labelled: bool = True) -> Split[QAExample]:
    """Without `labelled`, answers are neither needed nor read."""
    source = str(file)
    rest = reading.read_records(file, _KEYS, as_stored=not labelled)
    if (first := next(rest, None)) is None:
        return Split(source)
    records: Iterator[Record] = itertools.chain([first], rest)
    if "header" in first or mrqa.is_paragraph(first):
        return mrqa.from_lines(enumerate(records, 1), source, labelled=labelled)
    if "QuestionId" in first:
        return triviaqa.from_records(records, source, labelled=labelled)
    if "paragraphs" in first or "qas" in first:
        articles = records if "paragraphs" in first else iter([{"paragraphs": list(records)}])
        return squad.from_records(squad.flatten(articles, source), source, labelled=labelled)
    split = question_rows.from_records(records, source, labelled=labelled)
    split.typed_records = None if labelled else reading.read_typed(file)
    return split
