import argparse
import gzip
import importlib
import os
import pkgutil
import random
import sys
from pathlib import Path

import numpy as np
import pytest

import benchmarks
from benchmarks import robustness
from benchmarks.jobs import catalogue, inputs, process, run, stages, tables
from benchmarks.steps.ours import useful_flops
from benchmarks.steps.workloads import WORKLOADS
from debias_jax.fitting import defaults
from debias_jax.tables.writing import write_records

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="The benchmark reads /proc.")


@pytest.mark.torch
def test_every_benchmark_still_imports_and_says_what_it_does():
    modules = pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")
    assert all(importlib.import_module(module.name).__doc__ for module in modules)


@pytest.mark.parametrize(
    ("stack", "stage"),
    [
        ("debias_jax/data/loading.py | <frozen importlib._bootstrap>", "imports"),
        ("debias_jax/runs/train.py | debias_jax/storage/tables.py", "reading"),
        ("debias_jax/training/loop.py | site/flax/linen/module.py", "tracing"),
        ("debias_jax/training/inference.py | jax/_src/compiler.py", "compiling"),
        ("debias_jax/training/compiling.py | lib/concurrent/x.py | lib/threading.py", "compiling"),
        ("debias_jax/training/loop.py | debias_jax/training/compiling.py", "steps"),
        ("debias_jax/training/batching.py | lib/threading.py", "steps"),
        ("debias_jax/training/inference.py | debias_jax/training/devices.py", "scoring"),
        ("debias_jax/training/loop.py | debias_jax/training/checkpoints.py", "saving"),
        ("debias_jax/auditing/reliance.py | debias_jax/training/inference.py", "report"),
        ("debias_jax/sweeps/workers.py | lib/multiprocessing/connection.py", "workers"),
        ("", "other"),
    ],
)
def test_a_stack_is_classified_by_its_files(stack, stage):
    assert stages.classify(reversed(stack.split(" | "))) == stage


def test_the_mean_of_the_workers_stands_for_the_wait(tmp_path):
    (tmp_path / "main-1").write_text("imports 1\nworkers 5\nworkers 3\n")
    (tmp_path / "worker-2").write_text("imports 2\nsteps 6\n")
    (tmp_path / "worker-3").write_text("imports 2\nsteps 4\n")
    found = stages.read(tmp_path, seconds=10)
    spent = {stage: seconds for stage, seconds in found.items() if seconds}
    assert spent == {"imports": 3, "steps": 5, "other": 1, "exit": 1}


@on_linux
def test_peak_memory_adds_up_a_tree_of_processes():
    program = (
        "import os, time; child = os.fork(); held = b'x' * 2**27; time.sleep(2); "
        "child and os.wait()"
    )
    done = process.run([sys.executable, "-c", program], os.environ)
    assert 0.25 < done.peak_memory_gb < 0.35


@on_linux
def test_only_a_warm_run_finds_a_cache(tmp_path, monkeypatch):
    seen = []

    def pretend(command, environment):
        assert "JAX_COMPILATION_CACHE_DIR" not in environment
        seen.append(Path(environment["DEBIAS_CACHE_DIR"]).exists())
        (tmp_path / "cache").mkdir(exist_ok=True)
        return process.Finished(1, 1, 1, "")

    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "elsewhere")
    monkeypatch.setattr(process, "run", pretend)
    job = catalogue.Job(1, "MiniLM", 1, lambda out: [], lambda out: [], lambda out: {})
    run.measure(job, ["warm", "cold"], 2, tmp_path)
    assert seen == [False, True, False, True]


@on_linux
def test_each_repeat_gives_both_sides_the_same_new_seed(tmp_path, monkeypatch):
    def pretend(command, environment):
        seed = int(command[-1].rpartition("seed=")[2])
        seeds.append(seed)
        return process.Finished(1, 1, 1, f'{{"f1": {seed**2}}}')

    seeds = []
    monkeypatch.setattr(process, "run", pretend)
    job = catalogue.Job(1, "", 1, lambda out: [], lambda out: [], lambda out: {"f1": 7}, True)
    sides = run.measure(job, ["cold", "peer"], 3, tmp_path)
    assert seeds == [0, 0, 1, 1, 2, 2]
    assert tables.scores({"squad": {"sides": sides}}).rows == [["squad", "f1", "1.7", "7.0", ""]]


