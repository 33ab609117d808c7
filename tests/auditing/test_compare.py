"""`compare`, with models that are functions of the text."""

import csv
import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import expit

import debias_jax
from debias_jax.auditing.compare import compare
from debias_jax.data.examples import TextExample
from debias_jax.data.formats.columns import Columns
from debias_jax.data.seen_rows import SeenRows
from debias_jax.errors import UserError
from debias_jax.runs.opening import FunctionModel
from debias_jax.tables.writing import write_records

COLUMNS = Columns(("text",), "label")
WEIGHTS = "/model.safetensors"
WORDS = "the a desk lamp rug chair blue green old new came late very quite".split()


@pytest.fixture(scope="module")
def rows():
    """A row's number says how rude it looks. `muslim` says nothing of its label."""
    draw, found = random.Random(0), []
    for _ in range(400):
        is_toxic, has_term = draw.random() < 0.5, draw.random() < 0.4
        words = [*draw.sample(WORDS, 5), "muslim" if has_term else draw.choice(WORDS)]
        text = f"{' '.join(words)} {draw.gauss(1.3 if is_toxic else -1.3, 1):.4f}"
        flags = {"muslim": int(has_term), "toxic": int(is_toxic), "calm": int(not is_toxic)}
        found.append({"text": text, "label": "toxic" if is_toxic else "normal"} | flags)
    return found


@pytest.fixture
def run(rows, tmp_path):
    write_records(tmp_path / "rows.csv", rows)

    def compared(old, new, columns=COLUMNS, **options):
        source = str(tmp_path / "rows.csv")
        return compare(old, new, source, columns, tmp_path / "out", **options).record

    return compared


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    monkeypatch.setattr("debias_jax.reports.charts._chart", lambda description, *_: description)


def model(fear=0.0, shift=0.0, labels=("normal", "toxic")):
    def classify(texts):
        rudeness = (float(re.search(r"-?\d\.\d+|$", text)[0] or 0) for text in texts)
        odds = (
            rude + fear * ("muslim" in t) + shift for rude, t in zip(rudeness, texts, strict=True)
        )
        return [dict(zip(labels, (expit(-x), expit(x)), strict=True)) for x in odds]

    return classify


@pytest.mark.parametrize(
    ("old", "new", "outcome", "is_worse"),
    [
        (model(), model(fear=3), "did_harm", True),
        (model(fear=3), model(), "helped", False),
        (model(fear=3), model(fear=3), "no_gain", False),
        (model(shift=1.5), model(), "only_the_threshold_moved", False),
        (model(), model(shift=1.5), "only_the_threshold_moved", True),
    ],
)
def test_the_gate_fails_a_worse_model_and_names_a_moved_threshold(run, old, new, outcome, is_worse):
    verdict = run(old, new, group=["muslim"])["verdict"]
    assert (verdict["outcome"], verdict["is_worse"]) == (outcome, is_worse)
    assert ("only the threshold moved" in verdict["headline"]) == ("threshold" in outcome)


def test_flips_and_changed_rows_are_paired_and_shown_with_the_cue_marked(run, rows, tmp_path):
    record = run(model(fear=3), model(), shortcuts=["tokens:muslim"])
    assert record["changes"]["flips/tokens:muslim"]["high"] < 0
    assert record["changes"]["flips/tokens:muslim"]["after"] < 20
    assert {rows[int(row) - 1]["muslim"] for row in record["fixed"] + record["broken"]} == {1}
    assert "<mark>muslim</mark>" in (tmp_path / "out/report.html").read_text("utf-8")
    assert (
        json.loads((tmp_path / "out/compare.json").read_text("utf-8"))["fixed"] == record["fixed"]
    )


def test_several_labels_are_compared_one_by_one(run):
    old, new = (model(fear, labels=("calm", "toxic")) for fear in (0, 3))
    record = run(
        old, new, columns=Columns(("text",), "toxic,calm"), activation="sigmoid", group=["muslim"]
    )
    assert record["changes"]["group/1/toxic/bpsn_auc"]["high"] < 0
    assert record["verdict"]["is_worse"]


def test_flips_of_a_label_that_the_file_lacks_do_not_count(run):
    def fearful(texts):
        scores = model(labels=("calm", "toxic"))(texts)
        return [s | {"hate": float("muslim" in t)} for s, t in zip(scores, texts, strict=True)]

    options = {"columns": Columns(("text",), "toxic,calm"), "activation": "sigmoid"}
    record = run(fearful, fearful, shortcuts=["tokens:muslim"], **options)
    assert record["changes"]["flips/tokens:muslim"]["after"] < 20
    assert "tries only 1 word(s)" in record["verdict"]["points"]["Judged on"]


