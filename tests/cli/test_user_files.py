"""What the commands do with awkward names, paths and rows, from their flags to their output."""

import json
import random
import shlex
from pathlib import Path

import pytest

from debias_jax.errors import UserError
from debias_jax.storage import folders
from debias_jax.tables.writing import write_records

TINY = "transformer.encoder=generated:encoder", "train.steps=1", "runtime.max_shapes=1"
FIT = "fit", *(f"--config.{key}" for key in (*TINY, "with_baseline=False"))


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def accepts(cli, monkeypatch):
    """Whether `fit` gets as far as its model, with the data read and the shortcuts fitted."""

    def stop(*_):
        raise UserError("It would train now.")

    monkeypatch.setattr("debias_jax.runs.prepare.PartlyFrozenModel", stop)
    return lambda *flags: "It would train now." in cli(*FIT, *flags)[2]


def reviews(name, rows, agreement, header=("review", "mood", "shop")):
    """The shop goes with the mood this often. No two rows have the same text."""
    records = []
    for row in rows:
        draw, is_good = random.Random(row), row % 2
        text = f"{' '.join(draw.choices(['lamp', 'desk', 'sofa', 'rug'], k=4))} n{row}"
        shop = ("north", "south")[is_good == (draw.random() < agreement)]
        records.append(dict(zip(header, (text, ("bad", "good")[is_good], shop), strict=True)))
    write_records(Path(name), records)


@pytest.mark.parametrize(
    "header",
    [
        ("Q1: comment", "rating [1-5]", "shop: name"),
        ("Review, in full,", "a, b", "c, d"),
        ("How was it?\n(Be honest)", "Mood\r\n1-2", "Shop\nname"),
        ('say "hi"', "it's", "`$HOME` ../x"),
        ("None", "null", "[b]1e3"),
    ],
)
def test_fit_accepts_the_command_that_audit_prints(cli, accepts, header):
    reviews("train.csv", range(120), 0.9, header)
    reviews("test.csv", range(110, 230), 0.1, header)
    flags = f"--text={header[0]}", f"--label={header[1]}", "--workdir=audit"
    status, output, _ = cli("audit", "--train=train.csv", "--test=test.csv", *flags)
    assert status == 0
    assert "10 row(s) of test.csv are in this file too" in " ".join(output.split())
    printed = shlex.split(output.rpartition("debias-jax fit")[2])
    assert any(flag.startswith("--shortcut=column:") for flag in printed)
    assert accepts(*printed)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_fit_takes_questions_in_a_table(accepts, suffix):
    rows = [{"question": "Who?", "context": f"Ada ran {n}", "answers": "Ada"} for n in range(20)]
    write_records(Path(f"questions.{suffix}"), rows)
    vectors = "--config.words.vectors=generated:vectors:4"
    assert accepts(f"--train=questions.{suffix}", vectors, "--workdir=run")


@pytest.mark.slow
def test_a_run_under_any_path_reports_shared_rows_and_claims_all_that_it_writes(cli):
    reviews("train.csv", range(60), 0.9)
    reviews("dev.csv", range(51, 71), 0.9)
    reviews("later.csv", range(57, 67), 0.9)
    run = Path("~[2025] wörk: 100%/a*b?{c}#\\d::e")
    flags = "--train=train.csv", "--dev=dev.csv", "--text=review", "--label=mood"
    status, output, _ = cli(*FIT, *flags, "--shortcut=column:shop", f"--workdir={run}")
    assert status == 0
    count = "9 row(s) left out"
    assert count in (run / "report.html").read_text()
    assert json.loads((run / "run.json").read_text())["inputs"]["dev"]["rows"] == 11

    claimed = {folders.RUN.record, *folders.RUN.names}
    # TensorBoard's files have names of their own, and the lock is never written to.
    assert {path.name for path in run.iterdir()} - claimed == {"tensorboard", ".lock"}

    status, output, error = cli("eval", f"--workdir={run}", "--input=later.csv")
    assert "accuracy" in json.loads(output)["input"]
    assert "3 row(s) left out" in error
    reviews("train.csv", range(5), 0.9)  # The run knows its rows without the file.
    assert "3 row(s) left out" in cli("eval", f"--workdir={run}", "--input=later.csv")[2]
