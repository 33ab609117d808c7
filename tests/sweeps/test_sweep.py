"""Sweeps: a new one on generated visual questions, and those that format 2 stored."""

import csv
import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

from debias_jax.cli.main import main
from debias_jax.config import load_settings
from debias_jax.errors import UserError
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder
from debias_jax.sweeps import sweep as sweeps
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.sweeps.plan import Plan
from debias_jax.training.checkpoints import Checkpoints

SWEEP = ["sweep", "--config=vqa_cp:demo", "--methods=none,learned_mixin", "--seeds=2"]
STORED = Path(__file__).parents[1] / "stored/format_2_project.tar.xz"


def unpack_project(folder, monkeypatch):
    """Makes the stored project the working directory, and returns its sweep's command."""
    shutil.unpack_archive(STORED, folder)
    monkeypatch.chdir(folder)
    return json.loads(Path("expected.json").read_text())["commands"]["sweep"]


@pytest.fixture
def stored_command(tmp_path, monkeypatch):
    return unpack_project(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The stored sweep of two methods, after it was given a second seed, on which one failed."""
    folder = tmp_path_factory.mktemp("project")
    train = sweeps.train

    def train_or_fail(settings, *arguments):
        if (settings.method, settings.seed) == ("bias_product", 1):
            raise MemoryError
        return train(settings, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        command = unpack_project(folder, patch)
        before = contents("sweep/none/seed-0")
        patch.setattr(sweeps, "train", train_or_fail)
        assert main([*command, "--seeds=2"]) == 1
        assert before.items() <= contents("sweep/none/seed-0").items()
    return folder / "sweep"


def accuracy(folder, run):
    return json.loads((folder / run / "metrics.json").read_text())["ood"]["accuracy"]


@pytest.mark.slow
def test_the_table_has_means_spreads_and_paired_changes(sweep):
    rows = csv.DictReader((sweep / "results.csv").read_text().splitlines())
    plain, product = (row for row in rows if row["split"] == "ood")
    scores = [accuracy(sweep, f"none/seed-{seed}") for seed in (0, 1)]
    assert float(plain["mean"]) == pytest.approx(statistics.mean(scores))
    assert float(plain["standard_deviation"]) == pytest.approx(statistics.stdev(scores))
    assert (product["seeds"], product["standard_deviation"]) == ("1", "")
    change = accuracy(sweep, "bias_product/seed-0") - scores[0]
    assert float(product["change_low"]) <= change <= float(product["change_high"])
    assert float(product["change"]) == pytest.approx(change)

    lines = (sweep / "results.md").read_text().splitlines()
    assert [line for line in lines if "bias_product" in line and "±" in line] == []
    assert r"bias\_product" in (sweep / "results.tex").read_text()
    assert "MemoryError" in (sweep / "report.html").read_text()
    assert len([*sweep.glob("*/seed-*/report.html")]) == 3


@pytest.mark.slow
def test_a_failed_job_is_recorded_and_tried_again(cli, sweep, monkeypatch):
    record = json.loads((sweep / "sweep.json").read_text())
    assert record["finished"] == {"none": [0, 1], "bias_product": [0]}
    assert record["failed"] == {"bias_product/seed-1": "MemoryError"}
    command = json.loads((sweep.parent / "expected.json").read_text())["commands"]["sweep"]
    started = []
    monkeypatch.chdir(sweep.parent)
    monkeypatch.setattr(sweeps, "train", lambda _, path, __: started.append(path))
    assert cli(*command, "--seeds=2", "--shard=3/4")[0] == 0
    assert started == [Path("sweep/bias_product/seed-1")]


def with_flags(command, *flags):
    names = {flag.partition("=")[0] for flag in flags}
    return [*(flag for flag in command if flag.partition("=")[0] not in names), *flags]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("methods", ["none,reweight", "reweight"])
@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config.train.learning_rate=0.5", "train.learning_rate"),
        ("--config.data.train=generated:reviews:train[:4%]", "data.train"),
        ("--config=hans_coattention:demo", "another config"),
    ],
)
def test_a_sweep_of_something_else_is_refused_and_the_table_kept(
    cli, stored_command, methods, flag, cause
):
    Path("sweep/results.csv").write_text("the table")
    before = contents("sweep")
    status, _, error = cli(*with_flags(stored_command, flag, f"--methods={methods}"))
    assert (status, cause in error) == (2, True), error
    assert contents("sweep") == before


def stored_candidates(keys):
    """The config of the sweep that `fit --tune` stored."""
    return RunFolder(Path("tuned/candidates/none/seed-0")).settings().with_keys(keys)


@pytest.fixture
def moved_candidates(stored_command):
    """That sweep's folder, with its records pointing at this copy of the training file."""
    for path in Path("tuned/candidates").glob("*/seed-0/run.json"):
        record = json.loads(path.read_text())
        record["config"]["data"]["train"] = "train.csv"
        path.write_text(json.dumps(record))
    return Path("tuned/candidates")


def test_a_new_method_is_not_swept_on_a_file_that_has_changed(moved_candidates):
    rows = Path("train.csv").read_text().splitlines()
    Path("train.csv").write_text("\n".join(rows[:-1]))
    before = contents(moved_candidates)
    with pytest.raises(UserError, match=r"train\.csv has changed"):
        sweeps.sweep(stored_candidates, Plan(["jtt"]), moved_candidates, Preparer())
    assert contents(moved_candidates) == before


@pytest.mark.parametrize(
    ("methods", "max_drop", "is_kept"),
    [
        (["none", "reweight"], None, True),
        (["none", "reweight"], 100, False),
        (["none"], None, False),
    ],
    ids=["the same", "another limit", "other candidates"],
)
def test_a_stored_choice_stands_for_the_same_candidates_and_limit(
    moved_candidates, monkeypatch, methods, max_drop, is_kept
):
    record = {"finished": {"none": [0], "reweight": [0]}, "chosen": "reweight", "max_drop": None}
    (moved_candidates / "sweep.json").write_text(json.dumps({"format_version": 2} | record))
    monkeypatch.setattr(sweeps, "train", lambda *_: None)
    monkeypatch.setattr(sweeps.choose, "choose", lambda candidates, _: candidates[0])
    plan = Plan(methods, tune=True, max_drop=max_drop)
    done = sweeps.sweep(stored_candidates, plan, moved_candidates, Preparer())
    assert done.chosen.name == ("reweight" if is_kept else "none")


def test_shards_divide_the_runs_and_write_no_table(cli, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(sweeps, "train", lambda _, path, __: started.append(path))
    runs = "none/seed-0", "learned_mixin/seed-0", "none/seed-1", "learned_mixin/seed-1"
    for shard, expected in {
        "0/3": runs[::3],
        "1/3": runs[1:2],
        "2/3": runs[2:3],
        "4/5": (),
    }.items():
        started.clear()
        assert cli(*SWEEP, f"--workdir={tmp_path}", f"--shard={shard}")[0] == 0
        assert started == [tmp_path / run for run in expected]
    assert not (tmp_path / "sweep.json").exists()


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--shard=2/2"], "from 0 to N - 1"),
        (
            ["--jobs=2", "--coordinator=127.0.0.1:1", "--hosts=2", "--host_index=0"],
            "its own --shard",
        ),
    ],
)
def test_a_wrong_division_is_refused(cli, tmp_path, flags, remedy):
    status, _, error = cli(*SWEEP, f"--workdir={tmp_path}", *flags)
    assert (status, remedy in error) == (2, True)


