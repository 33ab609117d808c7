import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from debias_jax.data.formats import labelled_text
from debias_jax.data.formats.columns import Columns, rejoin
from debias_jax.data.formats.labels import sort_labels
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile

OWN = Columns(("text",), "label")


def split_of(labels, columns=OWN, **cells):
    records = [{"text": str(n), "label": label} | cells for n, label in enumerate(labels)]
    return labelled_text.from_records(records, "file", columns, labelled=True)


def labels_of(split):
    return [example.label for example in split.examples]


def test_a_number_that_the_file_has_no_name_for_is_no_class(tmp_path):
    info = {"info": {"features": {"label": {"names": ["poor", "fine"]}}}}
    table = pa.table({"text": list("abc"), "label": [1, -1, 0]})
    table = table.replace_schema_metadata({"huggingface": json.dumps(info)})
    parquet.write_table(table, tmp_path / "t.parquet")
    split = labelled_text.read(DataFile(tmp_path / "t.parquet"), OWN)
    assert labels_of(split) == ["fine", "poor"]
    assert split.remarks == {"row(s) with no gold label dropped": ["2"]}
    assert sort_labels(labels_of(split), split.class_numbers) == ("poor", "fine")


def test_minus_one_is_no_class_of_entailment_unless_a_run_began_with_it():
    columns, pair = Columns(("hypothesis",), "label"), {"premise": "p", "hypothesis": "h"}
    assert labels_of(split_of([0, -1, 1], columns, **pair)) == ["0", "1"]
    begun = columns._replace(classes=("-1", "0", "1"))
    assert labels_of(split_of([0, -1, 1], begun, **pair)) == ["0", "-1", "1"]


@pytest.mark.parametrize(
    ("labels", "doubted"),
    [
        (["a", "b", "N/A"], ["3"]),
        ([0, 1, -1, -1], ["3", "4"]),
        ([-100, 1, 0], ["1"]),
        (["a", "b", "a;b", "b, a"], ["3", "4"]),
        ([-1, 1], []),
        ([-2, -1, 0, 1, 2], []),
    ],
)
def test_what_may_be_no_class_is_kept_and_reported(labels, doubted):
    split = split_of(labels)
    assert labels_of(split) == list(map(str, labels))
    assert [row for rows in split.remarks.values() for row in rows] == doubted


@pytest.mark.parametrize(
    ("labels", "are_amounts"),
    [
        ([0, 0.2, 4.6], True),
        (["1,5", "2", "NA", "3"], True),
        (range(18, 70), True),
        (range(77), False),
    ],
)
def test_amounts_are_warned_of(caplog, labels, are_amounts):
    split_of(labels)
    assert ("look like amounts" in caplog.text) == are_amounts


def test_a_list_of_one_label_is_that_label():
    assert labels_of(split_of([["good"], [], ["bad"]])) == ["good", "bad"]
    assert labels_of(split_of(["['good']", '["bad"]'])) == ["good", "bad"]


def several(rows, label, **options):
    records = [{"text": str(n)} | row for n, row in enumerate(rows)]
    columns = Columns(("text",), label, others=None, **options)
    return labelled_text.from_records(records, "file", columns, labelled=True)


def test_several_columns_of_flags_are_several_labels():
    flags = [(1, "No"), ("0.0", True), (0.5, "0,4"), (-1, -1), (1, None), ("false", "0")]
    split = several([{"Toxic": a, "rude": b, "shop": "x"} for a, b in flags], "Toxic, rude")
    assert split.label_names == ("Toxic", "rude")
    assert [e.labels for e in split.examples] == [("Toxic",), ("rude",), ("Toxic",), ()]
    assert split.examples[0].columns == {"shop": "x"}
    assert split.remarks == {
        "row(s) with a fraction as a label, which counts from 0.5": ["3"],
        "row(s) with no gold label dropped": ["4", "5"],
    }


