"""Random tables, written by the standard writers, come back cell for cell."""

import csv
import functools
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from pyarrow import parquet

from debias_jax.runs import exports
from debias_jax.runs.predict import predict
from debias_jax.runs.trained import TrainedModel
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records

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


def read_delimited(path, delimiter):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter=delimiter))


def read_workbook(path):
    rows = openpyxl.load_workbook(path).active.iter_rows(values_only=True)
    return records_of([[unescape(str(cell or "")) for cell in row] for row in rows])


READERS = {
    "out.csv": functools.partial(read_delimited, delimiter=","),
    "out.tsv": functools.partial(read_delimited, delimiter="\t"),
    "out.json": lambda path: json.loads(path.read_bytes()),
    "out.jsonl": lambda path: list(map(json.loads, path.read_bytes().splitlines())),
    "out.parquet": lambda path: parquet.read_table(path).to_pylist(),
    "out.xlsx": read_workbook,
}


@pytest.fixture
def model(classifier, monkeypatch):
    """Its probabilities are fixed, since each random table would be a new shape to compile."""
    monkeypatch.setattr(TrainedModel, "predict", lambda _, s: np.full((len(s.examples), 3), 1 / 3))
    return exports.load(str(classifier / "export"))


@pytest.mark.parametrize("output", READERS)
@settings(suppress_health_check=list(HealthCheck))
@given(name=st.sampled_from(list(WRITERS)), data=st.data())
def test_predict_gives_the_cells_that_were_written(model, tmp_path, output, name, data):
    rows = data.draw(tables(name))
    WRITERS[name][0](tmp_path / name, rows)
    predict(model, str(tmp_path / name), tmp_path / output, None)
    for before, after in zip(records_of(rows), READERS[output](tmp_path / output), strict=True):
        assert list(after)[: len(before) + 1] == [*before, "prediction"]
        for column, cell in before.items():
            may_run = cell.lstrip().startswith(("=", "-")) or cell.startswith(("\t", "\r"))
            guard = "'" if may_run and output.endswith("sv") else ""
            assert after[column] in (cell, guard + cell)