def test_a_rare_label_that_is_no_longer_answered_fails_the_gate(run, rows, tmp_path):
    threats = {row["text"] for row in rows[:7]}
    alarms = {row["text"] for row in rows[2:100]}
    write_records(tmp_path / "rows.csv", [r | {"threat": int(r["text"] in threats)} for r in rows])

    def answering(flagged):
        return lambda texts: [
            {"toxic": scores["toxic"], "threat": 0.9 if text in flagged else 0.1}
            for text, scores in zip(texts, model()(texts), strict=True)
        ]

    options = {"columns": Columns(("text",), "toxic,threat"), "activation": "sigmoid"}
    verdict = run(answering(alarms), answering(()), group=["muslim"], **options)["verdict"]
    assert verdict["is_worse"]
    assert "never answers “threat”" in verdict["points"]["What changed"]
    assert "Too few of them are “threat”" in verdict["points"]["Judged on"]
    same = run(answering(alarms), answering(alarms), **options)["verdict"]
    assert "“threat” for 98 rows, and is right about only 5" in same["points"]["What remains"]


def test_a_label_map_may_name_the_labels_of_one_model_alone(run):
    old, new = (
        FunctionModel("m", {}, labels, None, model(labels=labels))
        for labels in (("normal", "toxic"), ("kind", "rude"))
    )
    record = run(old, new, label_map="kind=normal,rude=toxic")
    assert record["fixed"] == record["broken"] == []


def test_rows_that_either_model_saw_are_left_out(run, rows):
    def having_seen(part):
        seen = SeenRows.of(TextExample("", (row["text"].upper(),)) for row in part)
        return FunctionModel("m", {}, (), None, model(), seen)

    record = run(having_seen(rows[:100]), having_seen(rows[50:150]))
    assert record["input"]["rows"] == 250
    assert "150 row(s) left out" in record["verdict"]["points"]["Judged on"]
    with pytest.raises(UserError, match="neither has seen"):
        run(having_seen(rows[:200]), having_seen(rows[200:]))


def test_readers_are_compared_by_f1(write_squad, tmp_path):
    passage = "Ann met Bob. It rained."
    source = write_squad([(str(n), f"Who met Bob {n}?", passage, [("Ann", 0)]) for n in range(30)])
    right, wrong = (lambda pairs, name=name: [name] * len(pairs) for name in ("Ann", "Bob"))
    record, _ = compare(right, wrong, str(source), Columns(), tmp_path / "out")
    assert record["losses"] == ["score"]
    assert "F1 went from 100.0 to 0.0" in record["verdict"]["points"]["What changed"]


def test_the_manuals_gate_passes_the_same_model_and_stops_a_worse_one(cli, tmp_path, monkeypatch):
    tests = Path(__file__).parents[1]
    shutil.unpack_archive(
        tests / "stored/format_2_project.tar.xz", tmp_path / "stored", filter="data"
    )
    monkeypatch.chdir(tmp_path)
    rows = list(csv.DictReader(Path("stored/test.csv").read_text("utf-8").splitlines()))
    stored = debias_jax.load("stored/export")
    found = stored.probabilities([row["review"] for row in rows])
    margins = np.log([row["positive"] / row["negative"] for row in found])
    middle = np.median(margins)
    moods = np.array(stored.labels)[(margins > middle).astype(int)].tolist()
    write_records(Path("held_out.csv"), [r | {"mood": m} for r, m in zip(rows, moods, strict=True)])

    def save(name, sign):
        """The stored model with its threshold amid the rows: right on all, or wrong on all."""
        weights = load_file(shutil.copytree("stored/export", name, dirs_exist_ok=True) + WEIGHTS)
        weights["classifier.bias"] = weights["classifier.bias"] - np.float32([0, middle])
        head = {key: sign * array for key, array in weights.items() if "classifier" in key}
        save_file(weights | head, name + WEIGHTS, {"format": "pt"})

    manual = (tests.parent / "docs/compare.md").read_text("utf-8")
    command = re.search(r"```sh\ndebias-jax (.*?)```", manual, re.S)[1].replace("\\\n", "").split()
    save("production", 1)
    for sign, status, words in ((1, 0, "neither better nor worse"), (-1, 1, "it is worse")):
        save("candidate", sign)
        code, output, _ = cli(*command)
        assert (code, words in output) == (status, True)
