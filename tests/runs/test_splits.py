"""The rows and the classes that a run gets from a user's files."""

from pathlib import Path

import pytest

from debias_jax.cli.main import parse
from debias_jax.config import load_settings
from debias_jax.data.examples import Split, TextExample
from debias_jax.data.sampling import hold_out
from debias_jax.data.seen_rows import LEFT_OUT, SeenRows
from debias_jax.errors import UserError
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.splits import read_corpus
from debias_jax.tables.writing import write_records


@pytest.fixture
def corpus(tmp_path):
    def read(train, dev=None, labels=None, keys=None, **cells):
        given = {"table.text": "hypothesis", "table.label": "y", "data.ood": None, "variant": None}
        for name, rows in (("train", train), ("dev", dev)):
            given[f"data.{name}"] = rows and str(tmp_path / f"{name}.csv")
            if rows:
                write_records(
                    Path(given[f"data.{name}"]),
                    [{"hypothesis": t, "y": y} | cells for t, y in rows],
                )
        settings = load_settings("quickstart", given | (keys or {}))
        return read_corpus(settings, resolve(settings), None, labels)

    return read


def texts(split):
    return {example.texts[0].lower() for example in split.examples}


def test_scored_rows_that_are_trained_on_are_left_out_and_counted(corpus):
    train = [("A good one", "a"), ("A bad one", "b")]
    dev = corpus(train, [("New", "a"), ("a GOOD  one", "b"), ("Other", "a")]).splits["dev"]
    assert (texts(dev), dev.remarks) == ({"new", "other"}, {LEFT_OUT: ["2"]})
    with pytest.raises(UserError, match="all of its rows are in the training data"):
        corpus(train, train)


def test_a_run_chooses_on_some_rows_and_is_scored_on_others_whatever_their_case(corpus):
    cases = str.lower, str.upper, str.title
    rows = [(case(f"text number {n}"), "ab"[n % 2]) for n in range(300) for case in cases]
    splits = corpus(rows, keys={"optimize": "balanced"}).splits
    assert {name: len(split.examples) for name, split in splits.items()} == {
        "train": 729,
        "dev": 90,
        "holdout": 81,
    }
    assert sum(len(texts(split)) for split in splits.values()) == 300


def test_rows_that_an_exported_encoder_has_seen_are_not_scored(corpus, tmp_path):
    SeenRows.of([TextExample("", ("Old",))]).save(tmp_path / "assets")
    rows = [("Old", "a"), ("New", "b")]
    found = corpus([("x", "a"), ("y", "b")], rows, keys={"transformer.encoder": str(tmp_path)})
    assert texts(found.splits["dev"]) == {"new"}


def test_a_dev_file_chooses_nothing(corpus):
    rows = [(f"text {n}", "ab"[n % 2]) for n in range(100)]
    splits = corpus(rows[:80], rows[70:], keys={"train.patience": 1}).splits
    assert len(splits["holdout"].examples) == 8
    assert texts(splits["dev"]) == {text for text, _ in rows[80:]}


def test_a_larger_hold_out_contains_a_smaller_one_even_where_first_texts_are_topics():
    examples = [TextExample(str(n), (f"topic {n % 50}", str(n)), "a") for n in range(3_000)]
    examples += [TextExample(f"b{n}", ("one topic", str(n)), "a") for n in range(99)]
    small, large = (set(hold_out(Split("", examples), share)[1].examples) for share in (0.1, 0.3))
    assert small < large


def test_logit_k_is_label_k_unless_the_run_began_otherwise(corpus):
    rows = [(f"{n} {copy}", n) for n in range(12) for copy in "ab"]
    assert corpus(rows).labels == tuple(map(str, range(12)))
    begun = tuple(sorted(map(str, range(12))))
    assert corpus(rows, labels=begun).labels == begun


def test_a_run_that_began_with_the_class_minus_one_keeps_its_rows(corpus):
    rows = [("a", 0), ("b", 1), ("c", -1)]
    assert len(corpus(rows, premise="p").train) == 2
    assert len(corpus(rows, labels=("-1", "0", "1"), premise="p").train) == 3


def test_a_run_takes_the_class_order_of_a_stage_that_has_begun(tmp_path):
    folder = RunFolder(tmp_path)
    folder.baseline.start(load_settings("quickstart"), labels=["1", "10", "2"])
    assert folder.labels() == ("1", "10", "2")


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
