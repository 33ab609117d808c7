import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from debias_jax.data.formats import labelled_text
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
        pd.DataFrame({"text": ["a", 1]}),
        datasets.DatasetDict(train=datasets.Dataset.from_dict(COLUMNS)),
        datasets.Dataset.from_dict(COLUMNS).to_iterable_dataset(),
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_what_is_no_table_is_refused(frame, tmp_path):
    with pytest.raises(UserError, match="cannot be read as a table"):
        frames.store(frame, tmp_path)
