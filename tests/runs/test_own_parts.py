"""A user's parts, from `examples/own_parts.py` and from files with a fault each."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import debias_jax
from debias_jax.addresses import import_object
from debias_jax.cli.main import main
from debias_jax.config import load_settings
from debias_jax.runs.biases import predict_biases
from debias_jax.runs.resolve import resolve
from debias_jax.runs.splits import read_corpus
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.tasks.multi_label import MultiLabelTask
from debias_jax.tasks.spans import SpanTask
from debias_jax.tasks.vqa import VQATask

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/own_parts.py"
TEXTS = ["0 About the boat: the size is superb.", "2 About the clock: the size is awful."]


def load(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    shutil.copy(EXAMPLE, folder)
    flags = f"--config={folder}/own_parts.py", "--config.runtime.checkpoint_every=500"
    assert main([*flags, f"--workdir={folder}/run"]) == 0
    return folder / "run"


def test_the_example_beats_its_baseline_on_the_shifted_set(run):
    own, plain = (load(f / "metrics.json")["ood"]["accuracy"] for f in (run, run / "baseline"))
    assert own > plain + 10


def test_a_resumed_run_has_the_methods_state_and_the_models_statistics(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "metrics.json").unlink()
    shutil.rmtree(copy / "checkpoints/752")
    _, _, error = cli(f"--config={run.parent}/own_parts.py", f"--workdir={copy}")
    assert "Resuming after step 500" in error
    assert load(copy / "curves.json") == load(run / "curves.json")
    assert load(copy / "metrics.json") == load(run / "metrics.json")


@pytest.mark.slow
def test_it_resumes_after_a_kill_from_any_folder(tmp_path):
    command = [sys.executable, ROOT / "launch/main.py", f"--config={EXAMPLE}", "--workdir=run"]
    command += ["--config.with_baseline=False", "--config.train.epochs=12"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "run/checkpoints/1000").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Resuming after step" in again.stderr
    assert dict(load(tmp_path / "run/curves.json")["train/strength"])[1050] > 0.99


def test_a_run_and_its_export_run_their_own_copy_of_the_code(cli, run, tmp_path):
    expected = debias_jax.load(run, trust_code=True).probabilities(TEXTS)
    assert cli("export", f"--workdir={run}", f"--output={tmp_path}", "--trust_code")[0] == 0
    assert str(run.parent) not in (tmp_path / "debias_jax.json").read_text()
    code = run.parent / "own_parts.py"
    code.write_text("raise RuntimeError")
    try:
        for folder in (run, tmp_path):
            assert debias_jax.load(folder, trust_code=True).probabilities(TEXTS) == expected
    finally:
        shutil.copy(EXAMPLE, code)


def test_a_run_does_not_go_on_with_other_code(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "metrics.json").unlink()
    (tmp_path / "own_parts.py").write_text(EXAMPLE.read_text() + "# Edited.\n")
    status, _, error = cli(f"--config={tmp_path}/own_parts.py", f"--workdir={copy}")
    assert (status, "own_parts.py has changed since" in error) == (2, True)


def test_every_built_in_address_names_something():
    for task in (ClassificationTask, MultiLabelTask, SpanTask, VQATask):
        for parts in (task.models, task.biases, task.methods, task.shortcuts, task.variants):
            assert all(map(callable, map(import_object, parts.values())))


def test_a_subclass_of_a_task_is_kept_under_a_transformer_and_is_given_its_settings(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from debias_jax import parts\n"
        "from debias_jax.tasks.spans import SpanTask\n"
        "class Shouting(SpanTask):\n"
        "    def score(self, examples, predictions): return {'loudness': 11}\n"
        "def task(settings: parts.Settings): return Shouting(metric=settings.metric)\n"
    )
    keys = {"task": f"{tmp_path}/mine.py:task", "metric": "mlqa"}
    task = resolve(load_settings("robust_qa:demo", keys)).task
    assert (task.score([], {}), task.metric) == ({"loudness": 11}, "mlqa")


@pytest.mark.parametrize("command", ["eval", "analyze", "export --output=model"])
def test_a_stored_folder_imports_nothing_unasked(cli, run, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trap.py").write_text("open('imported', 'w')")
    record = load(shutil.copytree(run, tmp_path / "run") / "run.json")
    record["config"]["model"] = f"{tmp_path}/trap.py:Model"
    Path("run/run.json").write_text(json.dumps(record))
    status, _, error = cli(*command.split(), "--workdir=run")
    assert (status, "add --trust_code" in error) == (2, True)
    with pytest.raises(debias_jax.UserError, match="trust_code=True"):
        debias_jax.load("run")
    assert not Path("imported").exists()


FAULTY = """
import flax.linen as nn, numpy as np
from debias_jax import parts

