"""Labelled texts and pairs: a user's own table, or MNLI, SNLI and HANS as users hold them."""

import functools
import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from debias_jax.data.examples import MultiLabelExample, Split, TextExample
from debias_jax.data.formats import labels
from debias_jax.data.formats.columns import PAIR_COLUMNS, Columns, find
from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables import reading
from debias_jax.tables.cells import NumberedClass, Record, is_missing, parse_nested
from debias_jax.text import normalize_name

_log = logging.getLogger(__name__)

EMPTY_TEXT = "row(s) with an empty text kept"
_UNLABELLED = "row(s) with no gold label dropped"
_NO_GOLD_LABEL = ("-", "-1")
_PRODIGY_ANSWERS = {"accept", "reject", "ignore", ""}
_HUB_NLI_LABELS = {"0": "entailment", "1": "neutral", "2": "contradiction"}
_HUB_HANS_LABELS = {"0": "entailment", "1": "non-entailment"}
_KNOWN_LABELS = {*_HUB_NLI_LABELS.values(), *_HUB_HANS_LABELS.values()}

_LabelCell = str | list[str]


class _Row(NamedTuple):
    """A row whose label cells are not yet understood, since that takes the whole column."""

    example: TextExample
    cells: tuple[_LabelCell, ...]
    answer: str
    """The annotator's verdict on the label, if the file is Prodigy's."""


def read(file: DataFile, columns: Columns, *, labelled: bool = True) -> Split:
    """A file's `TextExample`s, or its `MultiLabelExample`s if a row may have several labels."""
    records = reading.read_records(file, columns.expected, as_stored=not labelled)
    split = from_records(records, str(file), columns, labelled=labelled, allow_missing_text=True)
    if reading.is_delimited(file):
        split.examples = list(map(_with_plain_line_ends, split.examples))
    split.typed_records = None if labelled else reading.read_typed(file)
    return split


def stream(file: DataFile, columns: Columns) -> Iterator[tuple[TextExample, Record]]:
    """Each row of a file, as an example with no label and as it is stored."""
    records = reading.read_records(file, columns.expected, as_stored=True)
    found, _, records = find(records, columns, str(file), labelled=False)
    is_delimited = reading.is_delimited(file)
    for number, record in enumerate(records, 1):
        place = f"{file}, row {number}"
        cells = _cells(record, place)
        example = _example(cells, found, (), number, place, is_users=bool(columns.text))
        yield _with_plain_line_ends(example) if is_delimited else example, record


def from_records(
    records: Iterable[Record],
    source: str,
    columns: Columns,
    *,
    labelled: bool,
    allow_missing_text: bool = False,
) -> Split:
    """The examples in a table's rows.

    Args:
        labelled: If false, labels are not read, no row is dropped and the records are kept.
        allow_missing_text: Reads a null as an empty text, since a CSV file cannot tell them apart.
    """
    split: Split = Split(source)
    found, header, records = find(records, columns, source, labelled=labelled)
    label_columns = columns.label_columns(header) if labelled else ()
    label_keys = _normalized(*label_columns)
    rows = []
    for number, record in enumerate(records, 1):
        place = f"{source}, row {number}"
        cells = _cells(record, place)
        for column in () if allow_missing_text else found.text:
            if is_missing(cells.get(column)):
                raise UserError(f"{place}: {column} is missing. Fill it in, or drop the row.")
        example = _example(cells, found, label_keys, number, place, is_users=bool(columns.text))
        label_cells = tuple(_label_cell(cells, key, place, columns) for key in label_keys)
        rows.append(_Row(example, label_cells, str(cells.get("answer") or "")[:10].lower()))
        if not labelled:
            split.records.append(record)
    if labelled and "answer" not in (*found.text, *label_keys, *(found.others or ())):
        rows = _accepted(rows, split)

    if not labelled or not rows:
        split.examples = [row.example for row in rows]
    elif len(label_columns) > 1 or columns.multi_label or any(map(_has_several, rows)):
        _add_several_labels(split, rows, label_columns)
    else:
        is_nli = any(set(pair) <= set(header) for pair in PAIR_COLUMNS)
        names = _add_classes(split, rows, columns, _NO_GOLD_LABEL if is_nli else ())
        if "premise" in found.text and not columns.text:
            names |= _numbering(split, names)
        split.examples = [e._replace(label=names[e.label]) for e in split.examples]
        split.class_numbers = {names[key]: n for key, n in split.class_numbers.items()}
    for example in split.examples:
        if not all(text.strip() for text in example.texts):
            split.remark(EMPTY_TEXT, example.id)
    return split


