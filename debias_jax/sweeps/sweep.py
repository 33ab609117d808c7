"""Runs a sweep's jobs, records how they ended, and chooses among them without a test set."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from debias_jax.data.loading import parsed_once
from debias_jax.errors import UserError
from debias_jax.progress import silenced
from debias_jax.runs import hardware, splits
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.train import train
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.locks import lock
from debias_jax.sweeps import choose, workers
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.sweeps.held_out_stress import score_under_stress
from debias_jax.sweeps.plan import PAPER_METHODS, Configure, Job, Plan
from debias_jax.sweeps.shares import divide_machine
from debias_jax.training import hosts

__all__ = ["PAPER_METHODS", "Configure", "Plan", "Sweep", "sweep", "sweep_shard"]

_log = logging.getLogger(__name__)

_RUN_RECORDS = ("*/seed-*/run.json", "*/*/seed-*/run.json")
"""Where a sweep's runs lie, without variants and with them."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A sweep that has ended."""

    arms: list[SeedGroup]
    failures: dict[str, str]
    """The cause of each failed job, by its name."""
    chosen: SeedGroup | None = None
    stress: str | None = None
    """The name of the outcomes on the stress set by which `chosen` was chosen, if there is one."""


def sweep(
    configure: Configure, plan: Plan, workdir: Path, data_dir: Path | None, *, processes: int = 1
) -> Sweep:
    """Trains what is not finished, and writes `sweep.json`. A failed job stops no other."""
    jobs = plan.jobs(configure, workdir)
    if hosts.count() > 1:  # Agreeing on the lock is their first computation.
        _start_devices(jobs[0].settings)
    with contextlib.ExitStack() as stack:
        hosts.on_primary(lambda: stack.enter_context(lock(workdir)))
        _check_folder(configure, plan, jobs, workdir, data_dir)
        failures = _run(jobs, data_dir, processes)
        if len(failures) == len(jobs):
            raise UserError(f"No run finished. The last cause: {failures[jobs[-1].name]}")
        done = Sweep(_finished_arms(jobs, failures), failures)
        if plan.tune:
            done = _with_choice(done, plan.max_drop, workdir, data_dir)
        hosts.on_primary(lambda: _write_record(done, plan.max_drop, workdir))
        return done


def sweep_shard(
    configure: Configure,
    plan: Plan,
    workdir: Path,
    data_dir: Path | None,
    *,
    shard: tuple[int, int],
    processes: int = 1,
) -> dict[str, str]:
    """Trains shard `(i, n)`, which is every nth job from the ith, and returns its failures."""
    index, count = shard
    jobs = plan.jobs(configure, workdir)
    _check_folder(configure, plan, jobs, workdir, data_dir)
    return _run(jobs[index::count], data_dir, processes) if index < len(jobs) else {}


def _check_folder(
    configure: Configure, plan: Plan, jobs: Sequence[Job], workdir: Path, data_dir: Path | None
) -> None:
    """Refuses a folder with runs of another config or of other data. A sweep may only grow."""
    folders.SWEEP.claim(workdir)
    planned = {job.folder: job.settings for job in jobs}
    by_variant = {}
    for record in sorted(path for pattern in _RUN_RECORDS for path in workdir.glob(pattern)):
        run = RunFolder(record.parent)
        stored = run.settings()
        if stored.name != jobs[0].settings.name:
            raise UserError(f"{workdir} holds a sweep of another config. Use another --workdir.")
        settings = planned.get(run) or plan.settings_like(configure, stored)
        run.check_settings(settings)
        by_variant[settings.variant] = run, settings
    for run, settings in by_variant.values():  # A variant's runs all read the same rows.
        with silenced():
            corpus = splits.read_corpus(settings, resolve(settings), data_dir, run.labels())
        run.check_inputs({name: split.describe() for name, split in corpus.splits.items()})


def _run(jobs: Sequence[Job], data_dir: Path | None, processes: int) -> dict[str, str]:
    """Trains the jobs, and returns the cause of each failure."""
    session = functools.partial(_session, jobs[0], data_dir)
    by_name = {job.name: job for job in jobs}
    if processes > 1:
        endings = workers.run_tasks(session, by_name, divide_machine(processes))
    else:
        endings = _one_by_one(session, by_name)
    causes = {}
    for done, (name, cause) in enumerate(endings, 1):
        if cause is None:
            _log.info("%s has finished (%d of %d).", name, done, len(jobs))
        else:
            causes[name] = cause
            _log.error("%s failed: %s", by_name[name].folder.path, cause)
    return {name: causes[name] for name in by_name if name in causes}


@contextlib.contextmanager
def _session(first: Job, data_dir: Path | None) -> Iterator[Callable[[Job], object]]:
    """What a process sets up once, for all the jobs that it runs."""
    _start_devices(first.settings)
    with parsed_once(), hardware.keeping_programs(first.folder.path):
        yield lambda job: train(job.settings, job.folder.path, data_dir)


def _start_devices(settings: Settings) -> None:
    hardware.start_devices(hardware.cpu_devices(settings, resolve(settings).architecture))


def _one_by_one(
    session: workers.Session, jobs: Mapping[str, Job]
) -> Iterator[tuple[str, str | None]]:
    with session() as run:
        for name, job in jobs.items():
            try:
                run(job)
            except Exception as error:  # Whatever went wrong, the other jobs may still succeed.
                if hosts.count() > 1:  # The other hosts may be waiting for this one in a step.
                    raise
                yield name, workers.cause_of(error)
            else:
                yield name, None


def _finished_arms(jobs: Sequence[Job], failures: Mapping[str, str]) -> list[SeedGroup]:
    finished: dict[str, list[RunFolder]] = {job.arm: [] for job in jobs}
    for job in jobs:
        if job.name not in failures:
            finished[job.arm].append(job.folder)
    return [SeedGroup.of(arm, runs) for arm, runs in finished.items() if runs]


def _with_choice(
    done: Sweep, max_drop: float | None, workdir: Path, data_dir: Path | None
) -> Sweep:
    """Chooses an arm. A choice that was made from the same runs and `max_drop` stands."""
    record = folders.SWEEP.read(workdir)
    if record and (record["finished"], record.get("max_drop")) == (_seeds(done.arms), max_drop):
        for arm in done.arms:
            if arm.name == record.get("chosen"):
                return dataclasses.replace(done, chosen=arm, stress=record.get("stress"))
    stress = score_under_stress(done.arms, data_dir)
    best = choose.choose(choose.candidates(done.arms, stress), max_drop)
    return dataclasses.replace(done, chosen=best.arm, stress=stress)


def _write_record(done: Sweep, max_drop: float | None, workdir: Path) -> None:
    record = {
        "finished": _seeds(done.arms),
        "failed": done.failures,
        "chosen": done.chosen.name if done.chosen else None,
        "max_drop": max_drop,
        "stress": done.stress,
    }
    write_versioned(workdir / "sweep.json", record)


def _seeds(arms: Sequence[SeedGroup]) -> dict[str, list[int]]:
    return {arm.name: list(arm.runs) for arm in arms}
