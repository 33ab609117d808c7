"""Questions about passages, in the layouts of SQuAD and MRQA or in a table, one to a row."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from debias_jax.data.examples import Answer, QAExample, Split, check_unique_ids
from debias_jax.data.formats import triviaqa
from debias_jax.errors import UserError
from debias_jax.metrics.squad import UNANSWERABLE
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables import reading
from debias_jax.tables.cells import Record, is_missing, parse_nested
from debias_jax.text import list_some, normalize_name

_SQUAD_LAYOUT = '{"data": [{"paragraphs": [{"context", "qas": [{"id", "question", "answers"}]}]}]}'
_MRQA_LAYOUT = '{"context", "qas": [{"qid", "question", "answers", "detected_answers"}]}'
_PASSAGE = ("context", "passage")
_ANSWER = ("answers", "answers.text", "answer_text", "answer")
_START = ("answers.answer_start", "answer_start")
_TRUE = ("true", "yes", "1", "1.0")
_EMPTY_CELLS = ("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
_KEYS = ("paragraphs", "qas", "header", "QuestionId", "question", *_PASSAGE, *_ANSWER)


def read(file: DataFile, *, labelled: bool = True) -> Split[QAExample]:
    """A file's questions, in whatever layout. Without `labelled`, no answers are read."""
    source = str(file)
    rest = reading.read_records(file, _KEYS, as_stored=not labelled)
    if (first := next(rest, None)) is None:
        return Split(source)
    records: Iterator[Record] = itertools.chain([first], rest)
    if "header" in first or _is_mrqa_paragraph(first):
        return _from_mrqa(enumerate(records, 1), source, labelled=labelled)
    if "QuestionId" in first:
        return triviaqa.from_records(records, source, labelled=labelled)
    if "paragraphs" in first or "qas" in first:
        articles = records if "paragraphs" in first else iter([{"paragraphs": list(records)}])
        return from_squad(_flatten(articles, source), source, labelled=labelled)
    split = from_rows(records, source, labelled=labelled, allow_missing_text=True)
    split.typed_records = None if labelled else reading.read_typed(file)
    return split


def from_squad(records: Iterable[Record], source: str, *, labelled: bool) -> Split[QAExample]:
    """The examples of SQuAD's records: one for each question, with its `context`."""
    split = Split[QAExample](source)
    for number, record in enumerate(records, 1):
        row_id = str(_field(record, "id", (str, int), f"{source}, question {number}"))
        place = f"{source}, id {row_id}"
        question, passage = (_field(record, key, str, place) for key in ("question", "context"))
        if max(len(question), len(passage)) > limits.LONGEST_CELL:
            raise limits.too_long(place)
        answers = _squad_answers(record, place) if labelled else []
        answers = [answer for answer in answers if not _marks_no_answer(answer.text, passage)]
        if labelled and not answers:
            split.examples.append(QAExample(row_id, question, passage, aliases=UNANSWERABLE))
            continue
        if not question.strip():
            split.remark("empty question(s) kept", row_id)
        placed = tuple(_place(answer, passage) for answer in answers)
        if any(answer.start is None for answer in placed):
            split.remark("question(s) whose answer is not at its offset, nor unique", row_id)
        elif any(
            old.start not in (None, new.start) for old, new in zip(answers, placed, strict=True)
        ):
            split.remark("question(s) with an answer offset repaired", row_id)
        split.examples.append(QAExample(row_id, question, passage, placed))
    check_unique_ids((example.id for example in split.examples), source)
    return split


def _flatten(articles: Iterable[Record], source: str) -> Iterator[Record]:
    """The questions of a SQuAD 1.1 or 2.0 file."""
    for a, article in enumerate(articles, 1):
        paragraphs = _field(article, "paragraphs", list, f"{source}, article {a}")
        for p, paragraph in enumerate(paragraphs, 1):
            place = f"{source}, article {a}, paragraph {p}"
            context = _field(paragraph, "context", str, place)
            for record in _field(paragraph, "qas", list, place):
                yield {**record, "context": context} if isinstance(record, dict) else record


def _field(record: object, key: str, kind: type | tuple[type, ...], place: str) -> Any:
    value = record.get(key) if isinstance(record, Mapping) else None
    if not isinstance(value, kind):
        problem = "is missing" if value is None else f"cannot be {value!r:.40}"
        raise UserError(f'{place}: "{key}" {problem}. Use SQuAD\'s layout: {_SQUAD_LAYOUT}')
    return value


def _squad_answers(record: Record, place: str) -> list[Answer]:
    if str(record.get("is_impossible")).strip().lower() in _TRUE:
        return []
    answers = _field(record, "answers", (list, dict), place)
    if isinstance(answers, dict):  # TFDS holds a list of records as a record of lists.
        columns = (_field(answers, key, list, place) for key in ("text", "answer_start"))
        answers = [{"text": t, "answer_start": s} for t, s in zip(*columns, strict=False)]
    return [Answer(_field(a, "text", str, place), a.get("answer_start")) for a in answers]


