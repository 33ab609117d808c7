"""Runs a sweep's jobs, records how they ended, and chooses among them without a test set."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from debias_jax.errors import UserError
from debias_jax.progress import silenced
from debias_jax.runs import hardware
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.train import as_private_as_data, locked, train
from debias_jax.settings import is_address
from debias_jax.storage import folders
from debias_jax.storage.migrations import write_versioned
from debias_jax.sweeps import choose, workers
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.sweeps.held_out_stress import score_under_stress
from debias_jax.sweeps.plan import Configure, Job, Plan
from debias_jax.training import hosts

_log = logging.getLogger(__name__)

_RUN_RECORDS = ("*/seed-*/run.json", "*/*/seed-*/run.json")
"""Where a sweep's runs lie, without variants and with them."""

WhenIdle = Callable[[RunFolder], object]
"""Work on a finished run that may be done early, on cores that the last jobs leave free."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A sweep that has ended."""

    seed_groups: list[SeedGroup]
    failures: dict[str, str]
    """The cause of each failed job, by its name."""
    chosen: SeedGroup | None = None
    stress: str | None = None
    """The name of the outcomes on the stress set by which `chosen` was chosen, if there is one."""


def sweep(
    configure: Configure,
    plan: Plan,
    workdir: Path,
    preparer: Preparer,
    *,
    processes: int = 1,
    when_idle: WhenIdle = lambda run: None,
) -> Sweep:
    """Trains what is not finished, and writes `sweep.json`. A failed job stops no other."""
    jobs = plan.jobs(configure, workdir)
    settings = jobs[0].settings
    if hosts.count() > 1:  # Agreeing on the lock is their first computation.
        _start_devices(jobs[0], preparer)
    with as_private_as_data(settings), locked(RunFolder(workdir)):
        _check_folder(configure, plan, jobs, workdir, preparer)
        failures = _run(jobs, preparer, processes, when_idle)
        if len(failures) == len(jobs):
            raise UserError(f"No run finished. The last cause: {failures[jobs[-1].name]}")
        done = Sweep(_finished_groups(jobs, failures), failures)
        if plan.tune:
            done = _with_choice(done, jobs[0], plan.max_drop, workdir, preparer)
        hosts.on_primary(lambda: _write_record(done, plan.max_drop, workdir))
        return done


def sweep_shard(
    configure: Configure,
    plan: Plan,
    workdir: Path,
    preparer: Preparer,
    *,
    shard: tuple[int, int],
    processes: int = 1,
) -> dict[str, str]:
    """Trains shard `(i, n)`, which is every nth job from the ith, and returns its failures."""
    index, count = shard
    jobs = plan.jobs(configure, workdir)
    _check_folder(configure, plan, jobs, workdir, preparer)
    with as_private_as_data(jobs[0].settings):
        return _run(jobs[index::count], preparer, processes) if index < len(jobs) else {}


def _check_folder(
    configure: Configure, plan: Plan, jobs: Sequence[Job], workdir: Path, preparer: Preparer
) -> None:
    """Refuses a folder with runs of another config or of other data. A sweep may only grow."""
    folders.SWEEP.check_workdir(workdir)
    planned = {job.folder: job.settings for job in jobs}
    to_read = {}  # Runs read the same files, unless they differ in variant or in a user's method.
    for record in sorted(path for pattern in _RUN_RECORDS for path in workdir.glob(pattern)):
        run = RunFolder(record.parent)
        stored = run.settings()
        if stored.name != jobs[0].settings.name:
            raise UserError(f"{workdir} holds a sweep of another config. Use another --workdir.")
        settings = planned.get(run) or plan.settings_like(configure, stored)
        run.check_settings(settings)
        method = settings.method if run in planned and is_address(settings.method) else "none"
        to_read[settings.variant, method] = run, settings.with_keys({"method": method})
    for run, settings in to_read.values():
        with silenced():
            run.check_inputs(preparer.prepare(settings, run).input_records(settings, run))