def test_a_header_with_a_comma_is_one_label_column():
    rows = [{"a": 1, "b": 0, "a,b": "good"}]
    assert labels_of(several(rows, "a,b")) == ["good"]
    assert several([{"a, b": 1, "c": 0}], "a, b,c").label_names == ("a, b", "c")


@pytest.mark.parametrize(
    ("label", "message"),
    [("a,b", "id 2: b is '2'"), ("a,bee", "no column bee"), ("a,text", "both the label and")],
)
def test_several_label_columns_must_exist_and_hold_flags(label, message):
    with pytest.raises(UserError, match=message):
        several([{"a": 1, "b": 0}, {"a": 1, "b": 2}], label)


@pytest.mark.parametrize("write", [list, json.dumps, repr, lambda items: str(np.array(items))])
def test_a_column_of_lists_is_several_labels(write):
    lists = [["rude", "angry"], [], ["Rude"], ["rude"]]
    rows = [{"tags": write(items), "about": write(["é", "b"])} for items in lists]
    split = several([*rows, {"tags": None}], "tags")
    assert split.label_names == ("angry", "rude")
    assert [e.labels for e in split.examples] == [("angry", "rude"), (), ("rude",), ("rude",)]
    assert split.examples[0].columns == {"about": '["é", "b"]'}
    assert split.remarks["row(s) with no gold label dropped"] == ["5"]


@pytest.mark.parametrize(
    ("cells", "names", "applying"),
    [
        ([1, 0, "yes"], ("tags",), [("tags",), (), ("tags",)]),
        (["b", "a"], ("a", "b"), [("b",), ("a",)]),
        ([["a"], []], ("a",), [("a",), ()]),
        (["[0. 1. 1.]", [1, 0, 0]], ("0", "1", "2"), [("1", "2"), ("0",)]),
    ],
)
def test_one_column_can_be_read_as_several_labels(cells, names, applying):
    split = several([{"tags": cell} for cell in cells], "tags", multi_label=True)
    assert (split.label_names, [e.labels for e in split.examples]) == (names, applying)


def test_one_column_of_fractions_has_two_classes_unless_a_run_began_with_more():
    split = split_of([0.0, 0.49, 0.5, 1, -1, None])
    assert labels_of(split) == ["0", "0", "1", "1"]
    assert [ids for what, ids in split.remarks.items() if "fraction" in what] == [["2", "3"]]
    assert labels_of(split_of([0, 0.5, 1], OWN.keeping(["0", "0.5", "1"]))) == ["0", "0.5", "1"]


def test_labels_that_an_annotator_turned_down_are_left_out():
    rows = [{"label": "a", "answer": answer} for answer in ("reject", "accept", "ignore")]
    split = several(rows, "label")
    assert [example.id for example in split.examples] == ["2"]
    assert list(split.remarks.values()) == [["1"], ["3"]]
    assert labels_of(several(rows, "answer")) == ["reject", "accept", "ignore"]
    assert len(several([*rows, {"label": "a", "answer": "maybe"}], "label").examples) == 4


@pytest.mark.parametrize(
    "labels",
    [("-2", "-1", "0", "2", "10"), ("0.25", "0.5"), ("LABEL_2", "LABEL_10"), ("bad", "Good")],
)
def test_numbered_classes_keep_their_order(labels):
    assert sort_labels(labels[::-1], {}) == labels


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        (("Review", "in full"), ("Review, in full",)),
        (("title", "review", "in full"), ("title", "Review, in full")),
        (('"Review', 'in full"', "title"), ("Review, in full", "title")),
        (("title", "shop"), ("title", "shop")),
        (("no", " such", ""), ("no", "such")),
        (("In short", ""), ("In short,",)),
        (("title", ""), ("title",)),
    ],
)
def test_a_comma_may_be_part_of_a_columns_name(parts, names):
    assert rejoin(parts, ["Review, in full", "title", "shop", "title,shop", "In short,"]) == names