class Wide(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        return nn.Dense(7)(1.0 * inputs.ids[:, :1])

class Unfinished(parts.Architecture): ...

number = 3
def mean_loss(logits, targets): return targets.cross_entropy(logits).mean()
def growing():
    return parts.Method.of(lambda l, t: t.cross_entropy(l), update=lambda state, means: means)
def train_only(corpus): return {"train": np.zeros((len(corpus.train), 3))}
def too_few(corpus): return {name: np.zeros((5, 3)) for name in corpus.splits}
def probabilities(corpus):
    return {name: np.full((len(s.examples), 3), 1 / 3) for name, s in corpus.splits.items()}
"""


@pytest.mark.parametrize(
    ("key", "name", "message"),
    [
        ("model", "Wide", "Expected logits of shape [1, 3]"),
        ("model", "Unfinished", "Expected: load_featurizer, module, new_featurizer"),
        ("model", "number", "Expected the class of a Flax module"),
        ("model", "wide", "Did you mean Wide?"),
        ("method", "mean_loss", "Expected one value for each row"),
        ("method", "growing", "Expected those that its init gave"),
        ("method", "number", "Expected a function(logits, targets)"),
        ("bias", "train_only", "Expected a dict with the keys train, dev, ood"),
        ("bias", "too_few", "Expected 12,000 rows of log-probabilities"),
        ("bias", "probabilities", "Expected log-probabilities"),
    ],
)
def test_a_faulty_part_is_told_what_was_expected(cli, tmp_path, key, name, message):
    (tmp_path / "faulty.py").write_text(FAULTY)
    flags = [f"--config.{key}={tmp_path}/faulty.py:{name}", f"--config.options.{key}=None"]
    flags += ["--config.with_baseline=False", f"--workdir={tmp_path}/run"]
    status, _, error = cli(f"--config={EXAMPLE}", *flags)
    assert status == 2
    assert message in error
    assert not (tmp_path / "run/run.json").exists()  # Or the mended config would be refused.


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.options.method.rat=1", "unexpected keyword argument 'rat'"),
        ("--config.options.model=None", "missing a required argument: 'width'"),
        ("--config.method=no.such.module:loss", "There is no module no.such.module"),
        ("--config.method=nowhere.py:loss", "no such file of code"),
    ],
)
def test_a_wrong_address_or_option_is_named(cli, tmp_path, flag, message):
    status, _, error = cli(f"--config={EXAMPLE}", flag, f"--workdir={tmp_path}")
    assert status == 2
    assert message in error


COUNTING = """
import numpy as np

class Bias:
    def cache_key(self, corpus):
        return []

    def fit_predict(self, corpus):
        print("fitted")
        return {name: np.zeros((len(s.examples), 3)) - 1 for name, s in corpus.splits.items()}
"""


def test_cached_predictions_do_not_survive_a_change_to_the_code(capsys, tmp_path):
    def is_fitted(code):
        (tmp_path / "bias.py").write_text(code)
        settings = load_settings("quickstart", {"bias": f"{tmp_path}/bias.py:Bias"})
        components = resolve(settings)
        corpus = read_corpus(settings, components, None)
        predict_biases(components.with_labels(corpus.labels, 1), corpus)
        return "fitted" in capsys.readouterr().out

    changed = COUNTING.replace("- 1", "- 2")
    assert list(map(is_fitted, [COUNTING, COUNTING, changed])) == [True, False, True]