def _marks_no_answer(text: str, passage: str) -> bool:
    """Whether it is blank, or what R or pandas writes for that. A passage's own word is not."""
    text = text.strip()
    return not text or (text in _EMPTY_CELLS and not re.search(rf"(?<!\w){text}(?!\w)", passage))


def _place(answer: Answer, passage: str) -> Answer:
    """Keeps an offset that points at the text, and otherwise looks for the text's only match."""
    text, start = answer
    if isinstance(start, int) and start >= 0 and passage.startswith(text, start):
        return answer
    first = passage.find(text)
    return Answer(text, first if first >= 0 and first == passage.rfind(text) else None)


def _is_mrqa_paragraph(record: dict[str, Any]) -> bool:
    """SQuAD's paragraphs have the same keys, but their questions have an `id`."""
    questions = record.get("qas")
    return isinstance(questions, list) and any(
        isinstance(q, dict) and "qid" in q for q in questions
    )


def _from_mrqa(
    lines: Iterable[tuple[int, Any]], source: str, *, labelled: bool
) -> Split[QAExample]:
    """MRQA's examples (Fisch et al. 2019), trained on their spans and scored on their answers."""
    split = Split[QAExample](source)
    for number, line in lines:
        try:
            for record in () if "header" in line else line["qas"]:
                _add_mrqa(split, record, line["context"], labelled)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{source}, line {number}: {error} is missing or wrong. MRQA has: {_MRQA_LAYOUT}"
            ) from error
    check_unique_ids((example.id for example in split.examples), source)
    return split


def _add_mrqa(
    split: Split[QAExample], record: dict[str, Any], passage: str, labelled: bool
) -> None:
    example = QAExample(str(record["qid"]), record["question"] + "", passage + "")
    if labelled:
        if not record["answers"]:
            split.examples.append(example._replace(aliases=UNANSWERABLE))
            return
        # A span includes its last character, and may differ from the answer's text in case.
        spans = {
            tuple(span) for found in record["detected_answers"] for span in found["char_spans"]
        }
        inside = sorted((start, end) for start, end in spans if _holds_text(passage, start, end))
        if len(inside) < len(spans):
            split.remark("question(s) with a span that holds no text, which is ignored", example.id)
        answers = tuple(Answer(passage[start : end + 1], start) for start, end in inside)
        example = example._replace(answers=answers, aliases=tuple(map(str, record["answers"])))
    split.examples.append(example)


def _holds_text(passage: str, start: int, end: int) -> bool:
    return 0 <= start <= end < len(passage) and not passage[start : end + 1].isspace()


def from_rows(
    records: Iterable[Record], source: str, *, labelled: bool, allow_missing_text: bool = False
) -> Split[QAExample]:
    """The examples of a table with a question to a row. Without `labelled`, its rows are kept."""
    kept: list[Record] = []

    def in_squads_layout() -> Iterator[Record]:
        for number, record in enumerate(records, 1):
            limits.check_nesting(record.values(), f"{source}, row {number}")
            if not labelled:
                kept.append(record)
            yield _question(record, number, source, labelled, allow_missing_text)

    split = from_squad(in_squads_layout(), source, labelled=labelled)
    split.records = kept
    return split


def _question(
    record: Record, number: int, source: str, labelled: bool, allow_missing_text: bool
) -> Record:
    cells = {normalize_name(name): cell for name, cell in record.items()}
    passage, answer, start = (
        next((name for name in names if name in cells), None)
        for names in (_PASSAGE, _ANSWER, _START)
    )
    if "question" not in cells or not passage or (labelled and not answer):
        needed = "question, context and answers" if labelled else "question and context"
        raise UserError(
            f"{source}, row {number}: it has {list_some(list(record), 12)}. Questions need the "
            f"columns {needed}, or SQuAD's layout. If it is a "
            "table of labelled text, name its columns with --text and --label."
        )
    for name in () if allow_missing_text else ("question", passage):
        if is_missing(cells[name]):
            raise UserError(
                f"{source}, row {number}: {name} is missing. Fill it in, or drop the row."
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
    """SQuAD's list of answers, from its own lists and objects, or from texts and offsets."""
    answers = parse_nested(answers)
    starts = parse_nested(starts)
    if isinstance(answers, dict):
        answers, starts = answers.get("text"), answers.get("answer_start")
    texts = _as_list(answers)
    offsets = _as_list(starts) + [None] * len(texts)
    return [
        text if isinstance(text, dict) else {"text": _text(text), "answer_start": _offset(offset)}
        for text, offset in zip(texts, offsets, strict=False)
    ]


def _as_list(cell: Any) -> list[Any]:
    return list(cell) if isinstance(cell, list) else [] if is_missing(cell) else [cell]


def _offset(cell: Any) -> int | None:
    digits = str(cell).strip().removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def _text(cell: Any) -> Any:
    """A cell as text, since a spreadsheet stores 1800 as a number. A list is left to be refused."""
    return cell if isinstance(cell, list | dict | bytes) else "" if cell is None else str(cell)
