"""Sweeps, on the generated visual questions."""

import csv
import json
import statistics

import numpy as np
import pytest

from debias_jax.cli.main import main
from debias_jax.config import load_settings
from debias_jax.runs.experiment import Experiment
from debias_jax.sweeps import sweep as sweeps
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.training.checkpoints import Checkpoints

SWEEP = ["sweep", "--config=vqa_cp:demo", "--methods=none,learned_mixin", "--seeds=2"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """One of its four runs failed."""
    folder, run = tmp_path_factory.mktemp("sweep"), Experiment.run

    def run_or_fail(experiment, **flags):
        if (experiment.settings.method, experiment.settings.seed) == ("learned_mixin", 0):
            raise MemoryError
        run(experiment, **flags)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Experiment, "run", run_or_fail)
        assert main([*SWEEP, f"--workdir={folder}"]) == 1
    return folder


def accuracy(folder, run):
    return json.loads((folder / run / "metrics.json").read_text())["ood"]["accuracy"]


@pytest.mark.slow
def test_the_table_has_means_spreads_and_paired_changes(sweep):
    rows = csv.DictReader((sweep / "results.csv").read_text().splitlines())
    plain, mixin, *blind = (row for row in rows if row["split"] == "ood")
    assert [row["setting"] for row in blind] == ["training prior", "inverted prior"]
    scores = [accuracy(sweep, f"none/seed-{seed}") for seed in (0, 1)]
    assert float(plain["mean"]) == pytest.approx(statistics.mean(scores))
    assert float(plain["standard_deviation"]) == pytest.approx(statistics.stdev(scores))
    assert (mixin["seeds"], mixin["standard_deviation"]) == ("1", "")
    change = accuracy(sweep, "learned_mixin/seed-1") - scores[1]
    assert float(mixin["change_low"]) <= change <= float(mixin["change_high"])
    assert float(mixin["change"]) == pytest.approx(change)

    lines = (sweep / "results.md").read_text().splitlines()
    assert [line for line in lines if "learned_mixin" in line and "±" in line] == []
    assert sum("inverted prior" in line for line in lines) == 2
    assert r"learned\_mixin" in (sweep / "results.tex").read_text()
    assert "MemoryError" in (sweep / "report.html").read_text()


@pytest.mark.slow
def test_finished_runs_are_skipped_and_a_failed_one_is_tried_again(cli, sweep, monkeypatch):
    started = []
    monkeypatch.setattr(
        Experiment, "run", lambda experiment, **_: started.append(experiment.folder.path) or 1 / 0
    )
    cli(*SWEEP, f"--workdir={sweep}")
    assert started == [sweep / "learned_mixin/seed-0"]


def test_shards_divide_the_runs_and_write_no_table(cli, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(sweeps, "train", lambda _, path, __: started.append(path))
    runs = "none/seed-0", "learned_mixin/seed-0", "none/seed-1", "learned_mixin/seed-1"
    for shard, own in {"0/3": runs[::3], "1/3": runs[1:2], "2/3": runs[2:3], "4/5": ()}.items():
        started.clear()
        assert cli(*SWEEP, f"--workdir={tmp_path}", f"--shard={shard}")[0] == 0
        assert started == [tmp_path / run for run in own]
    assert not (tmp_path / "sweep.json").exists()


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--shard=2/2"], "from 0 to N - 1"),
        (["--jobs=2", "--coordinator=127.0.0.1:1"], "its own --shard"),
    ],
)
def test_a_wrong_division_is_refused(cli, tmp_path, flags, remedy):
    status, _, error = cli(*SWEEP, f"--workdir={tmp_path}", *flags)
    assert (status, remedy in error) == (2, True)


@pytest.mark.slow
def test_vqa_learns_its_smoothing_and_writes_the_official_results(sweep):
    run = sweep / "learned_mixin/seed-1"
    with Checkpoints(run / "checkpoints", read_only=True) as checkpoints:
        assert abs(checkpoints.params()["smoothing"]["bias"] + 1) > 0.05
    first = json.loads((run / "predictions/ood.json").read_text())[0]
    assert {key: type(value) for key, value in first.items()} == {"question_id": int, "answer": str}
    figures = json.loads((run / "diagnostics.json").read_text())
    assert figures["ood"]["inverted_prior_accuracy"] > figures["ood"]["prior_accuracy"] + 30
    assert figures["dev"]["ensemble_score"] > figures["dev"]["prior_accuracy"]
    assert -1 < figures["dev"]["gate_spearman"] < 1
    assert json.loads((sweep / "none/seed-0/metrics.json").read_text())["dev"]["accuracy"] > 80


def test_an_arm_is_compared_with_the_one_that_differs_in_one_thing():
    arms = [
        SeedGroup(f"{v}/{m}", load_settings("robust_qa", {"variant": v, "method": m}), {})
        for v in ("baseline", "moe_base")
        for m in ("none", "reweight")
    ]
    assert [arm.reference(arms) for arm in arms] == [None, arms[0], arms[0], arms[2]]


@pytest.mark.data
def test_the_real_feature_rows_go_through_a_step_at_the_papers_width(cli, data_dir, tmp_path):
    from debias_jax.data import region_store
    from debias_jax.data.formats import vqa
    from debias_jax.data.loading import read_split, read_visual_questions

    features = next((data_dir / "vqa").glob("*.tsv.gz"))
    store = region_store.load(str(features), None)
    assert store.features.shape == (10, 36, 2048)
    questions = read_split(
        read_visual_questions, f"{data_dir}/vqa/valid_questions.json.gz", None
    ).examples[:20]
    paired = [
        e._replace(image=image) for e, image in zip(questions, [*store.rows] * 2, strict=True)
    ]
    vqa.write(tmp_path, "ten", paired)
    keys = {"data.train": f"{tmp_path}/ten_questions.json", "data.ood": None, "train.steps": 2}
    keys |= {
        "vqa.features": features,
        "vqa.min_answer_count": 1,
        "words.vectors": "generated:vectors:300",
    }
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert cli("--config=vqa_cp", *flags, f"--workdir={tmp_path}/run")[0] == 0
    assert load_settings("vqa_cp").vqa.width == 1024
    assert np.isfinite(json.loads((tmp_path / "run/curves.json").read_text())["train/loss"]).all()


@pytest.mark.slow
def test_each_variant_shows_its_own_cells(cli, tmp_path):
    flags = "--variants=excluder,dependent", "--methods=bias_product", "--config.train.steps=2"
    flags += ("--config.model=transformer",)
    status, _, error = cli("sweep", "--config=mnli_synthetic:demo", *flags, f"--workdir={tmp_path}")
    assert status == 0, error
    page = (tmp_path / "report.html").read_text()
    assert all(f"Accuracy in each cell, {name}" in page for name in ("excluder", "dependent"))