def _cells(record: Record, place: str) -> Record:
    """A row by its columns' normalised names."""
    limits.check_nesting(record.values(), place)
    return dict(zip(_normalized(*record), record.values(), strict=True))


def _with_plain_line_ends(example: Any) -> Any:
    """Saving a CSV file on Windows changes the line ends inside its cells too."""
    return example._replace(texts=tuple(text.replace("\r\n", "\n") for text in example.texts))


def _example(
    cells: Record,
    found: Columns,
    label_keys: Sequence[str],
    number: int,
    place: str,
    *,
    is_users: bool,
) -> TextExample:
    """A row's example, as yet with no label."""
    row_id = (found.id and _text(cells.get(found.id), found.id, place).strip()) or str(number)
    texts = tuple(_text(cells.get(column), column, place) for column in found.text)
    others = found.others
    if others is None:
        others = tuple(name for name in cells if name not in (*found.text, *label_keys, found.id))
    elif len(label_keys) > 1:
        others = tuple(name for name in others if name not in label_keys)
    kept = {name: _other_cell(cells[name]) for name in others if name in cells}
    # A benchmark's text is kept to the letter. Around a user's, spaces are accidents.
    if is_users:
        return TextExample(row_id, tuple(map(str.strip, texts)), None, None, kept or None)
    group = _text(cells.get("heuristic"), "heuristic", place).strip()
    return TextExample(row_id, texts, None, group or None, kept or None)


def _label_cell(cells: Record, column: str, place: str, columns: Columns) -> _LabelCell:
    def name(value: Any) -> str:
        if isinstance(value, NumberedClass):
            return value
        return labels.without_point(_text(value, column, place).strip())

    value = cells.get(column)
    if value not in columns.classes and isinstance(items := parse_nested(value), list):
        return list(filter(None, map(name, items)))
    return name(value)


def _accepted(rows: list[_Row], split: Split) -> list[_Row]:
    """The rows, less those whose label an annotator turned down or passed over in Prodigy."""
    if not {row.answer for row in rows} <= _PRODIGY_ANSWERS:
        return rows
    for row in rows:
        if row.answer in ("reject", "ignore"):
            split.remark(f"row(s) whose answer is {row.answer} dropped", row.example.id)
    return [row for row in rows if row.answer in ("accept", "")]


def _has_several(row: _Row) -> bool:
    return isinstance(row.cells[0], list) and len(row.cells[0]) > 1


def _add_classes(
    split: Split, rows: list[_Row], columns: Columns, markers: Sequence[str]
) -> dict[str, str]:
    """Adds each labelled row under its class's key, and returns the classes' names by key."""
    # Annotation tools put even a single label in a list.
    cells = [next(iter(_as_list(row.cells[0])), "") for row in rows]
    fractions = labels.to_fractions(cells)
    if fractions is not None and labels.to_fractions(columns.classes) is None:
        flags = _flags(split, rows, {"label": fractions})
        cells = ["" if applying is None else str(len(applying)) for applying in flags]
    spellings = labels.Spellings(split.source)
    for row, label in zip(rows, cells, strict=True):
        is_marker = label in markers or (isinstance(label, NumberedClass) and label.number < 0)
        if not label or (is_marker and label not in columns.classes):
            split.remark(_UNLABELLED, row.example.id)
            continue
        key = spellings.add(label, row.example.id)
        if isinstance(label, NumberedClass):
            split.class_numbers[key] = label.number
        split.examples.append(row.example._replace(label=key))
    return spellings.names(split, standard=() if columns.text else _KNOWN_LABELS)


def _add_several_labels(split: Split, rows: list[_Row], label_columns: Sequence[str]) -> None:
    if flags := _flag_columns(rows, label_columns, split.source):
        split.label_names = tuple(flags)
        applying = _flags(split, rows, flags)
    else:
        applying = _listed(split, rows)
    for row, names in zip(rows, applying, strict=True):
        example = row.example
        if names is None:
            split.remark(_UNLABELLED, example.id)
        else:
            split.examples.append(
                MultiLabelExample(example.id, example.texts, names, example.columns)
            )


