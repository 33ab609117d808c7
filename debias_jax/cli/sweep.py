"""The `sweep` command."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from debias_jax.cli import flags
from debias_jax.cli.terminal import show
from debias_jax.errors import UserError

if TYPE_CHECKING:
    from debias_jax.reports.document import Report
    from debias_jax.runs.run_folder import RunFolder
    from debias_jax.settings import Settings
    from debias_jax.sweeps.sweep import Sweep


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, flags.names(text)))


def _shard(text: str) -> tuple[int, int]:
    index, total = map(int, text.split("/"))
    if not 0 <= index < total:
        raise ValueError(f"In {text}, I must be from 0 to N - 1.")
    return index, total


Names = Annotated[tuple[str, ...], flags.listed(flags.names, "A,B")]
Numbers = Annotated[tuple[float, ...], flags.listed(_numbers, "X,Y")]


def sweep(
    *,
    config: flags.Config,
    workdir: flags.Workdir | None = None,
    methods: Names = (),
    seeds: flags.Count = 1,
    variants: Names = (),
    entropy_weights: Numbers = (),
    plain_weights: Numbers = (),
    jobs: flags.Count = 1,
    shard: Annotated[tuple[int, int] | None, flags.converted(_shard, "I/N")] = None,
    tune: flags.Tune = False,
    max_drop: flags.MaxDrop = None,
    aims: flags.Aims = flags.Aims(),
    cluster: flags.Cluster = flags.Cluster(),
    data_dir: flags.DataDir = None,
    overrides: flags.Overrides,
) -> int:
    """Train methods by seeds, and print one table with intervals.

    Override any key with --config.KEY=VALUE, such as --config.train.epochs=2.

    Args:
        workdir: It may be gs://BUCKET/NAME. By default it is runs/NAME-sweep-HASH.
        methods: By default, the paper's five.
        seeds: How many, from the config's seed up.
        entropy_weights: For learned_mixin_h.
        plain_weights: For each ensemble.
        jobs: How many runs at once, each on its own cores or devices.
        shard: Only every Nth run from run I, and no table.
    """
    from debias_jax.config import load_settings
    from debias_jax.runs.prepare import Preparer
    from debias_jax.runs.resume import locate
    from debias_jax.runs.train import as_private_as_data
    from debias_jax.sweeps import sweep as sweeps
    from debias_jax.sweeps.plan import PAPER_METHODS, Plan

    if jobs > 1 and cluster.has_several_hosts:
        raise UserError(
            "--jobs divides one host, and several hosts train each run together. To use both, "
            "leave out the flags for several hosts, and give each host its own --shard."
        )
    workdir, keys = locate(config, overrides | aims.keys(), workdir, "-sweep")

    def configure(more: Mapping[str, object]) -> "Settings":
        return load_settings(config, {**keys, **more})

    if not methods:
        methods = (configure({}).method,) if "method" in overrides else PAPER_METHODS
    plan = Plan(methods, seeds, variants, entropy_weights, tune, max_drop, plain_weights)
    with cluster.joined() as is_primary, Preparer(data_dir) as preparer:
        if shard:
            failures = sweeps.sweep_shard(
                configure, plan, workdir, preparer, shard=shard, processes=jobs
            )
            return 1 if failures else 0
        done = sweeps.sweep(configure, plan, workdir, preparer, processes=jobs, when_idle=_try_page)
    if is_primary():
        with as_private_as_data(configure({})):
            report = _write_pages(done, max_drop, workdir)
        show(report, workdir)
    return 1 if done.failures else 0


def _write_run_page(run: "RunFolder") -> None:
    from debias_jax.reports.layouts import write_page
    from debias_jax.reports.run_report import run_report

    if not (run.path / "report.html").exists():
        write_page(run_report(run), run.path)


def _try_page(run: "RunFolder") -> None:
    """A fault must not stop the runs that still train. `_write_pages` meets it again."""
    with contextlib.suppress(Exception):
        _write_run_page(run)


def _write_pages(done: "Sweep", max_drop: float | None, workdir: Path) -> "Report":
    """Writes the page of each run that lacks one, and then the sweep's page and tables."""
    from debias_jax.reports import trade_off
    from debias_jax.reports.sweep_report import write_sweep_report
    from debias_jax.sweeps import choose

    for seed_group in done.seed_groups:
        for run in seed_group.runs.values():
            _write_run_page(run)
    choice = []
    if done.chosen:
        candidates = choose.candidates(done.seed_groups, done.stress)
        chosen = next(candidate for candidate in candidates if candidate.seed_group is done.chosen)
        choice.append(trade_off.choice(candidates, chosen, max_drop))
    return write_sweep_report(workdir, done.seed_groups, done.failures, choice, done.chosen)
