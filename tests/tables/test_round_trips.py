"""Random tables, written by the standard writers, come back cell for cell."""

import csv
import functools
import json

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records
from debias_jax.tables.writing import write_records

AWKWARD = list('""\'\t\n\r,;|\\ =-1aé质😀\u2028{[')


def write_delimited(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, **dialect).writerows(rows)


def write_lines(path, rows):
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records_of(rows))
    path.write_text("".join(lines), "utf-8", newline="")


def write_parquet(path, rows):
    parquet.write_table(pa.Table.from_pylist(records_of(rows)), path)


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row, 1):
            book.active.cell(number, place, value).data_type = "s"
    book.save(path)


def records_of(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


# Each writer, and the characters that it cannot hold.
WRITERS = {
    f"{style}.{suffix}": (
        functools.partial(write_delimited, delimiter=separator, quoting=getattr(csv, style)),
        f'"\r\n{separator}' if style == "QUOTE_NONE" else "",
    )
    for style in ("QUOTE_MINIMAL", "QUOTE_ALL", "QUOTE_NONNUMERIC", "QUOTE_NONE")
    for suffix, separator in (("csv", ","), ("tsv", "\t"))
} | {
    "t.jsonl": (write_lines, ""),
    "t.parquet": (write_parquet, ""),
    "t.xlsx": (write_workbook, "\r"),
}


@st.composite
def tables(draw, name):
    """A header that begins with `text`, and rows of text."""
    letters = [letter for letter in AWKWARD if letter not in WRITERS[name][1]]
    header = ["text", "a b", "c;d", "é"][: draw(st.integers(1, 4))]
    # These writers cannot tell an empty cell from none.
    least = int(name.endswith("xlsx") or name.startswith("QUOTE_NONE"))
    cell = st.text(letters, min_size=least, max_size=8)
    row = st.lists(cell, min_size=len(header), max_size=len(header))
    return [header, *draw(st.lists(row, min_size=1, max_size=5))]


@pytest.mark.parametrize("name", WRITERS)
@given(data=st.data())
def test_the_reader_gives_the_cells_that_were_written(tmp_path_factory, name, data):
    path, rows = tmp_path_factory.getbasetemp() / name, data.draw(tables(name))
    WRITERS[name][0](path, rows)
    assert list(read_records(DataFile.at(path), ["text"], as_stored=True)) == records_of(rows)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
@given(rows=tables("t.jsonl"))
def test_predictions_are_written_beside_the_cells_that_were_read(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"out.{suffix}"
    records = records_of(rows)
    write_records(path, records, {"prediction": ["good"] * len(records)})
    for before, after in zip(records, read_records(DataFile.at(path), ["text"]), strict=True):
        assert {name: cell or "" for name, cell in after.items()} == before | {"prediction": "good"}
