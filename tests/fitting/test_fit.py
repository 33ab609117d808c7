"""From a user's file to an exported model."""

import csv
import json
import os
import shutil
import subprocess

import numpy as np
import pytest

import debias_jax
from debias_jax.tables.writing import write_records
from tests.shop_reviews import reviews

COLUMNS = {"text": "review", "label": "mood"}
TINY = {"transformer.encoder": "generated:encoder", "train.learning_rate": 3e-3, "train.epochs": 4}
TINY |= {"runtime.max_shapes": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    train = reviews(folder / "train.csv", "train", 0.85)
    test = reviews(folder / "test.csv", "test", 0, count=600, column=False)
    debias_jax.fit(
        train, **COLUMNS, shortcuts="column:shop", test=test, workdir=folder / "run", config=TINY
    )
    return folder / "run"


def test_fit_beats_plain_training_where_the_shortcut_is_random(run):
    debiased, plain = (
        json.loads((f / "metrics.json").read_text()) for f in (run, run / "baseline")
    )
    assert debiased["test"]["accuracy"] > plain["test"]["accuracy"] + 10


def test_a_shortcut_is_not_scored_on_a_file_that_lacks_its_column(run):
    figures = json.loads((run / "diagnostics.json").read_text())
    assert ["bias_accuracy" in figures[name] for name in ("dev", "test")] == [True, False]


@pytest.mark.parametrize(
    "inputs", ["text", {"review": ["a"]}, [{"review": "a"}], ["a", None], [np.nan], [("a", "b")]]
)
def test_a_model_refuses_what_is_not_a_list_of_texts(run, inputs):
    with pytest.raises(debias_jax.UserError, match="Give a list of texts"):
        debias_jax.load(run).predict(inputs)


def test_audit_shows_how_far_a_run_leans_on_a_shortcut(run, tmp_path):
    audit = debias_jax.audit(
        run.parent / "train.csv", **COLUMNS, workdir=tmp_path, model=run / "baseline"
    )
    right, wrong = audit["shortcuts"][0]["model"].values()
    assert 300 <= right["rows"] + wrong["rows"] < 320
    assert right["score"] > wrong["score"] + 40


def test_the_report_shows_that_training_against_a_shortcut_lowers_its_flips(run):
    (measured,) = json.loads((run / "reliance.json").read_text())["stress_sets"]
    before, after = (measured[key]["flips"] for key in ("before", "after"))
    assert before["edited"] > 80 > 30 > after["edited"]
    assert before["neutral"] < 10
    assert "What the model leans on" in (run / "report.html").read_text()


def test_an_export_is_audited_and_then_scored_on_its_stress_set(cli, run, tmp_path):
    debias_jax.load(run / "baseline").export(tmp_path / "model")
    audit = debias_jax.audit(
        f"{run.parent}/train.csv[:10%]", **COLUMNS, model=tmp_path / "model", workdir=tmp_path
    )
    stress = audit["stress_sets"][0]
    assert stress["model"]["flips"]["edited"] > 80
    scores = cli("eval", f"--workdir={run}/baseline", f"--input={tmp_path / stress['file']}")[1]
    assert f"{stress['model']['scores']['edited']}"[:4] in scores


def test_an_export_predicts_as_its_run_does_without_the_shortcuts_column(cli, run, tmp_path):
    cli("export", f"--workdir={run}", f"--output={tmp_path}/model")
    flags = f"--input={run.parent}/test.csv", f"--output={tmp_path}/out.csv"
    cli("predict", f"--model={tmp_path}/model", *flags)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["prediction"] for row in rows] == debias_jax.load(run).predict(
        r["review"] for r in rows
    )
    assert (
        "another model"
        in cli("export", f"--workdir={run}/baseline", f"--output={tmp_path}/model")[2]
    )
    assert "holds other files" in cli("export", f"--workdir={run}", f"--output={tmp_path}")[2]


