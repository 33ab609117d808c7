"""Questions in a table, one to a row, as the Hugging Face hub has SQuAD."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from debias_jax.data.examples import QAExample, Split
from debias_jax.data.formats import squad
from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.tables.cells import Record, is_blank
from debias_jax.text import list_some, normalize_name

_PASSAGE = ("context", "passage")
_ANSWER = ("answers", "answers.text", "answer_text", "answer")
_START = ("answers.answer_start", "answer_start")
COLUMNS = ("question", *_PASSAGE, *_ANSWER)

_NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s+dtype=[\w'<]+)?\)(?=, '|\}|$)", re.DOTALL)


def from_records(records: Iterable[Record], source: str, *, labelled: bool) -> Split[QAExample]:
    """Without `labelled`, the records are kept."""
    kept: list[Record] = []

    def in_squads_layout() -> Iterator[Record]:
        for number, record in enumerate(records, 1):
            limits.check_nesting(record.values(), f"{source}, row {number}")
            if not labelled:
                kept.append(record)
            yield _question(record, number, source, labelled)

    split = squad.from_records(in_squads_layout(), source, labelled=labelled)
    split.records = kept
    return split


def _question(record: Record, number: int, source: str, labelled: bool) -> Record:
    cells = {normalize_name(name): cell for name, cell in record.items()}
    passage, answer, start = (
        next((name for name in names if name in cells), None)
        for names in (_PASSAGE, _ANSWER, _START)
    )
    if "question" not in cells or not passage or (labelled and not answer):
        raise UserError(
            f"{source}, row {number}: it has {list_some(list(record), 12)}. Questions need the "
            f"columns question, context{' and answers' * labelled}, or SQuAD's layout. If it is a "
            "table of labelled text, name its columns with --text and --label."
        )
    question = {
        "id": _text(cells.get("id")) or str(number),
        "question": _text(cells["question"]),
        "context": _text(cells[passage]),
        "is_impossible": cells.get("is_impossible"),
    }
    if labelled:
        question["answers"] = _answers(cells[answer or ""], cells.get(start or ""))
    return question


def _answers(answers: Any, starts: Any) -> Any:
    """From SQuAD's lists and objects, or from a column of texts and one of offsets."""
    answers, starts = _parsed(answers), _parsed(starts)
    if isinstance(answers, dict):
        answers, starts = answers.get("text"), answers.get("answer_start")
    texts, offsets = _as_list(answers), _as_list(starts)
    offsets += [None] * len(texts)
    return [
        text if isinstance(text, dict) else {"text": _text(text), "answer_start": _offset(offset)}
        for text, offset in zip(texts, offsets, strict=False)
    ]


def _parsed(cell: Any) -> Any:
    """A list or an object that a CSV file holds as text, in JSON's notation or in Python's."""
    if isinstance(cell, str) and cell.startswith(("[", "{")) and len(cell) < limits.LONGEST_CELL:
        for parse in (json.loads, lambda text: ast.literal_eval(_NUMPY_ARRAY.sub(r"\1", text))):
            try:
                return parse(cell)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell


def _as_list(cell: Any) -> list[Any]:
    return list(cell) if isinstance(cell, list) else [] if is_blank([cell]) else [cell]


def _offset(cell: Any) -> int | None:
    digits = str(cell).strip().removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def _text(cell: Any) -> Any:
    """A spreadsheet stores the answer 1800 as a number. A list is left, to be refused."""
    return cell if isinstance(cell, list | dict | bytes) else "" if cell is None else str(cell)
