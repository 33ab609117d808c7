"""`fit --tune`: sweeps the candidates, and makes the run's folder a copy of the chosen one."""

import contextlib
import os
import shutil

from debias_jax.errors import UserError
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.files import local_path
from debias_jax.sweeps.plan import PAPER_METHODS, Configure, Plan
from debias_jax.sweeps.sweep import sweep
from debias_jax.training import hosts

_METHODS = (*PAPER_METHODS, "debiased_focal")
_WITH_GROUPS = ("group_balanced", "group_dro")


def tune(
    configure: Configure, max_drop: float | None, folder: RunFolder, preparer: Preparer
) -> Settings:
    """Returns the chosen settings. The caller holds the folder's lock."""
    local_path(folder.path)
    if folders.RUN.check_workdir(folder.path) and not folder.candidates.is_dir():
        raise UserError(f"{folder.path} holds results that were not tuned. Use another --workdir.")
    given = configure({})
    has_cells = given.task == "classification" and given.has_decision_rule
    methods = (*_METHODS, *_WITH_GROUPS) if has_cells else _METHODS
    plan = Plan(methods if given.shortcuts else ["none"], tune=True, max_drop=max_drop)
    done = sweep(configure, plan, folder.candidates, preparer)
    chosen = done.chosen
    assert chosen is not None
    folder.check_settings(chosen.settings)
    if folder.is_started:
        folder.check_inputs(chosen.first.record()["inputs"])

    def copy() -> None:
        if plain := chosen.reference(done.seed_groups):
            _copy_run(plain.first, folder.baseline)
        _copy_run(chosen.first, folder)
        folder.add_warnings([f"The candidate {k} failed: {v}" for k, v in done.failures.items()])

    hosts.on_primary(copy)
    keys = ("method", "entropy_weight", "plain_weight", "options.method")
    return configure({key: chosen.settings.flat()[key] for key in keys})


def _copy_run(source: RunFolder, target: RunFolder) -> None:
    """`run.json` goes first and `metrics.json` last, so that a broken copy can resume."""
    if target.is_finished:
        return
    target.path.mkdir(exist_ok=True)
    shutil.copyfile(source.path / "run.json", target.path / "run.json")
    later = shutil.ignore_patterns("run.json", "metrics.json", ".lock")
    shutil.copytree(source.path, target.path, ignore=later, copy_function=_link, dirs_exist_ok=True)
    target.finish(source.metrics(), source.diagnostics())


def _link(source: str, target: str) -> None:
    """A run's files are replaced and never changed in place, so two runs can share them."""
    with contextlib.suppress(FileNotFoundError):
        os.remove(target)  # noqa: PTH107
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
