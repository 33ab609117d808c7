"""`sweep`: settings by seeds, with one table, and a choice among them that needs no test set."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from debias_jax.commands.train import train
from debias_jax.data.loading import parsed_once
from debias_jax.errors import UserError
from debias_jax.reports import trade_off
from debias_jax.reports.document import Report
from debias_jax.reports.sweep_report import write_sweep_report
from debias_jax.runs import hardware
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.locks import lock
from debias_jax.sweeps import choose, workers
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.sweeps.held_out_stress import score_under_stress
from debias_jax.sweeps.shares import divide_machine
from debias_jax.training import hosts

_log = logging.getLogger(__name__)

PAPER_METHODS = ("none", "reweight", "bias_product", "learned_mixin", "learned_mixin_h")
_TUNED_WEIGHT_FACTORS = (0.25, 1, 4)
_TUNING_HOLDOUT = 0.05

Configure = Callable[[Mapping[str, object]], Settings]
"""Resolves a config with more overrides, so that keys which follow others do follow them."""


@dataclasses.dataclass(frozen=True)
class Plan:
    methods: Sequence[str] = PAPER_METHODS
    seeds: int = 1
    variants: Sequence[str] = ()
    entropy_weights: Sequence[float] = ()
    tune: bool = False
    max_drop: float | None = None
    plain_weights: Sequence[float] = ()

    def cells(self, configure: Configure) -> dict[str, list[Settings]]:
        """Each arm's settings, seed by seed, under the path of its folder."""
        if self.max_drop is not None and not self.tune:
            raise UserError("--max_drop limits what --tune may choose. Add --tune.")
        if self.tune and len(self.variants) > 1:
            raise UserError("--tune chooses a method for one variant. Sweep each on its own.")
        cells = {}
        for variant, method in itertools.product(self.variants or [""], self.methods):
            keys: dict[str, object] = {"method": method, "with_baseline": False}
            keys |= {"variant": variant} if variant else {}
            if configure(keys).method != configure({}).method:  # The options are for that one.
                keys["options.method"] = {}
            own = configure(keys)
            if self.tune and not (own.bias or own.shortcuts or own.table.group):
                raise UserError("--tune needs a shortcut to choose against. Give one.")
            if self.tune and not own.train.holdout:
                keys["train.holdout"] = _TUNING_HOLDOUT
            for weight, plain in itertools.product(self._weights(own), self._plain_weights(own)):
                name = "/".join(filter(None, [variant, method.rpartition(":")[2]]))
                name += f"-{weight:g}" * (weight != own.entropy_weight)
                name += f"-plain-{plain:g}" * (plain != own.plain_weight)
                weighted = keys | {"entropy_weight": weight, "plain_weight": plain}
                seeds = range(own.seed, own.seed + self.seeds)
                cells[name] = [configure(weighted | {"seed": seed}) for seed in seeds]
        if self.plain_weights and not any(_is_ensemble(own) for own, *_ in cells.values()):
            raise UserError(
                "--plain_weights is for an ensemble. Add bias_product or a learned mixin to "
                "--methods."
            )
        return cells

    def _weights(self, settings: Settings) -> Sequence[float]:
        if settings.method != "learned_mixin_h":
            return [settings.entropy_weight]
        factors = _TUNED_WEIGHT_FACTORS if self.tune else [1]
        return self.entropy_weights or [factor * settings.entropy_weight for factor in factors]

    def _plain_weights(self, settings: Settings) -> Sequence[float]:
        varies = self.plain_weights and _is_ensemble(settings)
        return self.plain_weights if varies else [settings.plain_weight]


def _is_ensemble(settings: Settings) -> bool:
    return resolve(settings).method.is_ensemble


@dataclasses.dataclass(frozen=True)
class Sweep:
    report: Report
    arms: list[SeedGroup]
    failures: dict[str, str]
    chosen: SeedGroup | None


@dataclasses.dataclass(frozen=True)
class _Cell:
    arm: str
    settings: Settings
    folder: RunFolder


def sweep(
    configure: Configure, plan: Plan, workdir: Path, data_dir: Path | None, *, jobs: int = 1
) -> Sweep:
    """Runs what is not finished. A run that fails is reported, and the rest go on."""
    cells = _lay_out(configure, plan, workdir)
    if hosts.count() > 1:  # Agreeing on the lock is their first computation.
        _start_devices(next(iter(cells.values())).settings)
    with contextlib.ExitStack() as stack:
        hosts.on_primary(lambda: stack.enter_context(lock(workdir)))
        failures = _run(cells, data_dir, jobs)
        if len(failures) == len(cells):
            raise UserError(f"No run finished. The last cause: {[*failures.values()][-1]}")
        finished: dict[str, list[RunFolder]] = {cell.arm: [] for cell in cells.values()}
        for name, cell in cells.items():
            if name not in failures:
                finished[cell.arm].append(cell.folder)
        arms = [SeedGroup.of(name, folders) for name, folders in finished.items() if folders]
        return _conclude(arms, failures, plan, workdir, data_dir)


