"""No command replaces a file that it did not write for the same job."""

import dataclasses
import json

import jax
import pytest

from debias_jax.errors import UserError
from debias_jax.runs import export
from debias_jax.runs.load import load_model
from debias_jax.storage import folders

TABLE = "--train=generated:reviews:train[:3%]", "--text=text", "--label=label"
FIT = "fit", *TABLE, "--shortcut=length", "--config.transformer.encoder=generated:encoder"


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (["sweep", "--config=quickstart"], ["results.csv", "sweep.json"]),
        (["audit", *TABLE], ["audit.json", "report.html"]),
        (["--config=quickstart"], ["curves.json"]),
        (["--config=quickstart"], ["run.json"]),
        (FIT, ["assets/tokenizer.json"]),
        (FIT, ["baseline/diagnostics.json"]),
        ([*FIT, "--tune"], ["curves.json", "candidates/notes.txt"]),
    ],
)
def test_a_users_files_in_a_workdir_are_kept(cli, tmp_path, command, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"mine": true}')
    status, _, error = cli(*command, f"--workdir={tmp_path}")
    assert status == 2
    assert "would be replaced" in error
    assert all((tmp_path / name).read_text() == '{"mine": true}' for name in names)


def test_one_commands_folder_is_refused_by_another(classifier):
    assert folders.RUN.check_workdir(classifier / "run")["labels"]
    with pytest.raises(UserError, match="holds a run"):
        folders.SWEEP.check_workdir(classifier / "run")
    with pytest.raises(UserError, match="holds an export"):
        folders.RUN.check_workdir(classifier / "export")


def test_a_sweeps_table_is_not_replaced_by_that_of_another_config(cli, classifier, tmp_path):
    (tmp_path / "none").mkdir()
    (classifier / "run").rename(tmp_path / "none/seed-0")
    (tmp_path / "sweep.json").write_text(
        json.dumps({"format_version": 1, "finished": {"none": [0]}})
    )
    flags = "--config=squad_adv:demo", "--methods=reweight", f"--workdir={tmp_path}"
    assert "a sweep of another config" in cli("sweep", *flags)[2]


def test_a_run_that_died_before_its_record_may_start_again(tmp_path):
    with pytest.raises(KeyboardInterrupt), folders.creation_marker(tmp_path):  # noqa: PT012
        (tmp_path / "assets").mkdir()
        raise KeyboardInterrupt
    assert folders.RUN.check_workdir(tmp_path) is None


def test_an_export_is_replaced_only_by_the_same_model(classifier):
    model = load_model(str(classifier / "run"))
    export.write(model, classifier / "export")
    params = jax.tree.map(lambda array: array + 1, model.trained.params)
    model.trained = dataclasses.replace(model.trained, params=params)
    with pytest.raises(UserError, match="holds another model"):
        export.write(model, classifier / "export")
