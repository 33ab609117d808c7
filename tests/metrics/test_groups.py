import json

import numpy as np
import pytest

from debias_jax.data.examples import Split, TextExample
from debias_jax.data.groups import groups_in
from debias_jax.metrics import Groups, scores
from debias_jax.metrics.problems import Problem


def table(**columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Split("t.csv", [TextExample(str(n), ("",), columns=row) for n, row in enumerate(rows)])


def answered(gold, right):
    gold = np.array(gold)
    return [Problem(None, ("a", "b"), gold, np.where(right, gold, 1 - gold), None)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Female", "female ", "female", ""], [["female"]] * 3 + [["(blank)"]]),
        (["3", "3.0", "3", "4"], [["3"]] * 3 + [["4"]]),
        (["1", "0", "1.0"], [["1"], ["0"], ["1"]]),
        (["0.5", "0.2", "", "1"], [["g"], ["not g"], [], ["g"]]),
        (["0,75", "0,25"], [["g"], ["not g"]]),
        (['["x", "Y"]', "[]", '["y", "y"]', "x", ""], [["x", "y"], [], ["y"], ["x"], []]),
        (["['x', 'y']", "['x' \"it's\"]"], [["x", "y"], ["it's", "x"]]),
        (["[deleted]", "x"], [["[deleted]"], ["x"]]),
    ],
)
def test_a_column_is_read_by_what_it_holds(cells, expected):
    assert groups_in(table(g=cells), ["g"]).by_row() == expected


def test_several_columns_overlap():
    split = table(old=["TRUE", "no"], female=["0.6", "0.4"], shop=["North", "South"])
    found = groups_in(split, ["old", "Female", "shop", "absent"]).by_row()
    assert found == [["Female", "old", "shop=North"], ["shop=South"]]
    assert groups_in(split, ["absent"]) is None


def test_a_row_counts_in_every_group_that_it_names():
    kinds = [([], 30, 30), (["muslim"], 30, 24), (["female"], 30, 27), (["female", "muslim"], 4, 1)]
    rows = [names for names, size, _ in kinds for _ in range(size)] * 2
    right = [row < hits for _, size, hits in kinds for row in range(size)] * 2
    problems = answered([0] * 94 + [1] * 94, right)
    flags = {name: [str(int(name in row)) for row in rows] for name in ("muslim", "female")}
    split = table(**flags, targets=list(map(json.dumps, rows)))
    for columns in (["muslim", "female"], ["targets"]):
        worst = scores(problems, groups_in(split, columns))["worst_group_accuracy"]
        assert worst == pytest.approx(100 * 25 / 34)


def test_a_small_cell_is_listed_but_is_never_the_worst():
    groups = Groups.of([["z"]] * 10 + [["x"]] * 20 + [["y"]] * 9)
    right = [False] * 2 + [True] * 8 + [False] + [True] * 19 + [False] * 9
    figures = scores(answered([0] * 20 + [1] * 19, right), groups)
    assert (figures["worst_group_accuracy"], figures["mean_group_accuracy"]) == (80, 90)
    assert (figures["cell/y/b/rows"], figures["cell/y/b/accuracy"]) == (9, 0)


def test_a_class_that_is_spread_thinly_counts_as_a_whole():
    groups = Groups.of([["x"], ["y"]] * 10 + [[str(n)] for n in range(12)])
    figures = scores(answered([0] * 20 + [1] * 12, [True] * 20 + [False] * 12), groups)
    assert figures["worst_group_accuracy"] == 0


@pytest.mark.parametrize("rows", [300, 3000])
def test_a_column_of_many_values_is_read_and_gives_no_worst_group(rows):
    groups = groups_in(table(age=list(map(str, range(rows)))), ["age"])
    figures = scores(answered(np.arange(rows) % 2, True), groups)
    assert figures["accuracy"] == 100
    assert "worst_group_accuracy" not in figures


def test_a_row_trains_in_its_smallest_cell():
    groups = Groups.of([["big"], ["big"], ["big", "small"], ["big"], [], ["small"]])
    assert groups.cells(np.array([0, 0, 0, 1, 0, 1])).tolist() == [0, 0, 2, 1, 4, 3]


@pytest.mark.parametrize(("against", "worst"), [(6, None), (10, 0)])
def test_a_model_that_follows_a_strong_shortcut_never_has_a_perfect_worst_group(against, worst):
    gold = [0] * 44 + [1] * 44 + [0] * against + [1] * 6
    shops = ["x"] * 44 + ["y"] * 44 + ["y"] * against + ["x"] * 6
    problems = answered(gold, np.arange(len(gold)) < 88)
    assert (
        scores(problems, groups_in(table(shop=shops), ["shop"])).get("worst_group_accuracy")
        == worst
    )
