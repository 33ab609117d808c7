"""One `fit` on a private file with random labels: what it reads, writes and may be scored on."""

import collections
import json
import random
import shutil
from pathlib import Path

import pytest

import debias_jax
from debias_jax.data import loading
from debias_jax.runs import resolve
from debias_jax.storage import hub, locks
from debias_jax.tables.writing import write_records

STORED = Path(__file__).parents[1] / "stored/format_2_project.tar.xz"
COLUMNS = "--text=text", "--label=label"
KEYS = {"transformer.trained_layers": 1, "train.steps": 4, "runtime.checkpoint_every": 2}
KEYS |= {"transformer.encoder": "mine/tiny", "runtime.max_shapes": 1}


def rows(count, seed=0):
    draw = random.Random(seed)
    return [
        {"text": f"the {shop} boat {seed} {n}", "shop": shop, "label": draw.choice("ab")}
        for n, shop in enumerate(draw.choices(["zorp", "vlam"], k=count))
    ]


def command(project, *flags):
    given = [f"--train={project}/train.csv", f"--test={project}/test.csv", *COLUMNS]
    given += [f"--data_dir={project}/data", f"--workdir={project}/run", "--shortcut=column:shop"]
    return ["fit", *given, *(f"--config.{key}={value}" for key, value in KEYS.items()), *flags]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The project's folder, and how often the fit called each costly function."""
    from debias_jax.cli.main import main

    project, calls = tmp_path_factory.mktemp("project"), collections.Counter()
    shutil.unpack_archive(STORED, stored := tmp_path_factory.mktemp("stored"), filter="data")
    shutil.copytree(stored / "encoder", project / "data/hub/mine/tiny")
    write_records(project / "train.csv", rows(300))
    write_records(project / "test.csv", rows(300)[:20] + rows(60, seed=1))
    (project / "train.csv").chmod(0o600)

    def count(owner, name):
        function = getattr(owner, name)
        patch.setattr(owner, name, lambda *a, **k: calls.update([name]) or function(*a, **k))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("socket.socket.connect", lambda *_: pytest.fail("It went online."))
        count(loading, "_parse")
        count(resolve, "_main_model")
        count(hub.ModelFiles, "weights")
        count(hub.ModelFiles, "tokenizer")
        assert main(command(project)) == 0
    return project, calls


@pytest.fixture
def moved(fitted, tmp_path):
    """The project in another place, with nothing left in the first."""
    place = fitted[0].rename(tmp_path / "moved")
    yield shutil.copytree(place, tmp_path / "copy")
    place.rename(fitted[0])


def test_it_reads_each_file_resolves_its_parts_and_loads_its_encoder_once(fitted):
    project, calls = fitted
    assert calls == {"_parse": 2, "_main_model": 1, "weights": 1, "tokenizer": 1}
    written = "baseline/metrics.json", "linear/metrics.json", "reliance.json", "report.html"
    assert all((project / "run" / name).exists() for name in written)


def test_nothing_in_the_run_is_more_open_than_its_data(fitted):
    assert not [path for path in (fitted[0] / "run").rglob("*") if path.stat().st_mode & 0o077]


def test_test_rows_that_are_trained_on_or_chosen_by_are_left_out(fitted):
    inputs = json.loads((fitted[0] / "run/run.json").read_text())["inputs"]
    assert inputs.keys() >= {"train", "dev", "holdout", "test", "transformer.encoder"}
    (left_out,) = inputs["test"]["remarks"].values()
    assert len(left_out) >= 15
    assert inputs["test"]["rows"] + len(left_out) == 80


def test_a_run_and_its_export_know_their_rows_in_any_file_and_keep_no_text(cli, fitted, tmp_path):
    run, export = fitted[0] / "run", tmp_path / "export"
    debias_jax.load(run).export(export, force=True)
    stored = b"".join(path.read_bytes() for path in export.rglob("*") if path.is_file())
    assert b"boat 0" not in stored
    assert str(fitted[0]).encode() not in stored
    shouted = [row | {"text": row["text"].upper()} for row in rows(300)]
    write_records(tmp_path / "more.csv", [*shouted, *rows(1, seed=2)])
    for model in (run, export):
        output = cli("eval", f"--model={model}", f"--input={tmp_path}/more.csv")[1]
        assert json.loads(output)["input"]["rows_left_out"] == 270


def test_a_moved_project_is_scored_and_resumes(cli, moved):
    expected = json.loads((moved / "run/metrics.json").read_text())
    assert json.loads(cli("eval", f"--workdir={moved}/run")[1]) == expected
    (moved / "run/metrics.json").unlink()
    shutil.rmtree(moved / "run/checkpoints/4")
    assert "is unfinished" in cli("export", f"--workdir={moved}/run", f"--output={moved}/out")[2]
    assert "Resuming after step 2" in cli(*command(moved))[2]
    assert json.loads((moved / "run/metrics.json").read_text()) == expected


def test_a_run_does_not_go_on_with_other_weights_under_the_same_name(cli, moved):
    from safetensors.numpy import load_file, save_file

    path = moved / "data/hub/mine/tiny/model.safetensors"
    save_file({name: array + 1 for name, array in load_file(path).items()}, path)
    (moved / "run/metrics.json").unlink()
    assert "has changed since" in cli(*command(moved))[2]


def test_a_busy_folder_is_left_as_it_is(cli, fitted, tmp_path):
    with locks.lock(tmp_path):
        flags = [flag for flag in command(fitted[0]) if not flag.startswith("--workdir")]
        assert "in use by another run" in cli(*flags, f"--workdir={tmp_path}")[2]
        with pytest.raises(debias_jax.UserError, match="in use by another run"):
            debias_jax.fit(rows(30), text="text", label="label", workdir=tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]
