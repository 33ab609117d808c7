import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from debias_jax.data.formats import labelled_text, questions
from debias_jax.data.formats.columns import Columns
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile
from debias_jax.tables import frames

COLUMNS = {"text": ["fine", "poor", "so so"], "label": ["good", "bad", None]}


def read(frame, folder):
    columns = Columns(("text",), "label", others=None)
    split = labelled_text.read(DataFile(frames.store(frame, folder)), columns)
    return [(*row.texts, row.label, row.columns) for row in split.examples]


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pl.DataFrame,
        pd.DataFrame,
        datasets.Dataset.from_dict,
        lambda columns: pd.DataFrame(columns, index=[7, 3, 9]).astype({"label": "category"}),
        lambda columns: pl.DataFrame(columns).cast({"label": pl.Categorical}),
        lambda columns: pa.table(columns).to_pylist(),
    ],
)
def test_every_kind_of_frame_gives_the_same_rows(make, tmp_path):
    assert read(make(COLUMNS), tmp_path) == [("fine", "good", None), ("poor", "bad", None)]


@pytest.mark.parametrize("make", [dict, pd.DataFrame, lambda c: pd.DataFrame(c).to_dict("records")])
@pytest.mark.parametrize(
    ("cells", "read_as"),
    [([{}, {}, {}], ["{}", "{}"]), ([1, "a", None], ["1", "a"]), ([["a"], 2, 3], ['["a"]', "2"])],
)
def test_a_column_that_parquet_cannot_hold_is_read_as_text(make, cells, read_as, tmp_path):
    rows = read(make(COLUMNS | {"notes": cells}), tmp_path)
    assert [columns["notes"] for *_, columns in rows] == read_as


@pytest.mark.parametrize("gap", [None, float("nan"), pd.NA])
def test_a_frame_with_missing_text_cannot_be_predicted_on(gap):
    frame = pd.DataFrame({"question": ["Who?", gap], "context": ["Ann", ""], "notes": [1, "a"]})
    rows = frames.to_table(frame).to_pylist()
    with pytest.raises(UserError, match="row 2: question is missing"):
        labelled_text.from_records(rows, "The table", Columns(("question",)), labelled=False)
    with pytest.raises(UserError, match="row 2: question is missing"):
        questions.from_rows(rows, "The table", labelled=False)


def test_a_data_set_keeps_the_names_in_its_lists_of_labels(tmp_path):
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [[1, 0], [1]]})
    rows = rows.cast_column("label", datasets.List(datasets.ClassLabel(names=["rude", "angry"])))
    split = labelled_text.read(DataFile(frames.store(rows, tmp_path)), Columns())
    assert [example.labels for example in split.examples] == [("rude", "angry"), ("angry",)]


def test_a_data_set_keeps_its_selection_and_its_class_names(tmp_path):
    rows = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [0, 1, 0]})
    rows = rows.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    assert read(rows.select([2, 1]), tmp_path) == [("c", "bad", None), ("b", "good", None)]


def test_a_frames_name_depends_on_its_cells_alone(tmp_path):
    same = {frames.store(make(COLUMNS), tmp_path) for make in (pd.DataFrame, pl.DataFrame)}
    assert len(same) == 1
    assert frames.store(COLUMNS | {"text": list("abc")}, tmp_path) not in same


@pytest.mark.parametrize(
    "frame",
    [
        3,
        ["fine", "poor"],
        datasets.DatasetDict(train=datasets.Dataset.from_dict(COLUMNS)),
        datasets.Dataset.from_dict(COLUMNS).to_iterable_dataset(),
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_what_is_no_table_is_refused(frame, tmp_path):
    with pytest.raises(UserError, match="cannot be read as a table"):
        frames.store(frame, tmp_path)
