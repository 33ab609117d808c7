import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from debias_jax.tables.writing import write_records

EXAMPLES = Path(__file__).parents[2] / "examples"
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
        return status, error, list(map(json.loads, lines))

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
