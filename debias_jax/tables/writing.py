"""Writes tables. A value that a format has no type for is written as text, and never rounded."""

import base64
import csv
import io
import itertools
import json
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from debias_jax.errors import UserError
from debias_jax.storage.files import atomically
from debias_jax.tables import workbooks
from debias_jax.tables.cells import Record
from debias_jax.text import valid_unicode

if TYPE_CHECKING:
    import pyarrow as pa

_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".parquet", ".xlsx")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(
    r"\s*+[+-](?:[$€£¥]?[\d.,'\s]*+(?:e[+-]?\d+)?\s*+[%$€£¥]?|inf|infinity)\s*", re.IGNORECASE
)


def check_output(path: Path, records: Iterable[Record] = ()) -> None:
    """Refuses a format that is unknown, or that cannot hold these rows."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"{path}: end the name in one of {', '.join(_SUFFIXES)}.")
    if path.suffix.lower() != ".xlsx":
        return
    for number, record in enumerate(records, 1):
        texts = (workbooks.escape(str(_in_text(cell))) for cell in record.values())
        longest = max(map(len, texts), default=0)
        if number > workbooks.MOST_ROWS or longest > workbooks.LONGEST_CELL:
            raise UserError(
                f"{path}, row {number}: Excel holds {workbooks.MOST_ROWS:,} rows, and "
                f"{workbooks.LONGEST_CELL:,} characters in a cell. Write .csv or .jsonl instead."
            )


def write_records(
    path: Path,
    records: Iterable[Record],
    added: Mapping[str, Iterable[Any]] | None = None,
    *,
    typed: "pa.Table | None" = None,
    verbatim: bool = False,
) -> None:
    """Writes the format that the suffix names, row by row unless that is Parquet.

    Args:
        records: They are gone through more than once, so they cannot be an iterator.
        added: More columns, which go last.
        typed: The same records with their Arrow types, for Parquet to keep.
        verbatim: Writes CSV for a program to train on, with no apostrophe before text that a
            spreadsheet would run as a formula.
    """
    check_output(path, records)
    suffix, added = path.suffix.lower(), added or {}
    whole = (
        record | dict(zip(added, cells, strict=True))
        for record, *cells in zip(records, *added.values(), strict=True)
    )
    if suffix in (".json", ".jsonl"):
        _write_lines(path, (_as_a_list if suffix == ".json" else _one_a_line)(map(_in_json, whole)))
        return
    names = list(dict.fromkeys(name for record in records for name in record) | dict(added))
    rows = itertools.chain([names], ([record.get(name) for name in names] for record in whole))
    if suffix == ".parquet":
        _write_parquet(path, {name: cells for name, *cells in zip(*rows, strict=True)}, typed)
    elif suffix == ".xlsx":
        with atomically(path) as partial:
            workbooks.write_rows(partial, ([_in_workbook(cell) for cell in row] for row in rows))
    else:
        separator = "," if suffix == ".csv" else "\t"
        _write_lines(path, (_delimited(row, separator, verbatim=verbatim) for row in rows))


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(lines)


def _one_a_line(objects: Iterable[Record]) -> Iterator[str]:
    return (f"{json.dumps(record)}\n" for record in objects)


def _as_a_list(objects: Iterable[Record]) -> Iterator[str]:
    yield "["
    for place, record in enumerate(objects):
        yield (",\n" if place else "\n") + textwrap.indent(json.dumps(record, indent=2), "  ")
    yield "\n]\n"


def _delimited(row: Sequence[Any], separator: str, *, verbatim: bool) -> str:
    """A line of CSV or TSV, with an apostrophe before text that a spreadsheet would run."""
    # Only with its usual line ending does `csv` quote both of those characters.
    text, cells = io.StringIO(), map(_in_text, row)
    csv.writer(text, delimiter=separator).writerow(cells if verbatim else map(_guarded, cells))
    return text.getvalue().removesuffix("\r\n") + "\n"


def unguarded(cell: Any) -> Any:
    """The text that `write_records` was given for this cell."""
    return cell.removeprefix("'") if _needs_guard(cell) else cell


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if _needs_guard(cell) else cell


def _needs_guard(cell: Any) -> bool:
    # Text that looks guarded already is guarded again, or reading would take its apostrophe.
    text = cell.lstrip("'") if isinstance(cell, str) else ""
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def _in_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _in_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_in_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _in_text(value: Any) -> Any:
    """Text, a finite number or None. A list or an object becomes its JSON."""
    value = _in_json(value)
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    return valid_unicode(value) if isinstance(value, str) else value


def _in_workbook(value: Any) -> Any:
    if workbooks.is_held_exactly(value):
        return value
    return str(value) if isinstance(value, int) else _in_text(value)


def fits_parquet(kind: "pa.DataType") -> bool:
    """Whether Parquet can hold this type. It cannot hold an object with no keys, for one."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        parquet.write_table(pa.schema({"trial": kind}).empty_table(), pa.MockOutputStream())
    except (pa.ArrowException, OSError):
        return False
    return True


def as_text(cells: Iterable[Any]) -> "pa.Array":
    """A column of text, in which a list or an object is its JSON."""
    import pyarrow as pa

    return pa.array([None if c is None else str(c) for c in map(_in_text, cells)], pa.string())


def _write_parquet(
    path: Path, columns: Mapping[str, Sequence[Any]], typed: "pa.Table | None"
) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def column(cells: Sequence[Any]) -> pa.Array:
        """Text, if no one type holds all the cells as they are."""
        for kind in (None, pa.uint64()):
            try:
                array = pa.array(cells, kind)
            except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
                continue
            if fits_parquet(array.type) and _in_json(array.to_pylist()) == _in_json(list(cells)):
                return array
        return as_text(cells)

    kept = typed.column_names if typed is not None else []
    new = {
        valid_unicode(name): column(cells) for name, cells in columns.items() if name not in kept
    }
    table = pa.table(new) if typed is None else typed
    for name in new if typed is not None else ():
        table = table.append_column(name, new[name])
    with atomically(path) as partial, partial.open("wb") as stream:
        parquet.write_table(table, stream)
