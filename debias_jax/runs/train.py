"""Trains a run's stages and then the run, or resumes them."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from debias_jax.data import sources
from debias_jax.errors import UserError
from debias_jax.progress import collected_warnings, silenced
from debias_jax.runs import hardware, splits, stages
from debias_jax.runs.components import Components
from debias_jax.runs.prepare import Prepared, Preparer
from debias_jax.runs.resolve import with_method
from debias_jax.runs.run import Run
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings, code_file
from debias_jax.storage import folders
from debias_jax.storage.files import copy_if_missing, digest, no_more_open_than
from debias_jax.storage.locks import lock
from debias_jax.training import hosts
from debias_jax.training.devices import Devices

_log = logging.getLogger(__name__)


def train(settings: Settings, workdir: Path, preparer: Preparer) -> RunFolder:
    """One whole run, in a folder that it locks."""
    folder = RunFolder(workdir)
    folders.RUN.check_workdir(workdir)
    _start_devices(settings, preparer.prepare(settings, folder))
    with as_private_as_data(settings), locked(folder), keeping_warnings(folder):
        train_locked(settings, folder, preparer)
    return folder


def train_locked(
    settings: Settings,
    folder: RunFolder,
    preparer: Preparer,
    before_steps: Callable[[Prepared], object] = lambda prepared: None,
) -> Prepared:
    """`train`, for a caller that holds the lock. It returns what the run was made from."""
    prepared = preparer.prepare(settings, folder)
    components = with_method(prepared.plain_parts, settings)
    devices = _start_devices(settings, prepared)
    if (begun := folder.first_begun()) is not None:  # It decides which rows share a batch.
        settings = settings.with_keys({"runtime.pack": begun.settings().runtime.pack})
    earlier = {
        folder.stage(stage.folder): stages.settings_of_stage(settings, stage)
        for stage in components.stages
    }
    for each_folder, each_settings in {folder: settings, **earlier}.items():
        each_folder.check_settings(each_settings)
    with hardware.keeping_programs(folder.path):
        for stage, stage_settings in earlier.items():
            shared = preparer.prepare(stage_settings, stage)
            plain = with_method(shared.plain_parts, stage_settings)
            if run := _begin(stage_settings, plain, shared, stage, devices):
                run.train(is_stage=True)
        method = components.method
        if method.params_from_stages and method.stages:  # Its parameters need that vocabulary.
            prepared = preparer.prepare(settings, folder, folder.stage(method.stages[0].folder))
        if run := _begin(settings, components, prepared, folder, devices):
            before_steps(prepared)
            run.train()
    return prepared


def as_private_as_data(settings: Settings) -> contextlib.AbstractContextManager[None]:
    """Within it, no new file is more open than the run's data."""
    # A spec's argument follows its kind, and the name of a user's kind has a colon too.
    files = [spec.split(":", n)[-1] for spec in settings.shortcuts for n in (1, 2)]
    return no_more_open_than([*map(sources.path_of, settings.sources), *files])


@contextlib.contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    """Holds the folder's lock, on the host that writes to it."""
    with contextlib.ExitStack() as stack:
        hosts.on_primary(lambda: stack.enter_context(lock(folder.path)))
        yield


@contextlib.contextmanager
def keeping_warnings(folder: RunFolder) -> Iterator[None]:
    """Keeps the warnings for the run's page. Those of a refused command are not about the run."""
    with collected_warnings() as warnings:
        try:
            yield
        except UserError:
            warnings.clear()
            raise
        finally:
            folder.add_warnings(warnings if hosts.is_primary() else [])


def _start_devices(settings: Settings, prepared: Prepared) -> Devices:
    return hardware.start_devices(hardware.cpu_devices(settings, prepared.plain_parts.architecture))


def _begin(
    settings: Settings,
    components: Components,
    prepared: Prepared,
    folder: RunFolder,
    devices: Devices,
) -> Run | None:
    """The run, with its folder started, or None if it has finished. The hosts must agree."""
    _log.info("Run %s, method %s, in %s", settings.name, settings.method, folder.path)
    is_started = folder.is_started
    if is_started:
        with silenced() if folder.is_finished else contextlib.nullcontext():
            folder.check_inputs(prepared.input_records(settings, folder))
    if folder.is_finished:
        _log.info("This run has already finished.")
        return None
    if settings.train.only_unsolved:
        stages.drop_solved(prepared, folder)
    run = Run.of(settings, components.method, prepared, folder, devices)
    records = prepared.input_records(settings, folder if is_started else None)
    checksums = [record["sha256"] for record in records.values()]
    hosts.check_agreement(
        digest([settings.identity(), checksums, is_started]), "config, data or folder"
    )
    if is_started:
        folder.warn_of_other_rows(records)
    else:
        for name in prepared.corpus.splits:
            records[name]["truncated"] = prepared.truncated(name)
        hosts.on_primary(lambda: _start_folder(run, records))
        prepared.folders.append(folder)
    return run


def _start_folder(run: Run, records: dict[str, dict[str, object]]) -> None:
    prepared, settings, assets = run.prepared, run.settings, run.folder.assets
    with folders.creation_marker(run.folder.path):
        prepared.model.save(assets)
        splits.seen_rows(prepared.corpus, settings).save(assets)
        for file in filter(None, map(code_file, [settings.task, settings.model])):
            copy_if_missing(file, assets / file.name)
        run.folder.start(
            settings,
            labels=prepared.task.labels,
            texts=prepared.task.num_text_fields,
            group_columns=prepared.group_columns,
            inputs=records,
            data_dir=prepared.data_dir and str(prepared.data_dir.resolve()),
            devices=run.devices.describe(),
        )
