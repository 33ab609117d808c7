"""Whole runs on generated data, through the command line."""

import csv
import json
import shutil

import pytest

from debias_jax.cli.main import main
from debias_jax.data.generated import generate
from debias_jax.training.monitor import Monitor

SQUAD = [
    "--config=squad_adv:demo",
    "--config.runtime.checkpoint_every=100",
    "--config.data.add_one_sent=None",
]


def load(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A run that was interrupted, resumed, and then moved."""
    folder = tmp_path_factory.mktemp("reader")
    add = Monitor.add

    def add_or_interrupt(monitor, report):
        if monitor.step == 150:
            raise KeyboardInterrupt
        add(monitor, report)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Monitor, "add", add_or_interrupt)
        assert main([*SQUAD, f"--workdir={folder}/first"]) == 130
    assert [path.name for path in (folder / "first/checkpoints").iterdir()] == ["100"]
    assert main([*SQUAD, f"--workdir={folder}/first"]) == 0
    return shutil.move(folder / "first", folder / "moved")


def test_the_reader_learns_and_its_run_is_recorded(reader):
    metrics, diagnostics, record = (
        load(reader / f"{n}.json") for n in ("metrics", "diagnostics", "run")
    )
    assert metrics["dev"]["f1"] > 60
    assert list(metrics["add_sent"]) == ["orig_exact_match", "orig_f1", "adv_exact_match", "adv_f1"]
    assert diagnostics["dev"].keys() == {"bias_accuracy", "ensemble_score", "gate", "penalty"}
    assert diagnostics["dev"]["bias_accuracy"] > 70
    assert (record["format_version"], record["inputs"]["train"]["rows"]) == (3, 3_000)
    assert len(load(reader / "predictions/add_sent.json")) == 800


def test_eval_and_predict_repeat_the_runs_own_results(cli, reader, write_squad, tmp_path):
    assert json.loads(cli("eval", f"--workdir={reader}")[1]) == load(reader / "metrics.json")
    examples = generate("spans", "generated:facts:dev").examples
    rows = [(e.id, e.question, e.passage, []) for e in examples] + [("odd", "", "", [])]
    cli(
        "predict",
        f"--workdir={reader}",
        f"--input={write_squad(rows)}",
        f"--output={tmp_path}/out.json",
    )
    assert load(tmp_path / "out.json") == load(reader / "predictions/dev.json") | {"odd": ""}


def test_a_finished_run_is_shown_again_and_another_config_is_refused(cli, reader):
    status, output, error = cli(*SQUAD, f"--workdir={reader}")
    assert status == 0
    assert "already finished" in error
    assert f"{load(reader / 'metrics.json')['dev']['f1']:.2f}" in output
    status, _, error = cli(*SQUAD, f"--workdir={reader}", "--config.seed=3")
    assert status == 2
    assert "seed (0 there, 3 here)" in error


def test_nothing_of_the_users_is_overwritten(cli, reader, write_squad, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    assert cli(*SQUAD, f"--workdir={tmp_path}")[0] == 2
    questions = write_squad([("one", "Who?", "Ann.", [])])
    flags = (f"--{name}={questions}" for name in ("input", "output"))
    assert "is the input" in cli("predict", f"--workdir={reader}", *flags)[2]
    assert (tmp_path / "metrics.json").read_text() == "mine"


@pytest.mark.slow
def test_unplaced_answers_are_dropped_and_a_changed_input_is_noticed(cli, write_squad, tmp_path):
    examples = generate("spans", "generated:facts:dev").examples
    rows = [(e.id, e.question, e.passage, e.answers) for e in examples]
    path = write_squad([*rows, ("lost", "Who?", "Ann met Ann.", [("Ann", 3)])])
    flags = *SQUAD, f"--workdir={tmp_path}/run", f"--config.data.train={path}"
    status, _, error = cli(*flags, "--config.train.learning_rate=1e30")
    assert "1 question(s) with no placed answer, dropped from training (lost)" in error
    assert status == 2
    assert "Training stopped at step" in error
    write_squad(rows)
    assert "has changed since" in cli(*flags, "--config.train.learning_rate=1e30")[2]


@pytest.mark.slow
def test_quickstart_shows_the_gain(cli, tmp_path):
    status, output, _ = cli("--config=quickstart", f"--workdir={tmp_path}")
    plain, debiased = load(tmp_path / "baseline/metrics.json"), load(tmp_path / "metrics.json")
    assert status == 0
    assert "The data is generated" in output
    assert f"{plain['ood']['accuracy']:.2f}" in output
    assert debiased["ood"]["accuracy"] > plain["ood"]["accuracy"] + 15


@pytest.mark.slow
def test_the_dependent_variant_is_diagnosed(cli, tmp_path):
    cli("--config=mnli_synthetic:demo", "--config.variant=dependent", f"--workdir={tmp_path}")
    assert load(tmp_path / "metrics.json")["ood"]["accuracy"] > 60  # The digit alone gets 33.
    expected = {
        f"{name}_indicator_{n}" for name in ("gate", "bias_class_probability") for n in (0, 1)
    }
    assert load(tmp_path / "diagnostics.json")["ood"].keys() >= expected


@pytest.mark.slow
def test_a_transformer_predicts_a_table_that_scores_as_its_run_did(cli, tmp_path):
    cli("--config=hans_bert:demo", f"--workdir={tmp_path}/run")
    expected = load(tmp_path / "run/metrics.json")["hans"]
    examples = generate("classification", "generated:entailment:hans").examples
    rows = [["pairID", "hypothesis", "premise"], *([e.id, *e.texts[::-1]] for e in examples)]
    with (tmp_path / "in.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    cli(
        "predict",
        f"--workdir={tmp_path}/run",
        f"--input={tmp_path}/in.csv",
        f"--output={tmp_path}/out.csv",
    )

    written = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[:3] for row in written] == rows
    assert written[0][3:5] == ["prediction", "probability_contradiction"]
    score = "score", "--metric=hans", "--gold=generated:entailment:hans"
    assert json.loads(cli(*score, f"--predictions={tmp_path}/out.csv")[1]) == expected
    del expected["accuracy_argmax"], expected["auc"]  # They need probabilities.
    assert (
        json.loads(cli(*score, f"--predictions={tmp_path}/run/predictions/hans.csv")[1]) == expected
    )
