"""Labelled texts and pairs: MNLI, SNLI and HANS, in the layouts that users hold."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from debias_jax.data.examples import Split, TextExample
from debias_jax.data.files import DataFile
from debias_jax.data.tables import Record, read_records
from debias_jax.errors import UserError

_log = logging.getLogger(__name__)

_TEXT_COLUMNS = [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text",), ("sentence",)]
# Not label1 to label5, nor annotator_labels: those are single annotators' votes.
_LABEL_COLUMNS = ("gold_label", "label")
_ID_COLUMNS = ("pairid", "id", "idx", "index")
_NO_GOLD_LABEL = ("-", "-1")
_HUB_NLI_LABELS = {"0": "entailment", "1": "neutral", "2": "contradiction"}
_HUB_HANS_LABELS = {"0": "entailment", "1": "non-entailment"}


class _Columns(NamedTuple):
    texts: tuple[str, ...]
    label: str | None
    id: str | None
    group: str | None
    numbering: dict[str, str]
    """What numbered labels mean, where the columns are those of a Hugging Face export."""


def read(file: DataFile, *, labelled: bool = True) -> Split[TextExample]:
    return from_records(read_records(file), str(file), labelled=labelled)


def from_records(records: Iterable[Record], source: str, *, labelled: bool) -> Split[TextExample]:
    """Without `labelled`, labels are not read, no row is dropped and the records are kept."""
    split = Split[TextExample](source)
    columns, numbered = None, False
    for number, record in enumerate(records, 1):
        columns = columns or _find_columns(record, source, labelled)
        place = f"{source}, row {number}"
        row_id = str(record.get(columns.id or "", number) if columns.id else number)
        texts = tuple(_cell(record, column, place) for column in columns.texts)
        label = None
        if columns.label:
            label = _label(_cell(record, columns.label, place), place)
            if label in _NO_GOLD_LABEL:
                split.remark("row(s) with no gold label dropped", row_id)
                continue
            numbered |= label in columns.numbering
            label = columns.numbering.get(label, label)
        else:
            split.records.append(record)
        if not all(text.strip() for text in texts):
            split.remark("row(s) with an empty text kept", row_id)
        group = _cell(record, columns.group, place).strip() if columns.group else None
        split.examples.append(TextExample(row_id, texts, label, group))
    if columns and numbered:
        meaning = ", ".join(f"{key} = {name}" for key, name in columns.numbering.items())
        _log.warning("%s: its labels are read in Hugging Face's order: %s", source, meaning)
    return split


def _find_columns(record: Record, source: str, labelled: bool) -> _Columns:
    header = {name.strip().lower(): name for name in record}

    def first(names: Iterable[str]) -> str | None:
        return next((header[name] for name in names if name in header), None)

    found = f"Its columns are: {', '.join(record)}."
    texts = next((names for names in _TEXT_COLUMNS if header.keys() >= set(names)), None)
    if texts is None:
        wanted = "; ".join(" and ".join(names) for names in _TEXT_COLUMNS)
        raise UserError(f"{source}: no text column. Name them one of: {wanted}. {found}")
    label = first(_LABEL_COLUMNS) if labelled else None
    if labelled and label is None:
        raise UserError(f"{source}: no label column. Name it gold_label or label. {found}")
    group = first(["heuristic"])
    numbering = (_HUB_HANS_LABELS if group else _HUB_NLI_LABELS) if "premise" in texts else {}
    return _Columns(
        tuple(header[name] for name in texts), label, first(_ID_COLUMNS), group, numbering
    )


def _cell(record: Record, column: str, place: str) -> str:
    value = record.get(column)
    if value is None or isinstance(value, list | dict):
        raise UserError(f"{place}: {column} has no text in it. Fill it in, or remove the row.")
    return str(value)


def _label(cell: str, place: str) -> str:
    label = cell.strip()
    if not label:
        raise UserError(f"{place}: the label is empty. Fill it in, or write - to drop the row.")
    if label.endswith(".0") and label[:-2].removeprefix("-").isdigit():
        return label[:-2]
    known = {*_HUB_NLI_LABELS.values(), *_HUB_HANS_LABELS.values()}
    return label.lower() if label.lower() in known else label