def sweep_shard(
    configure: Configure,
    plan: Plan,
    workdir: Path,
    data_dir: Path | None,
    *,
    shard: tuple[int, int],
    jobs: int = 1,
) -> dict[str, str]:
    """Shard `(i, n)` is every nth run from the ith. It returns failures, and has no table."""
    index, count = shard
    cells = dict([*_lay_out(configure, plan, workdir).items()][index::count])
    return _run(cells, data_dir, jobs) if cells else {}


def _lay_out(configure: Configure, plan: Plan, workdir: Path) -> dict[str, _Cell]:
    """Seed by seed, so that a sweep which is cut short has whole comparisons."""
    arms = plan.cells(configure)
    _claim(workdir, next(iter(arms.values()))[0])
    for settings, *_ in arms.values():
        resolve(settings)  # A wrong name is refused before anything trains.
    return {
        f"{arm}/seed-{own.seed}": _Cell(arm, own, RunFolder.in_sweep(workdir, arm, own.seed))
        for row in zip(*arms.values(), strict=True)
        for arm, own in zip(arms, row, strict=True)
    }


def _run(cells: dict[str, _Cell], data_dir: Path | None, jobs: int) -> dict[str, str]:
    """Returns the cause of each failure."""
    session = functools.partial(_session, next(iter(cells.values())), data_dir)
    endings = (
        workers.run_tasks(session, cells, divide_machine(jobs))
        if jobs > 1
        else _one_by_one(session, cells)
    )
    causes = {}
    for done, (name, cause) in enumerate(endings, 1):
        if cause is None:
            _log.info("%s has finished (%d of %d).", name, done, len(cells))
        else:
            causes[name] = cause
            _log.error("%s failed: %s", cells[name].folder.path, cause)
    return {name: causes[name] for name in cells if name in causes}


@contextlib.contextmanager
def _session(first: _Cell, data_dir: Path | None) -> Iterator[Callable[[_Cell], object]]:
    """What a process sets up once, for all the cells that it runs."""
    _start_devices(first.settings)
    with parsed_once(), hardware.keeping_programs(first.folder.path):
        yield lambda cell: train(cell.settings, cell.folder.path, data_dir)


def _start_devices(settings: Settings) -> None:
    hardware.start_devices(hardware.cpu_devices(settings, resolve(settings).architecture))


def _one_by_one(
    session: workers.Session, cells: dict[str, _Cell]
) -> Iterator[tuple[str, str | None]]:
    with session() as run:
        for name, cell in cells.items():
            try:
                run(cell)
            except Exception as error:  # Whatever went wrong, the other runs may still succeed.
                if hosts.count() > 1:  # The others may be waiting for this one in a step.
                    raise
                yield name, workers.cause_of(error)
            else:
                yield name, None


def _claim(workdir: Path, settings: Settings) -> None:
    """A sweep may gain arms and seeds, but its table is never replaced by another's."""
    finished = (folders.SWEEP.claim(workdir) or {}).get("finished", {})
    for name, seeds in finished.items():
        earlier = RunFolder.in_sweep(workdir, name, seeds[0])
        if earlier.is_started and earlier.settings().name != settings.name:
            raise UserError(f"{workdir} holds a sweep of another config. Use another --workdir.")


def _conclude(
    arms: list[SeedGroup],
    failures: dict[str, str],
    plan: Plan,
    workdir: Path,
    data_dir: Path | None,
) -> Sweep:
    chosen, choice, stress = None, [], None
    if plan.tune:
        if choose.may_use_stress(workdir, arms):
            stress = score_under_stress(arms, data_dir)
        candidates = choose.candidates(arms, stress)
        best = choose.choose(candidates, plan.max_drop)
        chosen, choice = best.arm, [trade_off.choice(candidates, best, plan.max_drop)]
    reports = [Report("", [])]

    def write() -> None:
        seeds = {arm.name: list(arm.runs) for arm in arms}
        record = {"finished": seeds, "failed": failures, "chosen": chosen and chosen.name}
        rule = {"max_drop": plan.max_drop, "stress": stress}
        write_versioned(workdir / "sweep.json", record | rule)
        reports.append(write_sweep_report(workdir, arms, failures, choice, chosen))

    hosts.on_primary(write)
    return Sweep(reports[-1], arms, failures, chosen)
