import csv
import datetime
import decimal
import json

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records
from debias_jax.tables.writing import check_output, write_records


def written(path, *cells):
    write_records(path, [{"n": n, "cell": cell} for n, cell in enumerate(cells)])
    return [record["cell"] for record in read_records(DataFile(path))]


@pytest.mark.parametrize("text", ["=1+1", "@x", "-A1", "+1+cmd|x", " =1", "\t1", "-1-2"])
def test_text_cannot_become_a_formula(tmp_path, text):
    assert written(tmp_path / "out.csv", text) == [f"'{text}"]
    assert written(tmp_path / "out.xlsx", text) == [text]
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["B2"].data_type == "s"


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_the_users_text_is_read_back_from_what_we_write(tmp_path, name):
    path = tmp_path / name
    records = [{"@text": text, "n": "1"} for text in ("@ann hi", "'@ann hi'", "- a", "'tis", "-1")]
    write_records(path, records, verbatim=True)
    assert "\n@ann hi" in path.read_text()
    assert list(read_records(DataFile(path))) == records
    write_records(path, records, {"prediction": ["=a"] * 5})
    assert "\n@ann hi" not in path.read_text()
    assert list(read_records(DataFile(path))) == [row | {"prediction": "=a"} for row in records]


def test_numbers_and_spaces_stay_as_they_were(tmp_path):
    cells = ["-1.5e-05", "-1,5", "+3", "-5%", "-", "00123", "  two spaces", "a\rb", "a\r\nb"]
    assert written(tmp_path / "out.csv", *cells) == cells
    with (tmp_path / "out.csv").open(newline="") as stream:
        assert [row["cell"] for row in csv.DictReader(stream)] == cells


def test_what_excel_would_round_is_written_as_text(tmp_path):
    day, fine = datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 2, 0, 0, 0, 7)
    kept = [12, 0.1 + 0.2, True, day, "a\rb\x01_x0041_"]
    cells = written(tmp_path / "out.xlsx", *kept, 1234567890123456789, fine, float("nan"), [day])
    assert cells == [*kept, "1234567890123456789", str(fine), None, '["2024-01-02 00:00:00"]']


def test_a_time_keeps_its_last_nanosecond_in_a_workbook(tmp_path):
    parquet.write_table(pa.table({"at": pa.array([1], pa.timestamp("ns"))}), tmp_path / "in")
    (record,) = read_records(DataFile(tmp_path / "in"))
    assert written(tmp_path / "out.xlsx", record["at"]) == ["1970-01-01 00:00:00.000000001"]


def test_json_is_valid_json(tmp_path):
    cells = float("nan"), [float("-inf")], decimal.Decimal("1.10"), b"\xff", "\ud83d"
    write_records(tmp_path / "out.json", [{"cell": cell} for cell in cells])
    rows = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert [row["cell"] for row in rows] == [None, ["-inf"], "1.10", "/w==", "\ud83d"]


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        ([2**63 + 5, 7], [2**63 + 5, 7]),
        ([2**70, 7], [str(2**70), "7"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([1, "a", None], ["1", "a", None]),
        ([{"a": 1}, {"b": 2}], ['{"a": 1}', '{"b": 2}']),
        ([{}, {}], ["{}", "{}"]),
        ([[1], []], [[1], []]),
    ],
)
def test_a_parquet_column_is_text_unless_a_type_holds_every_cell(tmp_path, cells, stored):
    write_records(tmp_path / "out.parquet", [{"cell": cell} for cell in cells])
    assert parquet.read_table(tmp_path / "out.parquet")["cell"].to_pylist() == stored


def test_a_cell_too_long_for_excel_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"row 2: Excel holds .* 32,767 characters"):
        check_output(tmp_path / "out.xlsx", [{"a": "x"}, {"a": "x" * 32_768}])
