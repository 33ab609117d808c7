"""`fit` on several labels, from a data frame."""

import json
import random

import pytest

import debias_jax
from debias_jax.runs.run_folder import RunFolder

pytestmark = pytest.mark.slow

KEYS = {"transformer.encoder": "generated:encoder", "train.learning_rate": 2e-3}
KEYS |= {"train.epochs": 4, "runtime.max_shapes": 1}
LABELS = ["rude", "spam"]
HINTS = ["rude", "rude", "rude", "spam"]
WORDS = {"rude": ("thanks", "fool"), "spam": ("hello", "offer")}


def posts(seed, count, agreement):
    """Three words hint at `rude`, and one at `spam`. A post's forum goes with `rude`."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        flags = {"rude": draw.random() < 0.5, "spam": draw.random() < 0.4}
        forum = ("calm", "wild")[flags["rude"] == (draw.random() < agreement)]
        words = [WORDS[label][flags[label] == (draw.random() < 0.85)] for label in HINTS]
        text = " ".join([forum, *words, *(f"w{draw.randrange(50)}" for _ in range(3))])
        rows.append({"text": text, "forum": forum} | {k: int(v) for k, v in flags.items()})
    return rows


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    first = tmp_path_factory.mktemp("labels") / "first"
    data = {"train": posts(0, 2_500, 0.85), "test": posts(1, 1_000, 0.5)}
    debias_jax.fit(
        **data, text="text", label=LABELS, shortcuts="column:forum", workdir=first, config=KEYS
    )
    return RunFolder(first.rename(first.with_name("moved")))


def test_each_label_has_its_own_bias_and_threshold(run):
    debiased, plain = run.metrics()["test"], run.baseline.metrics()["test"]
    assert debiased["auc/rude"] > max(plain["auc/rude"], 94)
    assert min(debiased["auc/spam"], run.linear.metrics()["test"]["auc/spam"]) > 80
    assert len(set(json.loads(run.decision.read_text())["offsets"])) == 2


def test_a_moved_run_of_a_data_frame_is_scored_again(cli, run):
    scores = json.loads(cli("eval", f"--workdir={run.path}")[1])
    assert scores["test"] == pytest.approx(run.metrics()["test"], abs=0.01)


@pytest.mark.torch
def test_a_pipeline_reads_the_export_with_the_same_answers(run, tmp_path):
    from transformers import pipeline

    model, texts = debias_jax.load(run.path), [row["text"] for row in posts(2, 20, 0.5)]
    model.export(tmp_path, force=True)
    theirs = pipeline("text-classification", tmp_path, top_k=None)(texts)
    for ours, answer, records in zip(
        model.probabilities(texts), model.predict(texts), theirs, strict=True
    ):
        scores = {record["label"]: record["score"] for record in records}
        assert ours == pytest.approx(scores, abs=1e-4)
        assert answer == [label for label in LABELS if scores[label] >= 0.5]
