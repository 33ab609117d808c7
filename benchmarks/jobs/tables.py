"""The Markdown tables that `make bench` prints from its results."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.jobs import stages
from benchmarks.jobs.catalogue import JOBS, TRAINING_JOBS
from debias_jax.reports.document import Table
from debias_jax.reports.layouts import markdown

OUR_SIDES = ("cold", "warm")

Run = dict[str, Any]
Results = dict[str, dict[str, Any]]
"""By job, its `rows` and under `sides` each side's runs."""
Rates = dict[str, dict[str, float]]
"""GFLOP/s, by library and model."""


def everything(scales: dict[str, Results], scale: str, rates: Rates) -> str:
    """The tables of one scale, and the growth between all of them."""
    results = scales.get(scale, {})
    tables = {
        "Whole commands": times(results),
        "Peak memory": memory(results),
        "Held-out scores": scores(results),
        "Our seconds, by stage": breakdown(results),
        "Matrix products, in GFLOP/s": product_rates(rates),
        "The matrix library's share": library_share(results, rates),
        "Growth with the rows": growth(scales),
    }
    return "\n".join(
        f"### {title}\n\n{markdown(table.without_empty_columns())}"
        for title, table in tables.items()
        if table.rows
    )


def typical_runs(result: dict[str, Any]) -> dict[str, Run]:
    """Each side's run of median time. Of two in the middle, it is the quicker."""
    sides = result["sides"].items()
    return {side: sorted(runs, key=_seconds)[(len(runs) - 1) // 2] for side, runs in sides}


def times(results: Results) -> Table:
    rows, speedups = [], {}
    for name, seconds in _figures(results, "seconds"):
        speedups[name] = [_ratio(seconds.get("peer"), seconds.get(side)) for side in OUR_SIDES]
        size = f"{results[name]['rows']:,}"
        rows.append([name, size, *_by_side(seconds, ".1f"), *_cells(speedups[name], ".2f")])
    for title, names in (("training jobs", TRAINING_JOBS), ("all jobs", JOBS)):
        columns = zip(*(speedups.get(name, [None, None]) for name in names), strict=True)
        means = [
            statistics.geometric_mean(filter(None, column)) if all(column) else None
            for column in columns
        ]
        if any(means):
            rows.append([f"Geometric mean, {title}", "", "", "", "", *_cells(means, ".2f")])
    header = "Job", "Rows", "Peer, s", "Cold, s", "Warm, s", "Cold speedup", "Warm speedup"
    return Table(header, rows)


def memory(results: Results) -> Table:
    rows = []
    for name, sizes in _figures(results, "peak_memory_gb"):
        ratios = [_ratio(sizes.get(side), sizes.get("peer")) for side in OUR_SIDES]
        rows.append([name, *_by_side(sizes, ".2f"), *_cells(ratios, ".2f")])
    header = "Job", "Peer, GB", "Cold, GB", "Warm, GB", "Cold over peer", "Warm over peer"
    return Table(header, rows)


def scores(results: Results) -> Table:
    """The means over each side's runs, which may differ in their seeds."""
    rows = []
    for name, result in results.items():
        sides = {side: [run["scores"] for run in runs] for side, runs in result["sides"].items()}
        for score in next(iter(sides.values()))[0]:
            means = {side: statistics.mean(s[score] for s in own) for side, own in sides.items()}
            rows.append([name, score, *_by_side(means, ".1f")])
    return Table(("Job", "Score", "Peer", "Cold", "Warm"), rows, text_columns=2)


def breakdown(results: Results) -> Table:
    names = (*stages.STAGES, "other", "exit")
    rows = [
        [name, side, *_cells([sides[side][stage] for stage in names], ".1f")]
        for name, sides in _figures(results, "stages")
        for side in OUR_SIDES
        if side in sides
    ]
    return Table(("Job", "Caches", *map(str.capitalize, names)), rows, text_columns=2)


def product_rates(rates: Rates) -> Table:
    rows = []
    for model, xla in rates.get("jax", {}).items():
        tuned, default = rates["torch"][model], rates["torch_untuned"][model]
        rows.append([model, *_cells([xla, tuned, default], ".0f"), f"{xla / tuned:.2f}"])
    return Table(("Model", "XLA", "Peer", "PyTorch's default", "XLA over peer"), rows)


def library_share(results: Results, rates: Rates) -> Table:
    """An estimate: the seconds that the peer would save if its products ran at XLA's rate."""
    rows = []
    for name, seconds in _figures(results, "seconds"):
        if rates and {"peer", "cold"} <= seconds.keys():
            model, work = results[name]["model"], results[name]["gflop"]
            saved = work / rates["torch"][model] - work / rates["jax"][model]
            lead = seconds["peer"] - seconds["cold"]
            share = f"{max(saved, 0) / lead:.0%}" if lead > 0 else ""
            level = (seconds["peer"] - saved) / seconds["cold"]
            rows.append([name, *_cells([lead, saved], ".1f"), share, f"{level:.2f}"])
    header = "Job", "Cold lead, s", "The library's, s", "Share", "Speedup at equal rates"
    return Table(header, rows)


def growth(scales: dict[str, Results]) -> Table:
    """Each size of a job over the next smaller one."""
    rows = []
    for name, side in itertools.product(JOBS, (*OUR_SIDES, "peer")):
        sized = [
            (own[name]["rows"], typical_runs(own[name])) for own in scales.values() if name in own
        ]
        by_rows = {size: runs[side] for size, runs in sized if side in runs}
        for few, many in itertools.pairwise(sorted(by_rows)):
            factors = [by_rows[many][k] / by_rows[few][k] for k in ("seconds", "peak_memory_gb")]
            rows.append([name, side, f"{many:,}", *_cells([many / few, *factors], ".1f")])
    header = "Job", "Side", "Rows", "Times the rows", "Times the seconds", "Times the memory"
    return Table(header, rows, text_columns=2)


def _figures(results: Results, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, result in results.items():
        yield name, {side: run.get(key) for side, run in typical_runs(result).items()}


def _by_side(values: dict[str, float], form: str) -> list[str]:
    return _cells([values.get(side) for side in ("peer", *OUR_SIDES)], form)


def _cells(values: Sequence[float | None], form: str) -> list[str]:
    return ["" if value is None else format(value, f"z{form}") for value in values]


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def _seconds(run: Run) -> float:
    return run["seconds"]
