"""`fit`: from a user's own file and a shortcut to a debiased model and its report."""

import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import Activation, LabelMap
from debias_jax.data.loading import read_labelled_text, read_questions, read_split
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError, suggest
from debias_jax.fitting import tuning
from debias_jax.fitting.before_after import measure_reliance
from debias_jax.fitting.defaults import Request, defaults_for, defaults_for_mending
from debias_jax.fitting.linear import LinearReference
from debias_jax.fitting.mending import Original
from debias_jax.progress import silenced
from debias_jax.reports.document import Report
from debias_jax.reports.layouts import write_page
from debias_jax.reports.run_report import run_report
from debias_jax.runs.opening import refuse_reading_flags
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.resolve import columns_of
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.train import as_private_as_data, keeping_warnings, locked, train_locked
from debias_jax.settings import Settings
from debias_jax.shortcuts import specs
from debias_jax.storage import folders
from debias_jax.text import normalize_name
from debias_jax.training import hosts

_log = logging.getLogger(__name__)


def fit(
    data: Mapping[str, str],
    columns: Columns,
    shortcuts: Sequence[str],
    workdir: Path,
    *,
    overrides: Mapping[str, object],
    model: Any = None,
    label_map: LabelMap = None,
    activation: Activation | None = None,
    tune: bool = False,
    max_drop: float | None = None,
    seeds: int = 1,
    data_dir: Path | None = None,
) -> Report:
    """Trains, measures and reports. `data` has the source of `train`, and of any set to score.

    Args:
        model: A trained one to mend, in any form that `open_model` takes and that has weights.
    """
    if "none" in shortcuts and len(shortcuts) > 1:
        raise UserError("--shortcut=none trains plainly, so it takes no other. Remove one.")
    if max_drop is not None and not tune:
        raise UserError("--max_drop limits what --tune may choose. Add --tune.")
    if model is None:
        refuse_reading_flags(label_map, activation)
    if model is not None and (tune or "transformer.encoder" in overrides):
        raise UserError(
            "--model is mended at a strength that fit chooses itself, and is its own encoder. "
            "Leave out --tune and transformer.encoder."
        )
    if seeds < 1:
        raise UserError(f"seeds is {seeds}. Give 1 or more.")
    request = Request(data, columns, [s for s in shortcuts if s != "none"], overrides, tune)
    folder, given = RunFolder(workdir), request.settings({}, {})
    folders.RUN.check_workdir(workdir)
    with as_private_as_data(given), locked(folder), Preparer(data_dir) as preparer:
        with keeping_warnings(folder), LinearReference(folder) as linear:
            if not shortcuts:
                _log.warning("No --shortcut is given, so training is plain. `audit` suggests some.")
            train, parsed = _read_training_file(given, data_dir)
            if model is not None:
                defaults = defaults_for_mending(
                    request,
                    Original.of(model, activation, workdir, data_dir),
                    train,
                    parsed,
                    label_map,
                    workdir,
                )
            else:
                defaults = defaults_for(request, train, workdir, data_dir)
            configure = functools.partial(request.settings, defaults)
            if tune:
                settings = tuning.tune(configure, max_drop, folder, preparer)
                prepared = preparer.prepare(settings, folder)
            else:
                settings = configure({})
                prepared = train_locked(settings, folder, preparer, before_steps=linear.start)
            hosts.on_primary(lambda: linear.finish(prepared))
            hosts.on_primary(lambda: measure_reliance(prepared, folder))
            for seed in range(settings.seed + 1, settings.seed + seeds):
                repeat = settings.with_keys({"seed": seed, "with_baseline": True})
                train_locked(repeat, folder.for_seed(seed), preparer)
        report = run_report(folder)
        hosts.on_primary(lambda: write_page(report, workdir))
    return report


def _read_training_file(settings: Settings, data_dir: Path | None) -> tuple[Split, list[Shortcut]]:
    """The training file, which must have each named column, and the shortcuts."""
    source, is_table = str(settings.data["train"]), bool(settings.table.text)
    kinds = specs.FOR_CLASSES if is_table else specs.FOR_SPANS
    shortcuts = [specs.parse(spec, kinds, settings.table.text) for spec in settings.shortcuts]
    columns = columns_of(settings, shortcuts)
    if not is_table:
        split = read_split(read_questions, source, data_dir, columns=columns, unanswerable=True)
        return split, shortcuts
    read = functools.partial(read_split, read_labelled_text, source, data_dir, name="train")
    split = read(columns=columns)
    for name in columns.others or ():
        if not any(normalize_name(name) in (example.columns or ()) for example in split.examples):
            with silenced():
                others = read(columns=columns._replace(others=None)).examples[0].columns or ()
            remedy = suggest(name, others) if others else "It has no others."
            raise UserError(
                f"{split.source} has no column {name} beside its text and label. {remedy}"
            )
    return split, shortcuts