def _flag_columns(
    rows: list[_Row], label_columns: Sequence[str], source: str
) -> dict[str, np.ndarray]:
    """Each label's flags, or nothing if the one label column holds names."""
    cells = [row.cells[0] for row in rows]
    if len(label_columns) == 1 and any(isinstance(cell, list) for cell in cells):
        # A list such as [0, 1, 0] in every row has a flag for each label, which is known by number.
        widths = {len(_as_list(cell)) for cell in cells if cell != ""}
        if len(widths) > 1 or (width := widths.pop()) < 2:
            return {}
        lists = [_as_list(cell) or [""] * width for cell in cells]
        flags = {str(at): [items[at] for items in lists] for at in range(width)}
    else:
        flags = {
            name: [str(row.cells[at]) for row in rows] for at, name in enumerate(label_columns)
        }
    shares = {}
    for name, column in flags.items():
        if (found := labels.to_shares(column)) is None:
            if len(label_columns) == 1:
                return {}
            at = next((n for n, c in enumerate(column) if labels.to_shares([c]) is None), 0)
            raise UserError(
                f"{source}, id {rows[at].example.id}: {name} is {column[at]!r:.40}. Each of "
                "several label columns must hold 0 or 1, true or false, yes or no, or a fraction."
            )
        shares[name] = found
    return shares


def _flags(
    split: Split, rows: list[_Row], columns: dict[str, np.ndarray]
) -> list[tuple[str, ...] | None]:
    """The labels whose flag is set in each row, or None where any flag is unknown."""
    table = np.column_stack(list(columns.values()))
    applying: list[tuple[str, ...] | None] = []
    for row, shares in zip(rows, table.tolist(), strict=True):
        if any(map(math.isnan, shares)):
            applying.append(None)
            continue
        if any(0 < share < 1 for share in shares):
            split.remark("row(s) with a fraction as a label, which counts from 0.5", row.example.id)
        applying.append(tuple(n for n, share in zip(columns, shares, strict=True) if share >= 0.5))
    return applying


def _listed(split: Split, rows: list[_Row]) -> list[tuple[str, ...] | None]:
    """The labels that each row names, or None for a blank cell. An empty list names none."""
    spellings = labels.Spellings(split.source)
    keys = [{spellings.add(n, row.example.id) for n in _as_list(row.cells[0])} for row in rows]
    names = spellings.names(split, standard=())
    listed = (name for row in rows for name in _as_list(row.cells[0]))
    numbers = {names[normalize_name(n)]: n.number for n in listed if isinstance(n, NumberedClass)}
    split.label_names = labels.sort_labels(names.values(), numbers)
    return [
        None
        if row.cells[0] == ""
        else tuple(sorted(map(names.__getitem__, row_keys), key=split.label_names.index))
        for row, row_keys in zip(rows, keys, strict=True)
    ]


def _as_list(cell: _LabelCell) -> list[str]:
    return cell if isinstance(cell, list) else [cell] if cell else []


def _numbering(split: Split[TextExample], names: dict[str, str]) -> dict[str, str]:
    """What numbered labels mean, where the columns are those of a Hugging Face export."""
    numbering = _HUB_HANS_LABELS if any(e.group for e in split.examples) else _HUB_NLI_LABELS
    if names.keys() & numbering.keys():
        meaning = ", ".join(f"{key} = {name}" for key, name in numbering.items())
        _log.warning("%s: its labels are read in Hugging Face's order: %s", split.source, meaning)
    return numbering


@functools.lru_cache(maxsize=64)
def _normalized(*names: str) -> list[str]:
    return list(map(normalize_name, names))


def _text(value: Any, column: str, place: str) -> str:
    if isinstance(value, list | dict):
        raise UserError(f"{place}: {column} holds a list or an object. Give it one value.")
    if isinstance(value, bytes):
        raise UserError(f"{place}: {column} holds bytes that are not UTF-8. Store it as text.")
    text = "" if is_missing(value) else str(value)
    if len(text) > limits.LONGEST_CELL:
        raise limits.too_long(f"{place}, {column}")
    return text


def _other_cell(value: Any) -> str:
    """A cell as text, with a list as JSON. A column that may never be used is never refused."""
    if isinstance(items := parse_nested(value), list):
        value = json.dumps(items, ensure_ascii=False, default=str)
    return "" if is_missing(value) else str(value)[: limits.LONGEST_CELL].strip()
