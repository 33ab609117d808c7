"""Labelled texts and pairs: a user's own table, or MNLI, SNLI and HANS as users hold them."""

import functools
import logging
from collections.abc import Iterable

from debias_jax.data.examples import Split, TextExample
from debias_jax.data.formats import labels
from debias_jax.data.formats.columns import PAIR_COLUMNS, Columns, find
from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables import reading
from debias_jax.tables.cells import NumberedClass, Record
from debias_jax.text import normalize_name

_log = logging.getLogger(__name__)

_NO_GOLD_LABEL = ("-", "-1")
_HUB_NLI_LABELS = {"0": "entailment", "1": "neutral", "2": "contradiction"}
_HUB_HANS_LABELS = {"0": "entailment", "1": "non-entailment"}
_KNOWN_LABELS = {*_HUB_NLI_LABELS.values(), *_HUB_HANS_LABELS.values()}


def read(file: DataFile, columns: Columns, *, labelled: bool = True) -> Split[TextExample]:
    records = reading.read_records(file, columns.expected, as_stored=not labelled)
    split = from_records(records, str(file), columns, labelled=labelled)
    if reading.is_delimited(file):  # Saving it on Windows changes the line ends inside cells too.
        split.examples = [
            e._replace(texts=tuple(text.replace("\r\n", "\n") for text in e.texts))
            for e in split.examples
        ]
    split.typed_records = None if labelled else reading.read_typed(file)
    return split


def from_records(
    records: Iterable[Record], source: str, columns: Columns, *, labelled: bool
) -> Split[TextExample]:
    """Without `labelled`, labels are not read, no row is dropped and the records are kept."""
    split, spellings = Split[TextExample](source), labels.Spellings(source)
    found, header, records = find(records, columns, source, labelled=labelled)
    is_nli = any(set(pair) <= set(header) for pair in PAIR_COLUMNS)
    numbers = {}
    for number, record in enumerate(records, 1):
        place = f"{source}, row {number}"
        limits.check_nesting(record.values(), place)
        cells = dict(zip(_folded(*record), record.values(), strict=True))
        row_id = (found.id and _cell(cells, found.id, place).strip()) or str(number)
        key = None
        if found.label:
            label, stored_as = _label(cells, found.label, place)
            is_marker = (stored_as or 0) < 0 or (is_nli and label in _NO_GOLD_LABEL)
            if not label or (is_marker and label not in columns.classes):
                split.remark("row(s) with no gold label dropped", row_id)
                continue
            key = spellings.add(label, row_id)
            if stored_as is not None:
                numbers[key] = stored_as
        else:
            split.records.append(record)
        example = _example(cells, found, row_id, key, place, is_own=bool(columns.text))
        if not all(text.strip() for text in example.texts):
            split.remark("row(s) with an empty text kept", row_id)
        split.examples.append(example)
    if labelled:
        names = spellings.names(split, standard=() if columns.text else _KNOWN_LABELS)
        if "premise" in found.text and not columns.text:
            names |= _numbering(split, names)
        split.examples = [e._replace(label=names[str(e.label)]) for e in split.examples]
        split.class_numbers = {names[key]: number for key, number in numbers.items()}
    return split


def _example(
    cells: Record, found: Columns, row_id: str, label: str | None, place: str, *, is_own: bool
) -> TextExample:
    texts = tuple(_cell(cells, column, place) for column in found.text)
    others = found.others
    if others is None:
        others = tuple(name for name in cells if name not in (*found.text, found.label, found.id))
    kept = {name: _cell(cells, name, place, flat=False).strip() for name in others if name in cells}
    if is_own:  # A benchmark's text is kept to the letter. Around a user's, spaces are accidents.
        return TextExample(row_id, tuple(map(str.strip, texts)), label, None, kept or None)
    group = _cell(cells, "heuristic", place).strip()
    return TextExample(row_id, texts, label, group or None, kept or None)


def _label(cells: Record, column: str, place: str) -> tuple[str, int | None]:
    """Its name, and its number if the file has both. Annotation tools put it in a list."""
    value = cells.get(column)
    if isinstance(value, list):
        if len(value) > 1:
            raise UserError(f"{place}: {column} holds {len(value)} labels. Give a row only one.")
        value = value[0] if value else None
    label = labels.without_point(_cell({column: value}, column, place).strip())
    return label, value.number if isinstance(value, NumberedClass) else None


def _numbering(split: Split[TextExample], names: dict[str, str]) -> dict[str, str]:
    """What numbered labels mean, where the columns are those of a Hugging Face export."""
    numbering = _HUB_HANS_LABELS if any(e.group for e in split.examples) else _HUB_NLI_LABELS
    if names.keys() & numbering.keys():
        meaning = ", ".join(f"{key} = {name}" for key, name in numbering.items())
        _log.warning("%s: its labels are read in Hugging Face's order: %s", split.source, meaning)
    return numbering


@functools.lru_cache(maxsize=64)
def _folded(*names: str) -> list[str]:
    return list(map(normalize_name, names))


def _cell(cells: Record, column: str, place: str, *, flat: bool = True) -> str:
    value = cells.get(column)
    if flat and isinstance(value, list | dict):
        raise UserError(f"{place}: {column} holds a list or an object. Give it one value.")
    if flat and isinstance(value, bytes):
        raise UserError(f"{place}: {column} holds bytes that are not UTF-8. Store it as text.")
    text = "" if value is None or value != value else str(value)  # NaN is an empty cell.
    if flat and len(text) > limits.LONGEST_CELL:
        raise limits.too_long(f"{place}, {column}")
    return text[: limits.LONGEST_CELL]
