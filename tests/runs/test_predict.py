"""`predict` gives back the user's rows, and replaces nothing but its own earlier output."""

import csv
import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from debias_jax.runs.trained import TrainedModel
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records

ROWS = "text,n\nfine,1\n,\nawful,3\n"


@pytest.fixture
def predict(cli, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("in.csv").write_text(ROWS)

    def run(source, output, *flags, model=classifier / "export"):
        flags = f"--model={model}", f"--input={source}", f"--output={output}", *flags
        status, _, error = cli("predict", *flags)
        return error if status else None

    return run


@pytest.fixture
def _no_model_runs(monkeypatch):
    monkeypatch.setattr(TrainedModel, "predict", lambda *_: pytest.fail("The model ran."))


def column(path, name):
    return [row[name] for row in csv.DictReader(Path(path).read_text("utf-8").splitlines())]


def test_a_blank_row_is_kept_and_an_earlier_output_is_replaced(predict):
    Path("out.csv").write_text("text,prediction,probability_a,probability_b\nold,a,1,0\n")
    assert predict("in.csv", "out.csv") is None
    assert column("out.csv", "n") == ["1", "", "3"]


@pytest.mark.parametrize("name", ["~$draft", "n" * 240], ids=["tilde", "long"])
def test_a_file_may_have_any_name(predict, name):
    Path("in.csv").rename(f"{name}.csv")
    assert predict(f"{name}.csv", f"{name}.out.csv") is None
    assert column(f"{name}.out.csv", "n") == ["1", "", "3"]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_file_read_in_pieces_gets_the_same_output(predict, monkeypatch, output):
    rows = [{"text": f"{word} {n}", "n": n} for n in range(3) for word in ("fine", "awful")]
    Path("in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in [*rows, {"late": "x"}]))
    sizes, whole = [], TrainedModel.predict
    monkeypatch.setattr(
        TrainedModel,
        "predict",
        lambda m, split: sizes.append(len(split.examples)) or whole(m, split),
    )
    assert predict("in.jsonl", f"whole.{output}") is None
    monkeypatch.setattr("debias_jax.data.streamed_table._ROWS_OF_A_PIECE", 3)
    assert predict("in.jsonl", output) is None
    assert sizes == [7, 3, 3, 1]
    expected, found = (read_records(DataFile(Path(name))) for name in (f"whole.{output}", output))
    for old, new in zip(expected, found, strict=True):
        assert list(new)[:4] == list(old)[:4]
        for name, cell in old.items():
            is_number = name.startswith("probability_")
            assert (
                float(new[name]) == pytest.approx(float(cell), abs=1e-5)
                if is_number
                else new[name] == cell
            )


@pytest.mark.parametrize("later", ["text,n\nawful,3\n,\nfine,1\n", f"{ROWS}more,4\n"])
def test_an_input_that_changes_while_the_model_runs_is_refused(predict, monkeypatch, later):
    whole = TrainedModel.predict
    monkeypatch.setattr(
        TrainedModel,
        "predict",
        lambda m, split: Path("in.csv").write_text(later) and whole(m, split),
    )
    assert "changed while it was being read" in predict("in.csv", "out.csv")
    assert not Path("out.csv").exists()


def test_a_text_column_that_is_given_may_have_a_comma_in_its_name(predict):
    Path("in.csv").write_text('"Review, in full",n\nfine,1\n')
    assert predict("in.csv", "out.csv", "--text=Review, in full") is None


def test_a_duration_stays_one_in_a_workbook(predict):
    wait = datetime.timedelta(hours=30)
    parquet.write_table(pa.table({"text": ["a"], "wait": [wait]}), "in.parquet")
    assert predict("in.parquet", "out.xlsx") is None
    assert openpyxl.load_workbook("out.xlsx").active["B2"].value == wait


def test_a_named_encoding_is_used(predict):
    Path("dos.csv").write_bytes("text\nGröße\n".encode("cp850"))
    assert predict("dos.csv", "out.csv", "--encoding=cp850") is None
    assert column("out.csv", "text") == ["Größe"]
    assert "not an encoding" in predict("dos.csv", "out.csv", "--encoding=hex")


def test_parquet_keeps_its_types_even_in_a_share(predict):
    table = pa.table({"text": list("abcdef"), "n": pa.array([2**64 - 1] * 6, pa.uint64())})
    table = table.append_column("at", pa.array([1] * 6, pa.timestamp("ns")))
    parquet.write_table(table, "in.parquet")
    assert predict("in.parquet[:50%]", "out.parquet") is None
    kept = parquet.read_table("out.parquet").select(table.column_names)
    assert 0 < len(kept) < 6
    assert kept == table.filter([text in kept["text"].to_pylist() for text in "abcdef"])


@pytest.mark.usefixtures("_no_model_runs")
@pytest.mark.parametrize("name", ["Prediction", "probability_NEUTRAL"])
def test_a_column_that_would_be_doubled_is_refused_first(predict, name):
    Path("in.jsonl").write_text(f'{{"text": "a"}}\n{{"text": "b", "{name}": 1}}\n')
    assert f"a column {name} already" in predict("in.jsonl", "out.csv")


@pytest.mark.usefixtures("_no_model_runs")
@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("~/in.csv", "~/in.csv", "is the input"),
        ("in.csv[:99%]", "link.csv", "is the input"),
        ("in.csv", "~/", "not a file"),
        ("in.csv", "notes.json", "would be replaced"),
        ("in.csv", "checked.csv", "would be replaced"),
        ("in.csv", "theirs.csv", "would be replaced"),
        ("in.csv", "numbered.csv", "would be replaced"),
        ("in.csv", "numbered.json", "would be replaced"),
        ("in.csv", "answers.csv", "would be replaced"),
        ("in.csv", "classifier/export/tokenizer.json", "belongs to an export"),
        ("in.csv", "classifier/export/added_tokens.json", "belongs to an export"),
        ("in.csv", "classifier/run/predictions/dev.csv", "belongs to a run"),
        ("in.csv", "classifier/run/run.json", "belongs to a run"),
    ],
)
def test_nothing_else_is_replaced(predict, tmp_path, source, output, cause):
    Path("link.csv").symlink_to("in.csv")
    Path("notes.json").write_text('{"to do": "more"}')
    Path("checked.csv").write_text("text,prediction,probability_a,my note\nx,a,1,wrong\n")
    Path("theirs.csv").write_text("review,prediction\nx,a\n")
    Path("numbered.csv").write_text("region,1,2\nnorth,10,12\n")
    Path("numbered.json").write_text('{"1": "north", "2": "south"}')
    Path("answers.csv").write_text("question_id,answer\n7,yes\n")

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = contents()
    assert cause in predict(source, output)
    assert contents() == before


