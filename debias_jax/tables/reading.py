"""Reads tables: CSV, TSV, xlsx, JSON Lines, JSON, Parquet and Arrow.

A table's format is told from its contents, or its name. Text is never reinterpreted: `n/a` stays
`n/a`.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile
from debias_jax.tables import cells, delimited, json_rows, workbooks, writing
from debias_jax.tables.cells import Record

if TYPE_CHECKING:
    import pyarrow as pa

_ARROW = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_WORKBOOK = b"PK\x03\x04"
_UNREADABLE = {
    (0, b"\xd0\xcf\x11\xe0"): "an old or a locked Excel file. Save it as plain .xlsx",
    (257, b"ustar"): "a tar archive. Unpack it, and give one of its files",
    (0, b"SQLite format 3"): "a database. Export its table as CSV",
    (0, b"%PDF"): "a PDF file. Give the table as CSV",
    (0, b"\x80\x04\x95"): "a pickle, which could run code. Save the table as Parquet or CSV",
    (0, b"\x80\x05\x95"): "a pickle, which could run code. Save the table as Parquet or CSV",
}


def is_table(path: Path) -> bool:
    """Whether its name says so. JSON may hold a table or questions."""
    return bool({".csv", ".tsv", ".xlsx", ".parquet"} & DataFile(path).suffixes)


def is_delimited(file: DataFile) -> bool:
    return not (_start(file).startswith((*_ARROW, _WORKBOOK)) or _is_json(file))


def read_records(
    file: DataFile, expected: Collection[str] = (), *, as_stored: bool = False
) -> Iterator[Record]:
    """Streams the rows.

    Args:
        expected: Column names, by which the header is found under a title. Names such as
            `column_2` say that there is none.
        as_stored: Keeps the rows whose cells are all blank, and the numbers of classes whose names
            the file holds. Otherwise those come out as `NumberedClass`.
    """
    start = _start(file)
    if start.startswith(_ARROW):
        from debias_jax.tables import arrow_rows

        return arrow_rows.read_records(file, name_classes=not as_stored)
    for (offset, magic), what in _UNREADABLE.items():
        if start.startswith(magic, offset):
            raise UserError(f"{file}: this is {what}.")
    is_workbook = start.startswith(_WORKBOOK)
    if not is_workbook and _is_json(file):
        return json_rows.read_records(file, expected)
    rows = (workbooks if is_workbook else delimited).read_rows(file, expected)
    records = cells.under_header(rows, expected, file, keep_blank=as_stored, open_ended=is_workbook)
    return records if is_workbook else map(_as_given_to_predict, records)


def read_typed(file: DataFile) -> "pa.Table | None":
    """The whole table, if the file has Arrow's types, which Python's values do not all keep."""
    if not _start(file).startswith(_ARROW):
        return None
    from debias_jax.tables import arrow_rows

    return arrow_rows.read_table(file)


def _as_given_to_predict(record: Record) -> Record:
    """A row without the apostrophes that `predict` added. Other files' apostrophes are text."""
    if "prediction" not in record:
        return record
    return {writing.unguarded(name): writing.unguarded(cell) for name, cell in record.items()}


def _start(file: DataFile) -> bytes:
    if file.path.is_dir():
        return _ARROW[0]
    with file.open_bytes() as stream:
        return stream.read(512)


def _is_json(file: DataFile) -> bool:
    with file.open_text() as stream:
        start = stream.read(10_000).lstrip("\ufeff \t\r\n")
    if start.startswith(("[", "{")):
        return not {".csv", ".tsv"} & file.suffixes
    return bool(start and json_rows.SUFFIXES & file.suffixes)
