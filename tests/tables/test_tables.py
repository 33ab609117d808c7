"""A user's table, saved as people save it, reads as the clean one does."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from debias_jax.data.formats.columns import Columns
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records

HEADER = ["Review", "Mood", "Shop"]
ROWS = [
    ["Café; nice, really", "good", "NA"],
    ['Two\nlines, a "quote"', "bad", "null"],
    ["null", "good", "1"],
    ["£5", "-1", "-"],
]
EXPECTED = [((text,), label, {"shop": shop}) for text, label, shop in ROWS]


def read(path, **columns):
    columns = Columns(**{"text": ("review",), "label": "mood", "others": None} | columns)
    split = read_split(read_labelled_text, str(path), None, columns=columns)
    return [(e.texts, e.label, e.columns) for e in split.examples]


def saved(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def workbook(*sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def zipped(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.csv", content)
    return stream.getvalue()


def columnar(write, **columns):
    stream = io.BytesIO()
    write(pa.table(COLUMNS | columns), stream)
    return stream.getvalue()


def as_json(value):
    return json.dumps(value).encode()


COLUMNS = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
TITLED = [["Reviews, exported in May"], [], [" REVIEW ", "mood", "Shop "], *ROWS[:2], [], *ROWS[2:]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FILES = {
    **{e: saved([HEADER, *ROWS], e) for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")},
    "semicolons": saved([HEADER, *ROWS], delimiter=";"),
    "crlf": saved([HEADER, *ROWS]).replace(b"\n", b"\r\n"),
    "tabs": saved([HEADER, *ROWS], delimiter="\t"),
    "title": saved(TITLED),
    "title and tabs": saved(TITLED, "utf-16", delimiter="\t"),
    "empty columns": saved([[*row, "", ""] for row in [HEADER, *ROWS]]),
    "repeated header": saved([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "labels": saved([HEADER, *ROWS[:2], ["null", " GOOD", "1"], ["£5", "-1.0", "-"]]),
    "workbook": workbook([["Notes"]], [*TITLED[:-2], ["null", "good", 1], ["£5", -1, "-"]]),
    "lines": "\n\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "list": json.dumps(RECORDS, indent=1).encode(),
    "wrapped": as_json({"version": 1, "rows": RECORDS}),
    "pandas by column": as_json({name: dict(enumerate(c)) for name, c in COLUMNS.items()}),
    "pandas by index": as_json(dict(enumerate(RECORDS))),
    "pandas split": as_json({"columns": HEADER, "index": [0, 1, 2, 3], "data": ROWS}),
    "lists": as_json(COLUMNS),
    "spark": saved([HEADER, *ROWS], doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "padded": saved([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace(b'","', b'", "'),
    "old mac": saved([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
    "zip": zipped(saved([HEADER, *ROWS])),
    **{m.__name__: m.compress(saved([HEADER, *ROWS])) for m in (gzip, bz2, lzma)},
    "feather": columnar(feather.write_feather),
    "gzipped parquet": gzip.compress(columnar(parquet.write_table)),
    "views": columnar(
        feather.write_feather, Review=pa.array([r[0].encode() for r in ROWS], pa.binary_view())
    ),
    "bytes": columnar(parquet.write_table, Review=[row[0].encode() for row in ROWS]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_way_of_saving_gives_the_same_examples(tmp_path, name):
    (tmp_path / "table").write_bytes(FILES[name])
    assert read(tmp_path / "table") == EXPECTED


def test_windows_text_reads_the_same_once_there_is_enough_to_guess_from(tmp_path):
    plain = [["It came on time and it works", "good", "1"]] * 20
    (tmp_path / "table").write_bytes(saved([HEADER, *ROWS, *plain], "cp1252"))
    assert read(tmp_path / "table")[:4] == EXPECTED


def test_json_keeps_its_line_ends_on_which_the_hold_out_depends(tmp_path):
    (tmp_path / "table").write_bytes(as_json([{"review": "a\r\nb", "mood": "good"}]))
    assert read(tmp_path / "table")[0][0] == ("a\r\nb",)


def test_rows_without_a_label_are_counted(tmp_path, caplog):
    (tmp_path / "table").write_bytes(saved([HEADER, *ROWS, ["Total: 4"], ["x", " ", ""]]))
    assert read(tmp_path / "table") == EXPECTED
    assert "2 row(s) with no gold label dropped (5, 6)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved([["Reviw", "Mood"], ["a", "b"]]), "no column review. Did you mean Reviw"),
        (saved([["Review", "Mood", "mood "], ["a", "b", "c"]]), "two columns are named mood"),
        (saved([HEADER, *([n, n] for n in range(1_001))]), "more than 1,000 different labels"),
        (saved([HEADER, ["x" * 1_000_001, "a"]]), "line 2.*under 1,000,000 characters"),
        (b"Review,Mood\nun, quoted,good\n", "line 2: 3 cells under 2"),
        (saved([HEADER, *ROWS * 100]) + "é,bad".encode("cp1252"), "not UTF-8, near.*--encoding"),
        (workbook([HEADER, *ROWS], [HEADER, *ROWS]), "say which sheet"),
        (b"\xd0\xcf\x11\xe0", "Save it as plain .xlsx"),
        (workbook([HEADER, *ROWS])[:-30], "not a whole .xlsx"),
        (bz2.compress(saved([HEADER, *ROWS]))[:-9], "damaged"),
        (columnar(parquet.write_table)[:-9], "cannot be read"),
        (columnar(parquet.write_table, Review=[b"\xff"] * 4), "bytes that are not UTF-8"),
        (saved(ROWS), "--text=column_2 --label=column_1"),
        (as_json([{"review": "a", "Review": "b", "mood": 1}]), "two columns are named review"),
        (saved([[*HEADER, *range(10_000)], ROWS[0]]), "10,003 columns, and the limit is 10,000"),
        *(
            (b'{"review": "a", "mood": 1, "x": %b}' % (b"[" * n + b"]" * n), "more than 100 deep")
            for n in (101, 5_000)
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_too_large_names_its_cause(tmp_path, content, message):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "table")


def test_a_row_of_250_000_characters_is_within_the_limits(tmp_path):
    (tmp_path / "table").write_bytes(saved([HEADER, ["word " * 50_000 + "end", "good", "[" * 999]]))
    assert len(read(tmp_path / "table")[0][0][0]) == 250_003


def test_json_lines_under_a_comment_are_not_taken_for_csv(tmp_path):
    (tmp_path / "rows.jsonl").write_text(f"// Exported\n{json.dumps(RECORDS[0])}\n")
    with pytest.raises(UserError, match="line 1, column 1: broken JSON"):
        read(tmp_path / "rows.jsonl")


def test_a_sheet_can_be_named(tmp_path):
    (tmp_path / "book.xlsx").write_bytes(workbook([HEADER, ROWS[0]], [HEADER, *ROWS]))
    assert read(f"{tmp_path}/book.xlsx::Sheet2") == EXPECTED


def test_a_users_spelling_of_a_label_is_kept_and_stray_rows_are_reported(tmp_path, caplog):
    (tmp_path / "table").write_text(
        "review,mood,notes\n" + "fine,Neutral,\n" * 20 + "good, really,Happy,\n"
    )
    assert read(tmp_path / "table")[0][1] == "Neutral"
    assert "1 row(s) with more separators than the header (line 22)" in caplog.text
    assert "may be a broken row (21)" in caplog.text


def test_an_empty_line_of_a_lone_column_is_reported(tmp_path, caplog):
    (tmp_path / "texts.csv").write_text('text\n"two\nlines"\n\n""\nlast\n\n')
    split = read_split(read_labelled_text, f"{tmp_path}/texts.csv", None, labelled=False)
    assert [e.texts[0] for e in split.examples] == ["two\nlines", "", "last"]
    assert "1 blank row(s) skipped (line 4)" in caplog.text


def cells(path, content, expected=("review",)):
    path.write_bytes(content)
    return [list(record.values()) for record in read_records(DataFile.at(path), expected)]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('review\r\n"one\ntwo"\r\nfine\r\n', [["one\ntwo"], ["fine"]]),
        ('review\ty\n"Pros:\n\tlight\nCons"\ta\n', [["Pros:\n\tlight\nCons", "a"]]),
        ('"review"\t"y"\n"a ""b"" c"\t"d"\n', [['a "b" c', "d"]]),
        ('review\ty\n"light; cheap"\ta\n', [["light; cheap", "a"]]),
        (
            '"review"\t"y"\n"1"\t"a \\"b\\""\t0\n"2"\t"c"\t1\n',
            [["1", 'a "b"', "0"], ["2", "c", "1"]],
        ),
        ('review\ty\n"one\ntwo"\ta\na 5" nail\tb\n', [["one\ntwo", "a"], ['a 5" nail', "b"]]),
        ('review\ty\n"Go"\ta\nsay "no"\tb\n', [['"Go"', "a"], ['say "no"', "b"]]),
        ('review\ty\n"open\ta\nb\tclose"\n', [['"open', "a"], ["b", 'close"']]),
    ],
    ids=["lone", "tab", "all quoted", "Excel", "R", "pasted", "prose", "MNLI"],
)
def test_quotes_in_tsv_mean_what_the_writer_meant(tmp_path, content, rows):
    assert cells(tmp_path / "table.tsv", content.encode()) == rows


def test_quotes_that_join_lines_which_could_be_rows_are_reported(tmp_path, caplog):
    assert cells(tmp_path / "t.tsv", b'review\ty\n"a\tb\nc"\td\n') == [["a\tb\nc", "d"]]
    assert "could each be a row (line 2)" in caplog.text


def test_rows_that_run_on_under_blank_names_are_kept_and_reported(tmp_path, caplog):
    rows = cells(tmp_path / "t.csv", b"y,review,,\nham,Hello,,\nham,See you,bring a hat,\n")
    assert rows == [["ham", "Hello"], ["ham", "See you", "bring a hat"]]
    assert "1 row(s) that run on under columns with no name (line 3)" in caplog.text


@pytest.mark.parametrize("separator", ",\t")
def test_a_file_with_no_header_is_read_by_place(tmp_path, separator):
    (tmp_path / "table").write_bytes(saved(ROWS, delimiter=separator))
    examples = read(tmp_path / "table", text=("column_1",), label="column_2", others=())
    assert [example[:2] for example in examples] == [example[:2] for example in EXPECTED]


def test_the_first_row_of_json_may_lack_a_key(tmp_path):
    lines = [{"Review": "unlabelled"}, *RECORDS]
    (tmp_path / "rows.jsonl").write_bytes(b"\n".join(map(as_json, lines)))
    assert read(tmp_path / "rows.jsonl") == EXPECTED


@pytest.mark.parametrize("name", ["row.jsonl", "row.json"])
def test_one_row_is_not_taken_for_the_rows_nested_in_it(tmp_path, name):
    replies = [{"review": "a reply"}, {"review": "another"}]
    content = as_json({"review": "fine", "replies": replies})
    assert cells(tmp_path / name, content) == [["fine", replies]]


@pytest.mark.parametrize("name", ["T.ZIP", "T.CSV.GZ", "a::b.csv", "unpacked.csv.gz"])
def test_a_files_name_does_not_mislead(tmp_path, name):
    pack = {"T.ZIP": zipped, "T.CSV.GZ": gzip.compress}.get(name, bytes)
    (tmp_path / name).write_bytes(pack(saved([HEADER, *ROWS])))
    assert read(tmp_path / name) == EXPECTED


def test_times_in_nanoseconds_keep_every_digit(tmp_path):
    times = pa.array([1_700_000_000_123_456_789] * 4, pa.timestamp("ns"))
    nested = pa.StructArray.from_arrays([times], ["sent"])
    first, *_ = cells(tmp_path / "t", columnar(parquet.write_table, at=times, inner=nested))
    assert str(first[-2]) == str(first[-1]["sent"]) == "2023-11-14 22:13:20.123456789"


@pytest.mark.parametrize(
    ("start", "filling"),
    [(b"review\n", b"x"), (b'review\n"', b'x\n","'), (b'{"review": "', b'x\\"'), (b'[\n"', b"x")],
    ids=["line", "row", "json line", "json"],
)
def test_reading_stops_inside_a_huge_cell(tmp_path, monkeypatch, start, filling):
    monkeypatch.setattr(limits, "LONGEST_ROW", 1_000)
    with pytest.raises(UserError, match="too much text in one place"):
        cells(tmp_path / "huge", gzip.compress(start + filling * 5_000))


def test_a_line_of_json_lines_is_a_row_and_one_of_json_may_be_the_whole_set(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_ROW", 1_000)
    content = as_json({"data": [{"review": "a"}] * 500})
    assert len(cells(tmp_path / "set.json", content)) == 500
    with pytest.raises(UserError, match="line 1: there is too much text"):
        cells(tmp_path / "row.jsonl", content)


def test_a_stray_quote_does_not_cost_other_cells_their_spaces(tmp_path):
    rows = cells(tmp_path / "t.csv", b'review,n\na 5" screen, 1\n')
    assert rows == [['a 5" screen', " 1"]]


def test_a_formula_that_was_never_computed_is_reported(tmp_path, caplog):
    cells(tmp_path / "plain.xlsx", workbook([["review", "n"], ["a", 2]]))
    assert not caplog.text
    cells(tmp_path / "t.xlsx", workbook([["review", "n"], ["a", "=1+1"]]))
    assert "1 formula(s) have no saved value, and are read as empty (B2)" in caplog.text


def test_a_folder_is_one_tables_parts_in_the_order_of_their_numbers(tmp_path):
    def folder(name, *parts):
        (tmp_path / name).mkdir()
        for part in parts:
            parquet.write_table(pa.table({"review": [part]}), tmp_path / name / f"{part}.parquet")
        return [row["review"] for row in read_records(DataFile.at(tmp_path / name))]

    hashed = "train-00000-of-00002-a09b74b3ef9c3b56", "train-00001-of-00002-f1e2d3c4b5a69788"
    for parts in (("part.1", "part.2", "part.10"), hashed):
        assert folder(parts[0], *parts) == list(parts)
    with pytest.raises(UserError, match="not one table"):
        folder("splits", "sst2-train", "sst2-test")


def test_a_huge_cell_of_a_workbook_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_ROW", 10_000)
    with pytest.raises(UserError, match="too much text in one place"):
        cells(tmp_path / "huge.xlsx", workbook([["review"], ["x" * 30_000]]))