def measured(rows=100, machine="a", **seconds):
    common = {"peak_memory_gb": 1, "scores": {"f1": 50}}
    sides = {side: [common | {"seconds": value}] for side, value in seconds.items()}
    return {"rows": rows, "model": "MiniLM", "gflop": 1000, "machine": machine, "sides": sides}


def test_a_rerun_of_one_side_keeps_the_others_from_the_same_machine():
    earlier = {"squad": measured(cold=9, peer=5), "sweep": measured(peer=1)}
    merged = run.merge(earlier, "squad", measured(cold=4))
    assert merged == earlier | {"squad": measured(cold=4, peer=5)}
    elsewhere = measured(machine="b", cold=4)
    assert run.merge(earlier, "squad", elsewhere)["squad"] == elsewhere


def test_a_speedup_is_the_peers_time_over_ours_and_their_mean_is_geometric():
    results = {name: measured(cold=10, peer=10) for name in catalogue.TRAINING_JOBS}
    results["sweep"] = measured(cold=10, peer=640)
    *_, sweep, mean = tables.times(results).rows
    assert sweep == ["sweep", "100", "640.0", "10.0", "", "64.00", ""]
    assert (mean[0], mean[5]) == ("Geometric mean, training jobs", "2.00")


def test_the_librarys_share_is_what_the_peer_would_save_at_xlas_rate():
    rates = {"jax": {"MiniLM": 200}, "torch": {"MiniLM": 100}}
    table = tables.library_share({"squad": measured(cold=20, peer=40)}, rates)
    assert table.rows == [["squad", "20.0", "5.0", "25%", "1.75"]]


def test_growth_compares_a_side_with_itself_at_fewer_rows():
    scales = {"10": {"squad": measured(1000, cold=70)}, "1": {"squad": measured(cold=10, peer=3)}}
    assert tables.growth(scales).rows == [["squad", "cold", "1,000", "10.0", "7.0", "1.0"]]


def test_repeated_rows_differ_so_that_no_cache_serves_them():
    rows = inputs.take([{"text": "a"}, {"text": "b"}], 5)
    assert [row["text"] for row in rows] == ["a", "b", "a 1", "b 1", "a 2"]


def test_a_classifiers_last_layer_counts_at_one_token():
    params = {"model": {f"layer_{n}": {"kernel": np.ones((2, 5))} for n in range(2)}}
    lengths = np.array([[7], [3]])
    assert useful_flops(WORKLOADS["distilbert_mnli"], params, lengths) == 6 * 10 * (10 + 2)
    assert useful_flops(WORKLOADS["distilbert_squad"], params, lengths) == 6 * 10 * (10 + 10)


def test_the_mean_over_sets_is_taken_seed_by_seed():
    def seeds(*values):
        names = "worst_group_accuracy", "mean_group_accuracy", "recall/a", "accuracy"
        return {"none": [{"test": dict.fromkeys(names, value)} for value in values]}

    text = robustness.tables({"davidson": seeds(60, 64), "hatexplain": seeds(74, 70)})
    assert "| none | 62.0 ± 2.8 | 72.0 ± 2.8 | 67.0 |" in text


@pytest.mark.slow
def test_robustness_scores_ours_beside_the_linear_models_and_resumes(tmp_path, monkeypatch):
    draw = random.Random(0)
    for name in ("train", "dev", "test"):
        cells = [(draw.choice("xy"), draw.choice(["good", "bad"])) for _ in range(100)]
        rows = [{"text": f"{y} w{draw.random()}", "group": g, "label": y} for g, y in cells]
        write_records(tmp_path / f"{name}.csv", rows)
        place = tmp_path / f"natural/davidson/{name}.csv.gz"
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(gzip.compress((tmp_path / f"{name}.csv").read_bytes()))
    tiny = {"transformer.encoder": "generated:encoder", "train.steps": 2}
    monkeypatch.setattr(defaults, "_choose", lambda *_: tiny)
    flags = argparse.Namespace(workdir=tmp_path / "runs", data_dir=tmp_path, develop=False)
    flags.methods = ["bias_product"]
    scores = dict(robustness.measure("davidson", 0, flags))
    assert scores["linear, cell-balanced"]["test"]["worst_group_accuracy"] == 100
    assert {"none", "bias_product"} < scores.keys()
    monkeypatch.delattr(robustness, "fit")
    assert dict(robustness.measure("davidson", 0, flags)) == scores