def _run(
    jobs: Sequence[Job], preparer: Preparer, processes: int, when_idle: WhenIdle = lambda run: None
) -> dict[str, str]:
    """Trains the jobs, and returns the cause of each failure."""
    by_name = {job.name: job for job in jobs}
    if processes > 1:
        session = functools.partial(_worker_session, jobs[0], preparer.data_dir)
        shares = workers.divide_machine(processes)
        endings = workers.run_tasks(
            session, by_name, shares, lambda name: when_idle(by_name[name].folder)
        )
    else:
        endings = _one_by_one(jobs, preparer)
    causes = {}
    for done, (name, cause) in enumerate(endings, 1):
        if cause is None:
            _log.info("%s has finished (%d of %d).", name, done, len(jobs))
        else:
            causes[name] = cause
            _log.error("%s failed: %s", by_name[name].folder.path, cause)
    return {name: causes[name] for name in by_name if name in causes}


@contextlib.contextmanager
def _session(first: Job, preparer: Preparer) -> Iterator[Callable[[Job], object]]:
    """Sets a process up for all its jobs, and yields the function that trains one."""
    _start_devices(first, preparer)
    with hardware.keeping_programs(first.folder.path):
        yield lambda job: train(job.settings, job.folder.path, preparer)


@contextlib.contextmanager
def _worker_session(first: Job, data_dir: Path | None) -> Iterator[Callable[[Job], object]]:
    with Preparer(data_dir) as preparer, _session(first, preparer) as run:
        yield run


def _start_devices(job: Job, preparer: Preparer) -> None:
    architecture = preparer.prepare(job.settings, job.folder).plain_parts.architecture
    hardware.start_devices(hardware.cpu_devices(job.settings, architecture))


def _one_by_one(jobs: Sequence[Job], preparer: Preparer) -> Iterator[tuple[str, str | None]]:
    with _session(jobs[0], preparer) as run:
        for job in jobs:
            try:
                run(job)
            except Exception as error:  # Whatever went wrong, the other jobs may still succeed.
                if hosts.count() > 1:  # The other hosts may be waiting for this one in a step.
                    raise
                yield job.name, workers.cause_of(error)
            else:
                yield job.name, None


def _finished_groups(jobs: Sequence[Job], failures: Mapping[str, str]) -> list[SeedGroup]:
    finished: dict[str, list[RunFolder]] = {job.seed_group: [] for job in jobs}
    for job in jobs:
        if job.name not in failures:
            finished[job.seed_group].append(job.folder)
    return [SeedGroup.of(seed_group, runs) for seed_group, runs in finished.items() if runs]


def _with_choice(
    done: Sweep, first: Job, max_drop: float | None, workdir: Path, preparer: Preparer
) -> Sweep:
    """Chooses a seed group. A choice that was made from the same runs and `max_drop` stands."""
    record = folders.SWEEP.read(workdir)
    if record and (record["finished"], record.get("max_drop")) == (
        _seeds(done.seed_groups),
        max_drop,
    ):
        for seed_group in done.seed_groups:
            if seed_group.name == record.get("chosen"):
                return dataclasses.replace(done, chosen=seed_group, stress=record.get("stress"))
    stress = score_under_stress(done.seed_groups, preparer.prepare(first.settings, first.folder))
    best = choose.choose(choose.candidates(done.seed_groups, stress), max_drop)
    return dataclasses.replace(done, chosen=best.seed_group, stress=stress)


def _write_record(done: Sweep, max_drop: float | None, workdir: Path) -> None:
    record = {
        "finished": _seeds(done.seed_groups),
        "failed": done.failures,
        "chosen": done.chosen.name if done.chosen else None,
        "max_drop": max_drop,
        "stress": done.stress,
    }
    write_versioned(workdir / "sweep.json", record)


def _seeds(seed_groups: Sequence[SeedGroup]) -> dict[str, list[int]]:
    return {seed_group.name: list(seed_group.runs) for seed_group in seed_groups}
