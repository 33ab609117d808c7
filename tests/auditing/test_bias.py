import csv
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from debias_jax.auditing.tables import AuditedTable
from debias_jax.data.formats.columns import Columns
from debias_jax.shortcuts.from_file import FileBias
from debias_jax.tables.writing import write_records

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = Path(__file__).parents[1] / "stored"
COLUMNS = "--text=review", "--label=rating"


@pytest.fixture
def bias(cli, tmp_path, monkeypatch):
    """Gives the exit status, what went to standard error, and the rows that were written."""
    monkeypatch.chdir(tmp_path)

    def run(rows, *shortcuts, output="bias.jsonl"):
        write_records(Path("train.jsonl"), rows)
        flags = [f"--shortcut={spec}" for spec in shortcuts]
        status, _, error = cli(
            "bias", "--train=train.jsonl", *COLUMNS, *flags, f"--output={output}"
        )
        lines = Path(output).read_text().splitlines() if status == 0 else []
        written = csv.DictReader(lines) if output.endswith(".csv") else map(json.loads, lines)
        return status, error, list(written)

    return run


def reviews(**counts):
    """`good_a=3` makes three good reviews from shop a."""
    cells = [name.split("_") for name, count in counts.items() for _ in range(count)]
    return [
        {"review": f"text {n}", "rating": rating, "shop": shop}
        for n, (rating, shop) in enumerate(cells)
    ]


def test_each_row_gets_the_labels_probability_with_the_prior_divided_out(bias):
    rows = reviews(good_a=450, bad_a=50, good_b=200, bad_b=300)
    written = bias(rows, "column:shop")[2]
    assert [row["review"] for row in written] == [row["review"] for row in rows]
    probs = np.exp([[row["log_prob_bad"], row["log_prob_good"]] for row in written])
    np.testing.assert_allclose(probs.sum(axis=1), 1)
    np.testing.assert_allclose(probs[:, 1].reshape(2, -1).mean(axis=1), [0.829, 0.264], atol=0.02)


def test_the_output_is_read_by_the_file_shortcut_and_may_be_written_again(bias):
    rows = reviews(good_a=150, bad_a=10, good_b=60, bad_b=30)
    written = bias(rows, "column:shop", output="bias.csv")[2]
    corpus = AuditedTable.read("train.jsonl", None, Columns(("review",), "rating"), None).corpus
    expected = [[float(row["log_prob_bad"]), float(row["log_prob_good"])] for row in written]
    np.testing.assert_allclose(FileBias("bias.csv").fit_predict(corpus)["train"], expected)
    assert bias(rows, "length", output="bias.csv")[0] == 0


def test_an_output_of_format_2_is_read_and_may_be_replaced(bias, tmp_path):
    shutil.unpack_archive(STORED / "format_2_project.tar.xz", tmp_path, filter="data")
    corpus = AuditedTable.read("bias.csv", None, Columns(("review",), "mood"), None).corpus
    assert FileBias("bias.csv").fit_predict(corpus)["train"].shape == (len(corpus.train), 2)
    assert bias(reviews(good_a=10, bad_b=10), "column:shop", output="bias.csv")[0] == 0


def test_text_for_training_is_written_to_the_letter(bias):
    rows = [row | {"review": f"@ann {row['review']}"} for row in reviews(good_a=10, bad_b=10)]
    written = bias(rows, "column:shop", output="bias.csv")[2]
    assert [row["review"] for row in written] == [row["review"] for row in rows]


def test_each_of_several_labels_gets_an_offset_to_its_logit(bias):
    rows = reviews(spam_a=160, rude_a=40, spam_b=40, rude_b=160)
    rows = [
        row | {"rating": [row["rating"], *["long"] * (n % 3 == 0)]} for n, row in enumerate(rows)
    ]
    written = bias(rows, "column:shop")[2]
    offsets = [[row[f"logit_offset_{name}"] for name in ("spam", "long")] for row in written]
    means = np.reshape(offsets, (2, -1, 2)).mean(axis=1)
    np.testing.assert_allclose(means, [[np.log(4), 0], [-np.log(4), 0]], atol=0.1)
    assert [written[0][name] for name in ("spam", "rude", "long")] == [1, 0, 1]
    assert bias(rows, "column:shop")[0] == 0


def test_neither_bias_nor_audit_imports_jax(tmp_path):
    write_records(tmp_path / "train.csv", reviews(good_a=10, bad_b=10))
    program = f"""
import sys
from debias_jax.cli.main import main
flags = ["--train=train.csv", *{COLUMNS}, "--shortcut=column:shop"]
assert main(["bias", *flags, "--output=b.csv"]) == main(["audit", *flags, "--workdir=a"]) == 0
assert "jax" not in sys.modules
"""
    environment = os.environ | {"PYTHONPATH": str(EXAMPLES.parent)}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)


def test_a_row_is_never_predicted_from_its_own_label(bias):
    """Each shop has one review twice over, which only a model that saw it could get right."""
    rows = [{"review": f"shop{n}", "rating": ["bad", "good"][n % 2]} for n in range(100)] * 2
    written = bias(rows, "first_token")[2]
    assert max(row[f"log_prob_{row['rating']}"] for row in written) < np.log(0.55)


def test_a_second_shortcut_that_says_nothing_changes_nothing(bias):
    rows = reviews(good_a=90, bad_a=10, good_b=40, bad_b=20)
    one, two = (
        bias(rows, "column:shop")[2],
        bias(rows, "column:shop", "length")[2],
    )
    assert two == [pytest.approx(row, abs=0.02) for row in one]


def test_a_row_with_no_label_is_reported_and_the_ids_show_the_gap(bias):
    rows = reviews(good_a=1, _a=1, good_b=10, bad_a=10)
    _, error, written = bias(rows, "column:shop")
    assert "no gold label" in error
    assert [row["id"] for row in written[:2]] == ["1", "3"]


@pytest.mark.parametrize(
    ("spec", "output", "cause"),
    [
        ("column:town", "out.csv", "no such column"),
        ("weak", "out.csv", "Give it to fit"),
        ("column:shop", "out.npy", "end the name in"),
        ("column:shop", "train.jsonl", "--output"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(bias, spec, output, cause):
    status, error, _ = bias(reviews(good_a=10, bad_b=10), spec, output=output)
    assert (status, cause in error) == (2, True)
    assert "shop" in Path("train.jsonl").read_text()


@pytest.mark.hub
@pytest.mark.torch
def test_the_bias_helps_in_a_transformers_trainer(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "make_reviews.py"), run_name="__main__")
    cli("bias", "--train=reviews.csv", *COLUMNS, "--shortcut=column:shop", "--output=bias.jsonl")
    accuracies = runpy.run_path(str(EXAMPLES / "transformers_trainer.py"))["main"]()
    assert accuracies["debiased"] > accuracies["plain"] + 15
