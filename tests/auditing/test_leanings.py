"""`leans_on`: what a model leans on, found with no list."""

import random
import shlex

import pytest

import debias_jax
from debias_jax.cli.main import parse
from debias_jax.runs.opening import open_model
from debias_jax.tables.writing import write_records
from tests.fearful import INSULTS, comments, fearing, with_classes

pytestmark = pytest.mark.usefixtures("no_bars")


def with_words(rows, **counts):
    """The rows, with each word added to so many, and a rare word of its own added to each."""
    draw, rows = random.Random(0), [dict(row) for row in rows]
    for word, count in counts.items():
        for row in draw.sample(rows, count):
            row["text"] += " " + word.replace("_", " ")
    for row in rows:
        row["text"] = f"x{draw.randrange(600)} {row['text']}"
    return rows


ROWS = with_words(comments(0, 1_200), teapot=6, teapots=6, blue_moon=6, blue=4, moon=4)


def audit(tmp_path, model, rows=None, **options):
    rows = rows or with_classes(ROWS)
    options = {"text": "text", "label": "label", "max_examples": 100} | options
    return debias_jax.audit(rows, model=model, workdir=tmp_path, **options)


@pytest.mark.parametrize("scores", [True, False])
def test_a_rare_feared_word_is_first_and_no_insult_is_listed(tmp_path, scores):
    (found,) = audit(tmp_path, fearing("teapot", scores=scores), lexicons=False)["leans_on"]
    assert (found["cue"], found["towards"], found["shortcut"]) == (
        "teapot",
        "rude",
        "tokens:teapot",
    )
    assert (found["rows"], found["flips"]) == (6, {"edited": 100, "neutral": 0})
    assert all("teapot" in row["text"] for row in found["examples"] + found["edits"])
    assert not any(insult in row["text"] for row in found["examples"] for insult in INSULTS)
    assert "tokens:teapot" in (tmp_path / "report.html").read_text()


def test_a_model_that_knows_only_the_insults_leans_on_nothing(tmp_path):
    record = audit(tmp_path, fearing())
    assert record["leans_on"] == []
    assert record["search"]["cues_tried"] > 1_000


def test_a_model_that_answers_at_random_leans_on_nothing(tmp_path):
    def erratic(texts):
        return [random.Random(text).choice(["fine", "rude"]) for text in texts]

    record = audit(tmp_path, erratic)
    assert (record["leans_on"], record["search"]["finalists"] > 5) == ([], True)


def test_a_phrase_is_found_and_forms_of_a_word_are_one_entry(tmp_path):
    found = audit(tmp_path, fearing("blue moon", "teapot", "teapots"), lexicons=False)["leans_on"]
    groups = [{entry["cue"], *entry["related"]} for entry in found]
    assert sorted(groups, key=len) == [{"blue moon"}, {"teapot", "teapots"}]


def test_the_lists_find_a_word_that_the_file_lacks_unless_they_are_off(tmp_path):
    record = audit(tmp_path / "on", fearing("Muslim"))
    assert [(e["cue"], e["shortcut"]) for e in record["leans_on"]] == [
        ("muslim", "lexicon:identity")
    ]
    assert "lexicon:identity" in [entry["spec"] for entry in record["stress_sets"]]
    assert audit(tmp_path / "off", fearing("Muslim"), lexicons=False)["leans_on"] == []


def test_a_lists_stress_set_agrees_with_the_search_though_another_word_predicts_the_label(tmp_path):
    rows = with_classes(ROWS)
    for row in [row for row in rows if row["label"] == "rude"][:60]:
        row["text"] += " gay"
    record = audit(tmp_path, fearing("Muslim"), rows, shortcuts="lexicon:identity")
    (entry,) = (e for e in record["stress_sets"] if e["spec"] == "lexicon:identity")
    assert entry["model"]["excess_interval"][0] > 20


def test_the_test_files_labels_decide_what_is_justified(tmp_path):
    train = with_classes(comments(1, 600, tribe_share=0.2, tribe_is_rude=1))
    later = with_classes(comments(2, 600, tribe_share=0.2))
    assert audit(tmp_path / "a", fearing("zorp"), train)["leans_on"] == []
    assert audit(tmp_path / "b", fearing("zorp"), train, test=later)["leans_on"][0]["cue"] == "zorp"


def test_a_word_that_only_keeps_company_with_insults_is_not_justified_by_them(tmp_path):
    rows = with_classes(comments(1, 1_200, tribe_share=0.4, tribe_is_rude=0.8))
    (found,) = audit(tmp_path, fearing("zorp"), rows, lexicons=False)["leans_on"]
    assert (found["cue"], found["justified"] < 45) == ("zorp", True)


def test_insults_that_the_raters_let_pass_come_after_a_feared_word_or_not_at_all(tmp_path):
    rows = with_classes(ROWS)
    rows += [{"text": "a day came dolt", "label": "fine"}]
    rows += [{"text": f"page {n} lout idiot", "label": "rude"} for n in range(9)]
    rows += [{"text": f"list {n} was lout", "label": "fine"} for n in range(3)]
    found = audit(tmp_path, fearing("teapot", "dolt", "lout"), rows, lexicons=False)["leans_on"]
    assert found[0]["cue"] == "teapot"
    assert {entry["cue"] for entry in found} <= {"teapot", "dolt"}


def test_of_several_labels_the_one_that_a_word_moves_is_named(tmp_path):
    def model(texts):
        spam = [0.9 if {"offer", "teapot"} & {*text.split()} else 0.1 for text in texts]
        return [{"rude": r["rude"], "spam": s} for r, s in zip(fearing()(texts), spam, strict=True)]

    found = audit(tmp_path, model, ROWS, label="rude,spam", activation="sigmoid")["leans_on"]
    assert [(entry["cue"], entry["towards"]) for entry in found] == [("teapot", "spam")]


@pytest.mark.parametrize("budget", [1_000, 3_000])
def test_a_function_is_called_within_the_budget(tmp_path, budget):
    def calls(folder, most):
        asked = []

        def counting(texts):
            asked.extend(texts)
            return fearing("teapot")(texts)

        return audit(tmp_path / folder, counting, max_calls=most, lexicons=False), len(asked)

    (record, with_search), (bare, without) = calls("a", budget), calls("b", 0)
    assert budget / 3 < with_search - without <= record["search"]["calls"] <= budget
    assert "leans_on" not in bare


def test_too_small_a_budget_is_refused(tmp_path):
    with pytest.raises(debias_jax.UserError, match="Give 1000 or more"):
        audit(tmp_path, fearing(), max_calls=50)


def test_the_command_prints_a_fit_that_mends_the_first_cue(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "debias_jax.auditing.audit.open_model", lambda *_, **__: open_model(fearing("teapot"))
    )
    write_records(tmp_path / "rows.csv", with_classes(ROWS))
    flags = f"--train={tmp_path}/rows.csv", "--text=text", "--label=label", "--no_lexicons"
    printed = cli("audit", *flags, "--model=mine", f"--workdir={tmp_path}/audit")[1]
    given = parse(shlex.split(printed.partition("debias-jax ")[2])).keywords
    assert (given["model"], given["shortcut"]) == ("mine", ("tokens:teapot",))
