"""The rows and the classes that a run gets from a user's files."""

import itertools
import json

import pytest

from debias_jax.cli.main import parse
from debias_jax.config import load_settings
from debias_jax.data.leaks import SHARED
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.splits import read_corpus
from debias_jax.tables.writing import write_records


@pytest.fixture
def corpus(tmp_path):
    def read(train, dev, labels=None, holdout=0, **cells):
        keys = {"table.text": "hypothesis", "table.label": "y", "data.ood": None, "variant": None}
        keys["train.holdout"] = holdout
        for name, rows in (("train", train), ("dev", dev)):
            keys[f"data.{name}"] = str(path := tmp_path / f"{name}.csv")
            write_records(path, [{"hypothesis": text, "y": y} | cells for text, y in rows])
        settings = load_settings("quickstart", keys)
        return read_corpus(settings, resolve(settings), None, labels)

    return read


def test_rows_that_are_trained_on_are_counted(corpus, caplog):
    train = [("A good one", "a"), ("A bad one", "b")]
    corpus(train, [("New", "a")])
    assert "trained on" not in caplog.text
    dev = corpus(train, [("New", "a"), ("a GOOD  one", "b"), ("Other", "a"), ("More", "a")])
    assert dev.splits["dev"].remarks == {SHARED: ["2"]}
    assert "1 of the 4 texts of dev are trained on (25.0%)" in caplog.text


def test_held_out_rows_that_are_trained_on_in_another_case_are_counted(corpus):
    spellings = ["".join(letters) for letters in itertools.product("aA", "bB", "cC")]
    train = [(text, "a") for text in spellings] + [("other", "b")]
    held = corpus(train, [("New", "a")], holdout=2).splits["holdout"]
    assert held.remarks[SHARED] == [example.id for example in held.examples]


def test_logit_k_is_label_k_unless_the_run_began_otherwise(corpus):
    rows = [(f"{n} {copy}", n) for n in range(12) for copy in "ab"]
    assert corpus(rows, rows).labels == tuple(map(str, range(12)))
    begun = tuple(sorted(map(str, range(12))))
    assert corpus(rows, rows, begun).labels == begun


def test_a_run_that_began_with_the_class_minus_one_keeps_its_rows(corpus):
    rows = [("a", 0), ("b", 1), ("c", -1)]
    assert len(corpus(rows, rows, premise="p").train) == 2
    assert len(corpus(rows, rows, ("-1", "0", "1"), premise="p").train) == 3


def test_a_run_takes_the_class_order_of_a_stage_that_has_begun(tmp_path):
    (tmp_path / "baseline").mkdir()
    record = {"format_version": 1, "labels": ["1", "10", "2"]}
    (tmp_path / "baseline/run.json").write_text(json.dumps(record))
    assert RunFolder(tmp_path).labels(["teacher", "baseline"]) == ("1", "10", "2")


def test_a_change_in_how_a_file_is_read_is_reported(classifier, caplog):
    folder = RunFolder(classifier / "run")
    inputs = folder.record()["inputs"]
    folder.warn_of_other_rows(inputs)
    assert not caplog.text
    folder.warn_of_other_rows({"dev": inputs["dev"] | {"rows": 1}})
    assert "rows in dev, and now has 1" in caplog.text


def test_a_text_column_may_have_a_comma_in_its_name(tmp_path):
    (tmp_path / "t.csv").write_text('title,"Review, in full",y\na,b,c\n')
    flags = [f"--train={tmp_path}/t.csv", "--text=title,Review, in full", "--label=y"]
    given = parse(["audit", *flags, "--workdir=w"]).keywords
    columns = given["table"].columns(given["train"])
    assert columns.text == ("title", "Review, in full")
