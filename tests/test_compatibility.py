"""What a release promises: its names, flags and keys keep working, and its folders keep opening.

`stored/` holds what releases wrote. Add to it, and never change what is there.
"""

import inspect
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import debias_jax
from debias_jax import config, losses, parts, presets
from debias_jax.cli.main import program
from debias_jax.config import load_settings
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.resolve import resolve
from debias_jax.runs.resume import locate
from debias_jax.runs.run import Run
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.train import train
from debias_jax.storage.migrations import migrate
from debias_jax.training.devices import Devices

STORED = Path(__file__).parent / "stored"
LAYOUTS = json.loads((STORED / "layouts_1.json").read_text())


def surface():
    """A line for each public argument, flag and config key."""
    modules = {"": debias_jax, "losses.": losses, "config.": config}
    modules |= {"parts.": parts, "presets.": presets}
    named = {prefix + n: getattr(m, n) for prefix, m in modules.items() for n in m.__all__}
    named |= {f"Model.{n}": v for n, v in vars(debias_jax.Model).items() if n[0] != "_"}
    lines = set(named)
    for name, function in named.items():
        parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
        for place, parameter in enumerate(parameters.values()):
            keyword = parameter.kind is parameter.KEYWORD_ONLY
            lines.add(f"{name}({'*' if keyword else place}, {parameter.name})")
    for command in filter(str.isidentifier, program()):
        arguments = program()[command].assemble_argument_collection(
            default_parameter=program().default_parameter
        )
        flags = (name for argument in arguments if argument.parse for name in argument.names)
        named_flags = (*flags, *program()[command].help_flags)
        lines |= {f"{command} {flag}" for flag in named_flags if flag.startswith("--")}
    lines |= {f"--config={name}" for name in config._packaged()}
    return lines | {f"--config.{key}" for key in config.schema_keys()}


def test_the_public_surface_is_the_listed_one():
    listed = set((STORED / "surface.txt").read_text().splitlines())
    assert not listed - surface(), "A released name must keep working."
    assert not surface() - listed, "A new name is a promise. If it is meant, add it to the list."


def layout(config, variant, tmp_path):
    """A line for each array of a demo's checkpoint, and for each file of its assets."""
    keys = {"method": "learned_mixin_h"} | ({"variant": variant} if variant else {})
    settings, folder = load_settings(f"{config}:demo", keys), RunFolder(tmp_path)
    prepared = Preparer().prepare(settings)
    run = Run.of(settings, resolve(settings).method, prepared, folder, Devices())
    prepared.model.save(folder.assets)
    state = run.trainer.abstract_state
    lines = [f"{name} {leaf.shape}" for name, leaf in flatten_dict(state.params, sep="/").items()]
    lines.append(f"optimizers {len(jax.tree.leaves(state.optimizers))}")
    return sorted([*lines, *(f"assets/{path.name}" for path in folder.assets.iterdir())])


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_model_stores_what_it_did_in_format_1(name, tmp_path):
    config, _, variant = name.partition(" ")
    assert layout(config, variant, tmp_path) == LAYOUTS[name]


@pytest.fixture
def run(tmp_path):
    shutil.unpack_archive(STORED / "format_1.zip", tmp_path)
    return tmp_path / "run"


def test_a_run_and_an_export_of_format_1_predict_as_they_did(run):
    expected = json.loads((run.parent / "expected.json").read_text())
    for folder in (run, run.parent / "export"):
        found = debias_jax.load(folder).probabilities(list(expected))
        assert found == [pytest.approx(row, abs=1e-5) for row in expected.values()]


def test_a_run_of_format_1_resumes_from_its_older_checkpoint(run, caplog):
    caplog.set_level("INFO", "debias_jax")
    before = json.loads((run / "metrics.json").read_text())
    settings = RunFolder(run).settings()
    older = interrupt(run)
    train(settings, run, Preparer())
    assert f"Resuming after step {older}\n" in caplog.text
    after = json.loads((run / "metrics.json").read_text())
    assert after["dev"]["accuracy"] == pytest.approx(before["dev"]["accuracy"], abs=0.5)


def interrupt(run):
    """Takes a finished run back to its older checkpoint, and gives that one's step."""
    older, newer = sorted(int(path.name) for path in (run / "checkpoints").iterdir())
    (run / "metrics.json").unlink()
    shutil.rmtree(run / f"checkpoints/{newer}")
    return older


def resume(cli, command):
    """Runs the command that began the folder `run`, after taking it back a checkpoint."""
    older = interrupt(Path("run"))
    status, _, error = cli(*command, "--workdir=run")
    assert status == 0, error
    assert f"Resuming after step {older}\n" in error


@pytest.fixture
def expected(name, tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / f"format_1_{name}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spans", "vqa"])
def test_the_other_tasks_of_format_1_predict_and_resume(cli, expected):
    def predict(flag, output):
        status, _, error = cli(
            "predict", flag, f"--input={expected['input']}", f"--output={output}"
        )
        assert status == 0, error
        return json.loads(Path(output).read_text())

    assert predict("--workdir=run", "a.json") == expected["predictions"]
    assert predict("--model=export", "b.json") == expected["predictions"]
    resume(cli, expected["command"])
    assert predict("--workdir=run", "c.json") == expected["predictions"]


