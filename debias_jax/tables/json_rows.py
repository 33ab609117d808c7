"""Rows in JSON: one to a line, a list of them, or a data frame as pandas writes one."""

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile, json_pieces, parse_json
from debias_jax.tables.cells import Record
from debias_jax.text import normalize_name

_LINE_SUFFIXES = {".jsonl", ".ndjson"}
SUFFIXES = {".json", *_LINE_SUFFIXES}


def read_records(file: DataFile, expected: Collection[str]) -> Iterator[Record]:
    values = _values(file)
    head = list(itertools.islice(values, 2))
    rows = itertools.chain(head, values) if len(head) != 1 else _unwrap(head[0], expected, file)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise UserError(f"{file}, row {number}: it is not a JSON object. Name its columns.")
        limits.check_width(len(row), file)
        yield row


def _values(file: DataFile) -> Iterator[Any]:
    """Each line's value, or else the whole file's."""
    lines = _lines(file)
    first = next(lines, None)
    if first is None:
        return
    if not (first[1].lstrip().startswith("{") and first[1].rstrip().endswith("}")):
        yield file.read_json()
        return
    for number, line in itertools.chain([first], lines):
        yield parse_json(line, file, first_line=number)


def _lines(file: DataFile) -> Iterator[tuple[int, str]]:
    with file.open_text() as stream:
        pieces = json_pieces(stream.readline, file)
        for number, piece in enumerate(pieces, 1):
            # Under another name, one line may be a whole data set.
            if len(piece) == limits.LONGEST_ROW and file.suffixes & _LINE_SUFFIXES:
                raise limits.too_long(f"{file}, line {number}")
            parts = [piece]
            while not parts[-1].endswith("\n") and (more := next(pieces, "")):
                parts.append(more)
            if (line := "".join(parts).strip("\r\n\ufeff")).strip():
                yield number, line


def _unwrap(document: Any, expected: Collection[str], file: DataFile) -> Iterable[Any]:
    """The rows of a file's only value, which may be a row itself."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    has_columns = functools.partial(_has_any, set(map(normalize_name, expected)))
    parts = list(document.values())
    if _are(list, [document.get("columns"), document.get("data")]) and _are(list, document["data"]):
        return _zipped(document["columns"], document["data"], file)
    if _are(dict, parts):
        if has_columns(parts[0]) and not has_columns(document):
            return parts
        index = dict.fromkeys(key for part in parts for key in part)
        return ({name: column.get(key) for name, column in document.items()} for key in index)
    lists = [part for part in parts if isinstance(part, list) and (not part or _are(dict, part))]
    is_row = has_columns(document) or (not expected and file.suffixes & _LINE_SUFFIXES)
    if lists and not is_row:
        return max(lists, key=lambda rows: (bool(rows) and has_columns(rows[0]), len(rows)))
    if _are(list, parts) and len(set(map(len, parts))) == 1:
        return _zipped(list(document), zip(*parts, strict=True), file)
    return [document]


def _has_any(names: set[str], record: Record) -> bool:
    return any(normalize_name(key) in names for key in record)


def _are(kind: type, values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _zipped(names: list[Any], rows: Iterable[Any], file: DataFile) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise UserError(
                f"{file}, row {number}: {len(row)} cells under {len(names)} column names. Mend it."
            )
        yield dict(zip(map(str, names), row, strict=True))
