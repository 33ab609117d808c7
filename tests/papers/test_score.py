import json
import subprocess
import sys
from pathlib import Path

import pytest

HANS_CELLS = [
    f"{h}_{side}"
    for side in ("entailed", "non_entailed")
    for h in ("lexical_overlap", "subsequence", "constituent")
]


@pytest.mark.data
@pytest.mark.parametrize(
    ("metric", "gold", "predictions", "expected"),
    [
        (
            "squad",
            "squad:dev",
            "squad-dev-bert-ensemble.json.gz",
            {"exact_match": 86.206244, "f1": 92.195580},
        ),
        (
            "squad",
            "squad:dev",
            "squad-dev-logistic-regression.json.gz",
            {"exact_match": 40.141911, "f1": 50.981536},
        ),
        (
            "adversarial_squad",
            "squad:add_sent",
            "addsent-generated.json.gz",
            {
                "orig_exact_match": 51.7,
                "orig_f1": 64.950628,
                "adv_exact_match": 24.2,
                "adv_f1": 37.117426,
            },
        ),
        (
            "triviaqa",
            "triviaqa_cp:small",
            "triviaqa-dev-generated.json.gz",
            {"exact_match": 64.093245, "f1": 81.495303},
        ),
        (
            "hans",
            "hans:test",
            "hans-bert.txt",
            {"accuracy": 54.796667}
            | dict(zip(HANS_CELLS, [94.64, 99.32, 98.44, 16.4, 3.86, 16.12], strict=True)),
        ),
    ],
)
def test_the_official_figures_are_reproduced(cli, data_dir, metric, gold, predictions, expected):
    flags = f"--metric={metric}", f"--gold={gold}", f"--data_dir={data_dir}"
    _, output, _ = cli("score", *flags, f"--predictions={data_dir}/predictions/{predictions}")
    assert {name: round(value, 6) for name, value in json.loads(output).items()} == expected


@pytest.mark.data
def test_the_official_vqa_figures_are_reproduced(cli, data_dir):
    gold = f"--gold={data_dir}/vqa/valid_annotations.json.gz"
    predictions = f"--predictions={data_dir}/predictions/vqa-valid-generated.json.gz"
    figures = json.loads(cli("score", "--metric=vqa", gold, predictions)[1])
    expected = {"accuracy": 62.4284, "yes/no": 65.0899, "number": 66.3942, "other": 56.0902}
    assert {name: round(value, 4) for name, value in figures.items()} == expected


@pytest.mark.parametrize(
    ("metric", "content", "message"),
    [
        ("squad", '["x"]', "write predictions as"),
        ("squad", '{"other": "x"}', "none of its ids"),
        ("hans", "pairID,gold_label\nex0,entailment", "599 rows are missing"),
        (
            "hans",
            "pairID,gold_label\n" + "".join(f"ex{n},0\n" for n in range(600)),
            "0 is no label",
        ),
    ],
    ids=range(4),
)
def test_predictions_that_do_not_fit_are_refused(cli, tmp_path, metric, content, message):
    (tmp_path / "answers").write_text(content)
    gold = "generated:entailment:hans" if metric == "hans" else "generated:facts:dev"
    status, output, error = cli(
        "score", f"--metric={metric}", f"--gold={gold}", f"--predictions={tmp_path}/answers"
    )
    assert (status, output) == (2, "")
    assert message in error


def test_unanswerable_questions_are_scored_by_squad_2s_rule(cli, write_squad, tmp_path):
    answers = {"a": [("Ann", 0)], "b": [("Ann", 0), (".", 7)], "c": [], "d": [], "e": []}
    gold = write_squad([(key, "Who?", "Ann ran.", found) for key, found in answers.items()])
    (tmp_path / "answers").write_text('{"a": "Ann", "b": "", "c": "", "d": "Ann"}')
    flags = "--metric=squad", f"--gold={gold}", f"--predictions={tmp_path}/answers"
    scores = json.loads(cli("score", *flags)[1])
    parts = {"": 40, "answerable_": 50, "unanswerable_": 100 / 3}
    expected = {part + name: parts[part] for part in parts for name in ("exact_match", "f1")}
    assert scores == pytest.approx(expected)


@pytest.mark.data
def test_squad_2s_figures_are_reproduced(cli, data_dir):
    gold = f"--gold={data_dir}/squad/dev-v2.0.json.gz"
    predictions = f"--predictions={data_dir}/predictions/squad-dev-v2.0-bert.json.gz"
    scores = json.loads(cli("score", "--metric=squad", gold, predictions)[1])
    assert (round(scores["exact_match"], 6), round(scores["f1"], 6)) == (78.741683, 81.775281)


def test_scoring_starts_without_jax(write_squad, tmp_path):
    gold = write_squad([(key, "Who?", "Ann", [("Ann", 0)]) for key in "ab"])
    (tmp_path / "answers.json").write_text('{"a": "ann"}')
    command = [sys.executable, "-X", "importtime", Path(__file__).parents[2] / "launch/main.py"]
    command += [
        "score",
        "--metric=squad",
        f"--gold={gold}",
        f"--predictions={tmp_path}/answers.json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {"exact_match": 50, "f1": 50}
    assert "1 missing, scored as wrong (b)" in done.stderr
    assert "jax" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("odd_ones", [0, 31])
def test_a_constant_answer_draws_a_warning_on_hans(cli, tmp_path, odd_ones):
    """Neutral and contradiction are one answer there."""
    answers = ["entailment"] * odd_ones + ["neutral", "contradiction"] * 300
    lines = [f"ex{n},{answer}" for n, answer in enumerate(answers[:600])]
    (tmp_path / "answers").write_text("\n".join(["pairID,gold_label", *lines]))
    flags = "--gold=generated:entailment:hans", f"--predictions={tmp_path}/answers"
    status, _, error = cli("score", "--metric=hans", *flags)
    assert (status, "answers non-entailment for" in error) == (0, not odd_ones)


@pytest.mark.parametrize(
    ("gold", "answers", "warning"),
    [
        (["Ann", "Bo"], ["", ""], "answers nothing for 100.0%"),
        (["Ann", "Bo"], ["Bo", "Ann"], None),
        (["Ann", "Ann"], ["Ann", "Ann"], None),
    ],
)
def test_a_constant_answer_draws_a_warning_on_questions(cli, write_squad, gold, answers, warning):
    path = write_squad([(name + str(n), "Who?", name, [(name, 0)]) for n, name in enumerate(gold)])
    by_id = {gold[n] + str(n): answer for n, answer in enumerate(answers)}
    (file := path.with_name("answers.json")).write_text(json.dumps(by_id))
    error = cli("score", "--metric=squad", f"--gold={path}", f"--predictions={file}")[2]
    assert warning in error if warning else not error