@pytest.mark.parametrize("name", ["vqa"])
def test_a_run_of_format_1_resumes_without_the_gate_that_its_preset_has_since_gained(cli, expected):
    Path("later.py").write_text(
        config._find("vqa_cp").read_text().replace('"vqa.width": 32,', '"gate.limit": 1.5,')
    )
    assert load_settings("later.py:demo").gate.limit == 1.5
    resume(cli, ["--config=later.py:demo", *expected["command"][1:]])


@pytest.mark.parametrize("place", ["", "baseline", "learned_mixin_h/seed-0"])
@pytest.mark.parametrize("name", ["vqa"])
def test_a_default_folder_is_found_whatever_its_hash(expected, place):
    config, *flags = (flag.removeprefix("--config")[1:] for flag in expected["command"])
    overrides, suffix = dict(flag.split("=") for flag in flags), "-sweep" * ("seed" in place)
    folder = Path(f"runs/vqa_cp{suffix}-01234567")
    shutil.copytree("run", folder / place)
    assert locate(config, overrides | {"train.accumulation": 2}, None, suffix)[0] == folder
    assert locate(config, overrides | {"train.batch_size": 3}, None, suffix)[0] != folder


@pytest.mark.parametrize("name", ["fit"])
def test_a_fit_of_format_1_resumes_with_the_defaults_that_it_began_with(cli, expected):
    before = json.loads(Path("run/curves.json").read_text())["train/loss"]
    resume(cli, expected["command"])
    after = json.loads(Path("run/curves.json").read_text())["train/loss"]
    np.testing.assert_allclose(after, before, rtol=1e-3)


@pytest.mark.parametrize("name", ["fit"])
def test_a_fit_of_format_1_that_had_only_its_baseline_goes_on_more_than_once(cli, expected):
    Path("run").rename("whole")
    shutil.copytree("whole/baseline", "run/baseline")
    assert [cli(*expected["command"], "--workdir=run")[0] for _ in range(2)] == [0, 0]
    assert RunFolder(Path("run")).settings() == RunFolder(Path("whole")).settings()


def test_a_fit_of_format_2_keeps_its_frozen_layers_its_best_step_and_its_rule(tmp_path):
    shutil.unpack_archive(STORED / "format_2.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    found = debias_jax.load(tmp_path / "run").probabilities(list(expected))
    assert found == [pytest.approx(row, abs=1e-5) for row in expected.values()]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """What format 2 wrote in a project's folder, which has since moved here."""
    shutil.unpack_archive(STORED / "format_2_project.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_predicts(folder, project, like=None):
    found = debias_jax.load(folder).probabilities(project["texts"])
    assert found == [pytest.approx(p, abs=1e-4) for p in project["probabilities"][like or folder]]


def test_the_folders_of_format_2_predict_as_they_did(project):
    for folder in project["probabilities"]:
        assert_predicts(folder, project)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "like"), [("unfinished", "fit"), ("packed", "packed")])
def test_an_unfinished_fit_of_format_2_resumes_to_the_same_model(cli, project, name, like):
    if name == "packed":
        interrupt(Path(name))
    status, _, error = cli(*project["commands"][name])
    assert status == 0, error
    assert "Resuming after step 2" in error
    assert_predicts(name, project, like)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fit", "tuned", "sweep"])
def test_a_finished_folder_of_format_2_is_shown_again_and_trains_nothing(cli, project, name):
    status, _, error = cli(*project["commands"][name])
    assert status == 0, error
    assert "Training for" not in error
    assert Path(name, "report.html").exists()


def test_a_run_of_format_2_is_scored_again_and_its_training_rows_are_not(cli, project):
    scores = json.loads(cli("eval", "--workdir=fit")[1])
    for split, figures in json.loads(Path("fit/metrics.json").read_text()).items():
        assert scores[split]["auc"] == pytest.approx(figures["auc"], abs=0.05)  # A near tie.
    for model in ("--workdir=fit", "--model=export"):
        assert "has seen all of its rows" in cli("eval", model, "--input=train.csv")[2]


@pytest.mark.parametrize(("model", "packs"), [("bidaf", False), ("transformer", True)])
def test_a_bidaf_of_format_2_resumes_on_padded_batches(model, packs):
    config = load_settings("squad_adv:small", {"model": model, "runtime.pack": True}).model_dump()
    record = migrate({"format_version": 2, "labels": [], "config": config})
    assert record["config"]["runtime"]["pack"] is packs


def test_a_later_format_is_refused(run):
    (run / "run.json").write_text('{"format_version": 4}')
    with pytest.raises(debias_jax.UserError, match="Upgrade debias_jax"):
        debias_jax.load(run)