def test_an_export_carries_its_verdict_and_a_card_that_names_no_folder(run, tmp_path):
    debias_jax.load(run).export(tmp_path)
    verdict = json.loads((tmp_path / "debias_jax.json").read_text())["verdict"]
    card = (tmp_path / "README.md").read_text()
    assert verdict["outcome"].startswith("helped")
    assert verdict["headline"] in card
    assert "column:shop" in card
    assert str(run.parent) not in card


def test_a_model_that_did_harm_is_exported_only_by_force(cli, run, tmp_path):
    swapped = shutil.copytree(run / "baseline", tmp_path / "run")
    shutil.copytree(run, swapped / "baseline", ignore=shutil.ignore_patterns("baseline"))
    flags = "export", f"--workdir={swapped}", f"--output={tmp_path}/model"
    status, _, error = cli(*flags)
    assert status == 2
    assert f"did harm. Export the plain model, {swapped}/baseline/" in error
    assert not (tmp_path / "model").exists()
    assert cli(*flags, "--force")[0] == 0
    assert json.loads((tmp_path / "model/debias_jax.json").read_text())["verdict"]["is_worse"]


def test_compare_takes_two_runs_and_leaves_out_the_rows_that_they_saw(run, tmp_path):
    test, train = (
        list(csv.DictReader((run.parent / name).read_text("utf-8-sig").splitlines()))
        for name in ("test.csv", "train.csv")
    )
    seen = [{key: row[key] for key in test[0]} for row in train[:50]]
    write_records(tmp_path / "both.csv", test + seen)
    given = {"data": tmp_path / "both.csv", "workdir": tmp_path / "out", **COLUMNS}
    forth = debias_jax.compare(run / "baseline", run, **given)
    assert 585 < forth["input"]["rows"] < 605  # A few test rows are seen, and the dev rows are not.
    assert not forth["verdict"]["is_worse"]
    assert debias_jax.compare(run, run / "baseline", **given)["verdict"]["is_worse"]