@pytest.mark.slow
def test_a_vqa_sweep_learns_its_smoothing_and_shows_the_blind_baselines(cli, tmp_path):
    flags = "--methods=learned_mixin", "--config.seed=1", "--config.runtime.max_shapes=1"
    assert cli("sweep", "--config=vqa_cp:demo", *flags, f"--workdir={tmp_path}")[0] == 0
    rows = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    settings = [row["setting"] for row in rows if row["split"] == "ood"]
    assert settings == ["learned_mixin", "training prior", "inverted prior"]
    assert (tmp_path / "results.md").read_text().count("inverted prior") >= 2

    run = tmp_path / "learned_mixin/seed-1"
    with Checkpoints(run / "checkpoints", read_only=True) as checkpoints:
        assert abs(checkpoints.params()["smoothing"]["bias"] + 1) > 0.05
    first = json.loads((run / "predictions/ood.json").read_text())[0]
    assert {key: type(value) for key, value in first.items()} == {"question_id": int, "answer": str}
    figures = json.loads((run / "diagnostics.json").read_text())
    assert figures["ood"]["inverted_prior_accuracy"] > figures["ood"]["prior_accuracy"] + 30
    assert figures["dev"]["ensemble_score"] > figures["dev"]["prior_accuracy"]
    assert -1 < figures["dev"]["gate_spearman"] < 1
    assert figures["dev"]["ensemble_score"] > 80


def test_a_setting_is_compared_with_the_one_that_differs_in_one_thing():
    seed_groups = [
        SeedGroup(f"{v}/{m}", load_settings("robust_qa", {"variant": v, "method": m}), {})
        for v in ("baseline", "moe_base")
        for m in ("none", "reweight")
    ]
    assert [seed_group.reference(seed_groups) for seed_group in seed_groups] == [
        None,
        seed_groups[0],
        seed_groups[0],
        seed_groups[2],
    ]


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
        "train.batch_size": 4,
        "runtime.eval_batch_size": 4,
        "runtime.max_shapes": 1,
        "words.vectors": "generated:vectors:300",
    }
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert cli("--config=vqa_cp", *flags, f"--workdir={tmp_path}/run")[0] == 0
    assert load_settings("vqa_cp").vqa.width == 1024
    assert np.isfinite(json.loads((tmp_path / "run/curves.json").read_text())["train/loss"]).all()


@pytest.mark.slow
def test_each_variant_shows_its_own_cells(cli, tmp_path):
    flags = "--variants=excluder,dependent", "--methods=bias_product", "--config.train.steps=2"
    flags += "--config.model=transformer", "--config.runtime.max_shapes=1"
    flags += "--config.train.max_examples=64", "--config.data.dev=generated:entailment:dev[:20%]"
    status, _, error = cli("sweep", "--config=mnli_synthetic:demo", *flags, f"--workdir={tmp_path}")
    assert status == 0, error
    page = (tmp_path / "report.html").read_text()
    assert all(f"each group, on dev, {name}" in page for name in ("excluder", "dependent"))
