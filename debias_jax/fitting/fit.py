"""`fit`: from a user's own file and a shortcut to a debiased model."""

import dataclasses
import functools
import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from debias_jax.config import settings_of, with_preset
from debias_jax.data import sources
from debias_jax.data.formats.columns import Columns, task_of
from debias_jax.data.loading import parsed_once
from debias_jax.errors import UserError, suggest
from debias_jax.fitting import defaults as fit_defaults
from debias_jax.parts import Split
from debias_jax.progress import collected_warnings, silenced
from debias_jax.reports.document import Report
from debias_jax.reports.layouts import write_page
from debias_jax.reports.run_report import run_report
from debias_jax.runs.recipe import Components
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.train import train
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.files import local_path
from debias_jax.storage.locks import lock
from debias_jax.sweeps import sweep as sweeps
from debias_jax.text import normalize_name

_log = logging.getLogger(__name__)

_TUNED_METHODS = (*sweeps.PAPER_METHODS, "debiased_focal")
_TUNED_WITH_GROUPS = ("group_balanced", "group_dro")


@parsed_once()
def fit(
    data: Mapping[str, str],
    columns: Columns,
    shortcuts: Sequence[str],
    workdir: Path,
    *,
    overrides: Mapping[str, object],
    tune: bool = False,
    max_drop: float | None = None,
    data_dir: Path | None = None,
) -> Report:
    """`data` has the source of `train`, and of any set to score."""
    if "none" in shortcuts and len(shortcuts) > 1:
        raise UserError("--shortcut=none trains plainly, so it takes no other. Remove one.")
    specs, task = [spec for spec in shortcuts if spec != "none"], task_of(columns)

    def configure(defaults: Mapping[str, object], more: Mapping[str, object]) -> Settings:
        config = ConfigDict({"name": "fit", "task": task})
        config.data = {name: _located(source) for name, source in data.items()}
        keys = (fit_defaults.FOR_TABLES if columns.text else fit_defaults.FOR_QUESTIONS) | {
            "method": "bias_product" if specs else "none",
            "shortcuts": specs,
            "with_baseline": True,
            "table.text": columns.text,
            "table.label": columns.label,
            "table.id": columns.id,
            "table.encoding": columns.encoding,
            "train.epochs": 1,
            "train.holdout": 0.1 if tune or "dev" not in data else 0,
            **defaults,
        }
        return settings_of(with_preset(config, "own", own=keys), {**overrides, **more})

    folder, basic = RunFolder(workdir), configure({}, {})
    is_tuned = tune or max_drop is not None
    folders.RUN.claim(workdir)
    with collected_warnings() as warnings:
        if not shortcuts:
            _log.warning("No --shortcut is given, so the training is plain. `audit` suggests some.")
        split = _read_training_file(basic, resolve(basic), data_dir)
    defaults = fit_defaults.stored(folder, split) or fit_defaults.choose(basic, split, overrides)
    fit_defaults.store(folder, defaults)
    if is_tuned:
        methods = _TUNED_METHODS + (_TUNED_WITH_GROUPS if "optimize" in defaults else ())
        plan = sweeps.Plan(methods if specs else ["none"], tune=tune, max_drop=max_drop)
        _tune(
            functools.partial(configure, defaults), plan, RunFolder(local_path(workdir)), data_dir
        )
    else:
        reference = functools.partial(_train_reference, folder, data_dir)
        train(configure(defaults, {}), workdir, data_dir, meanwhile=reference)
    with lock(workdir):
        folder.add_warnings(warnings)
        _train_reference(folder, data_dir)
        if folder.settings().shortcuts:
            from debias_jax.fitting.before_after import measure_reliance

            measure_reliance(folder, data_dir)
        report = run_report(folder)
        write_page(report, workdir)
    return report


def _train_reference(folder: RunFolder, data_dir: Path | None) -> None:
    if folder.settings().table.text:
        from debias_jax.fitting import linear

        linear.train_reference(folder, data_dir)


def _read_training_file(settings: Settings, recipe: Components, data_dir: Path | None) -> Split:
    """It refuses a file that cannot be learned from, or that lacks a column which was named."""
    source = str(settings.data["train"])
    split = recipe.read(source, data_dir, name="train")
    for name in recipe.columns.others or ():
        if not any(normalize_name(name) in (example.columns or ()) for example in split.examples):
            every = dataclasses.replace(recipe, columns=recipe.columns._replace(others=None))
            with silenced():
                others = every.read(source, data_dir, name="train").examples[0].columns or ()
            raise UserError(
                f"{split.source} has no column {name} beside its text and label. "
                + (suggest(name, others) if others else "It has no others.")
            )
    with silenced():
        recipe.task.make_trainable(dataclasses.replace(split, remarks={}))
    return split


def _tune(
    configure: sweeps.Configure, plan: sweeps.Plan, folder: RunFolder, data_dir: Path | None
) -> None:
    """Sweeps the candidates, and makes the folder a copy of the chosen one."""
    candidates = folder.candidates
    if folders.RUN.claim(folder.path) and not candidates.is_dir():
        raise UserError(f"{folder.path} holds results that were not tuned. Use another --workdir.")
    with lock(folder.path):
        done = sweeps.sweep(configure, plan, candidates, data_dir)
        assert done.chosen is not None
        folder.check_settings(done.chosen.settings)
        if folder.is_started:
            folder.check_inputs(done.chosen.first.record()["inputs"])
        if plain := done.chosen.reference(done.arms):
            _copy_run(plain.first, folder.baseline)
        _copy_run(done.chosen.first, folder)
        folder.add_warnings([f"The candidate {k} failed: {v}" for k, v in done.failures.items()])


def _located(source: str) -> str:
    """A file's whole path, so that the run can be scored again from another folder."""
    is_file = Path(sources.parse(source).whole.partition("::")[0]).exists()
    return str(Path(source).absolute()) if is_file else source


def _copy_run(source: RunFolder, target: RunFolder) -> None:
    """`run.json` goes first and `metrics.json` last, so that a broken copy can resume."""
    target.path.mkdir(exist_ok=True)
    shutil.copyfile(source.path / "run.json", target.path / "run.json")
    later = shutil.ignore_patterns("metrics.json", ".lock")
    shutil.copytree(source.path, target.path, ignore=later, dirs_exist_ok=True)
    target.finish(source.metrics(), source.diagnostics())