@pytest.mark.slow
def test_more_seeds_are_added_to_a_finished_fit_and_to_its_verdict(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    flags = [f"--{name}={run.parent}/{name}.csv" for name in ("train", "test")]
    flags += ["--text=review", "--label=mood", "--shortcut=column:shop", f"--workdir={copy}"]
    flags += [f"--config.{key}={value}" for key, value in TINY.items()]
    status, output, error = cli("fit", *flags, "--seeds=2")
    assert status == 0, error
    assert error.count("Training for") == 2
    assert "noise of training, over 2 seeds" in " ".join(output.split())


@pytest.mark.torch
def test_an_export_gives_the_same_probabilities_in_pytorch(run, tmp_path):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, texts = (
        debias_jax.load(run),
        ["About the boat: the size is superb.", "The clock is awful"],
    )
    model.export(tmp_path)
    theirs = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    batch = AutoTokenizer.from_pretrained(tmp_path)(texts, padding=True, return_tensors="pt")
    ours = [
        [row[theirs.config.id2label[n]] for n in range(3)] for row in model.probabilities(texts)
    ]
    np.testing.assert_allclose(
        np.log(ours), theirs(**batch).logits.log_softmax(1).detach(), atol=1e-4
    )


@pytest.mark.browser
def test_the_pages_show_a_users_text_as_text(run, tmp_path):
    debias_jax.audit(run.parent / "train.csv", **COLUMNS, workdir=tmp_path)
    command = [
        shutil.which("chromium"),
        "--headless",
        "--dump-dom",
        f"--user-data-dir={tmp_path}/b",
    ]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--disable-gpu", "--no-first-run", *["--no-sandbox"] * (os.geteuid() == 0)]
    for folder, heading in ((run, "fixed and broke"), (tmp_path, "column:shop")):
        page = subprocess.check_output([*command, (folder / "report.html").as_uri()], text=True)
        assert heading in page
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert page.count("<img") == page.count('src="data:image/svg+xml') > 0


@pytest.mark.slow
def test_tuning_chooses_a_debiased_model_unless_no_loss_is_allowed(cli, run, tmp_path, monkeypatch):
    monkeypatch.setattr("debias_jax.fitting.tuning._METHODS", ("none", "bias_product"))
    monkeypatch.setattr("debias_jax.fitting.tuning._WITH_GROUPS", ("group_dro",))
    flags = ["fit", f"--train={run.parent}/train.csv", "--text=review", "--label=mood", "--tune"]
    flags += ["--shortcut=column:shop", f"--workdir={tmp_path}"]
    flags += [f"--config.{key}={value}" for key, value in TINY.items()]
    assert "(chosen)" in cli(*flags)[1]
    chosen = json.loads((tmp_path / "candidates/sweep.json").read_text())["chosen"]
    method = json.loads((tmp_path / "run.json").read_text())["config"]["method"]
    assert chosen.startswith(method) and method != "none"  # noqa: PT018
    assert json.loads(cli("eval", f"--workdir={tmp_path}")[1]) == json.loads(
        (tmp_path / "metrics.json").read_text()
    )
    assert "another config" in cli(*flags, "--max_drop=1")[2]


@pytest.mark.slow
def test_a_teacher_and_several_biases_with_a_weak_learner(cli, run, tmp_path):
    flags = [f"--train={run.parent}/train.csv[:30%]", "--text=review", "--label=mood"]
    flags += ["--shortcut=weak", "--shortcut=length", "--config.method=confidence_regularization"]
    flags += [f"--config.{key}={value}" for key, value in TINY.items()]
    status, output, error = cli("fit", *flags, f"--workdir={tmp_path}")
    assert status == 0
    assert "The shortcut length is near chance" in error
    assert "The shortcut weak is near" not in error
    assert "Bias: weak, length" in output
    # Distilling flattened targets leaves a loss that plain training gets far below.
    taught, plain = (
        json.loads((f / "curves.json").read_text()) for f in (tmp_path, tmp_path / "baseline")
    )
    assert taught["train/loss"][-1][1] > plain["train/loss"][-1][1] + 0.1

    rest = f"{run.parent}/train.csv[30%:]"
    audit = debias_jax.audit(rest, **COLUMNS, workdir=tmp_path / "audit", model=tmp_path)
    assert sum(side["rows"] for side in audit["shortcuts"][0]["model"].values()) == audit["rows"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--text=review", "--label=mood", "--shortcut=colum:shop"], "Did you mean column?"),
        (["--text=review", "--label=mood", "--shortcut=regex:("], "not a regular expression"),
        (["--text=review", "--label=mood", "--tune"], "--tune needs a shortcut"),
        (["--text=review", "--label=Moods"], "Did you mean mood?"),
        (["--text=review", "--label=mood", "--shortcut=column:shpo"], "Did you mean shop?"),
        (
            [
                "--text=review",
                "--label=mood",
                "--shortcut=regex:ZORP",
                "--config.transformer.encoder=generated:encoder",
            ],
            "minds case",
        ),
        (["--text=shop", "--label=review"], "not amounts or ids"),
        ([], "name its columns with --text"),
    ],
)
def test_mistakes_name_their_remedy(cli, tmp_path, flags, message):
    train = reviews(tmp_path / "train.csv", "dev", 0, count=30)
    status, _, error = cli("fit", f"--train={train}", *flags, f"--workdir={tmp_path}/run")
    assert status == 2
    assert message in error


def test_eval_refuses_to_cut_its_dev_set_from_a_changed_file(cli, run):
    train = run.parent / "train.csv"
    before = train.read_bytes()
    train.write_bytes(before + b"One more.,neutral,quib\n")
    try:
        assert "has changed since" in cli("eval", f"--workdir={run}")[2]
    finally:
        train.write_bytes(before)