@pytest.fixture
def reader(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format_1_spans.zip", tmp_path / "qa")
    return tmp_path / "qa/export"


def test_questions_in_rows_come_back_as_rows_or_by_id(predict, reader):
    Path("q.csv").write_text("id,question,context,n\nq1,Who?,Ada,007\n")
    for output in ("out.csv", "out.jsonl", "out.json") * 2:
        assert predict("q.csv", output, model=reader) is None
    assert Path("out.csv").read_text() == "id,question,context,n,prediction\nq1,Who?,Ada,007,Ada\n"
    assert json.loads(Path("out.jsonl").read_text())["n"] == "007"
    assert json.loads(Path("out.json").read_text()) == {"q1": "Ada"}


def test_answers_by_row_number_replace_only_those_of_the_same_rows(predict, reader):
    Path("q.csv").write_text("question,context\nWho?,Ada\nWhere?,Rome\nWhen?,May\n")
    Path("notes.json").write_text('{"2": "call Ada"}')
    assert "would be replaced" in predict("q.csv", "notes.json", model=reader)
    assert [predict("q.csv", "out.json", model=reader) for _ in range(2)] == [None, None]


def test_a_passage_past_the_limit_is_refused(predict, reader):
    Path("q.csv").write_text(f"question,context\nWho?,{'Ada ' * 10_001}\n")
    assert "10,001 words" in predict("q.csv", "out.json", model=reader)


def test_a_private_input_leaves_nothing_in_the_cache_and_a_private_output(
    predict, tmp_path, monkeypatch
):
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cache"))
    Path("in.csv").chmod(0o600)
    assert predict("in.csv", "out.csv") is None
    assert Path("out.csv").stat().st_mode & 0o077 == 0
    kept = [path for path in Path("cache").rglob("*") if path.is_file()]
    assert all("compiled" in path.parts or not path.stat().st_size for path in kept), kept
