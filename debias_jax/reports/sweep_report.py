"""The report of a sweep, and its table as Markdown, LaTeX and CSV."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from debias_jax.metrics import hans
from debias_jax.reports import class_sections, layouts, sections, trade_off
from debias_jax.reports.document import Report, Section, Table
from debias_jax.reports.panel import FIGURES
from debias_jax.reports.published import published
from debias_jax.storage.files import write_text
from debias_jax.sweeps.compare import SeedGroup, compare
from debias_jax.tables.writing import write_records


def write_sweep_report(
    folder: Path,
    seed_groups: Sequence[SeedGroup],
    failures: dict[str, str],
    choice: Sequence[Section],
    chosen: SeedGroup | None = None,
) -> Report:
    results = compare(seed_groups)
    table = sections.results_table(results)
    note = sections.results_note(results, tuned=bool(choice))
    write_text(folder / "results.md", f"{layouts.markdown(table)}\n{note}\n")
    write_text(folder / "results.tex", f"% {note}\n{layouts.latex(table)}")
    records = [
        {"split": r.split, "metric": r.seed_group.metric(r.split), "setting": r.seed_group.name}
        | {"seeds": len(r.values), "mean": r.mean, "standard_deviation": r.spread}
        | dict(zip(("low", "high"), r.interval, strict=True))
        | dict(
            zip(("change", "change_low", "change_high"), r.difference or [None] * 3, strict=True)
        )
        | {"published": published(r.seed_group.settings, r.split)}
        | _class_figures(r.seed_group, r.split)
        | _hans_cells(r.seed_group, r.split)
        for r in results
    ]
    columns = dict.fromkeys(key for record in records for key in record)
    records = [columns | record for record in records]
    records += [
        dict.fromkeys(records[0])
        | {"split": split, "metric": "accuracy", "setting": name, "mean": value}
        for split in seed_groups[0].first.metrics()
        for name, value in sections.blind_baselines(seed_groups[0], split).items()
    ]
    write_records(folder / "results.csv", records)

    parts = [sections.setting(seed_groups[0])]
    parts += [Section("The main model alone, in percent", [table, note], in_terminal=True), *choice]
    parts += trade_off.scores(results, chosen)
    parts += class_sections.heuristics(seed_groups)
    parts += (
        class_sections.summary(seed_groups)
        + class_sections.cells(seed_groups)
        + sections.warnings(seed_groups)
    )
    if failures:
        failed = Table(["run", "cause"], list(failures.items()), 2)
        parts.append(Section("Failed, and left out above", [failed], in_terminal=True))
    parts += sections.training_curves(seed_groups)
    for seed_group in seed_groups:
        parts += sections.gate(seed_group) + sections.what_changed(
            seed_group, seed_group.reference(seed_groups)
        )
    settings = seed_groups[0].settings
    report = Report(f"Sweep of {settings.name}" + ", from a trained model" * settings.mends, parts)
    layouts.write_page(report, folder)
    return report


def _class_figures(seed_group: SeedGroup, split: str) -> dict[str, float]:
    """A classifier's other scores, as means over seeds."""
    seeds = [run.metrics()[split] for run in seed_group.runs.values()]
    keys = [key for key in FIGURES if all(key in run for run in seeds)]
    return {key: statistics.fmean(run[key] for run in seeds) for key in keys if key != "accuracy"}


def _hans_cells(seed_group: SeedGroup, split: str) -> dict[str, float | None]:
    figures: dict[str, float | None] = {}
    for key in hans.cells_among(seed_group.first.metrics()[split]):
        values = seed_group.by_seed(split, key)
        figures[key] = statistics.fmean(values)
        figures[f"{key}_standard_deviation"] = statistics.stdev(values) if values[1:] else None
    return figures
