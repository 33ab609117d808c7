"""The sections for classifiers' runs: their scores over seeds, and HANS's cells."""

import statistics
from collections.abc import Sequence

from debias_jax.metrics import hans
from debias_jax.reports.document import Part, Section, Table, grouped
from debias_jax.reports.panel import FIGURES, Panel
from debias_jax.runs.evaluation import read_scored
from debias_jax.runs.run_folder import Scores
from debias_jax.sweeps.compare import SeedGroup


def summary(arms: Sequence[SeedGroup], linear: Scores | None = None) -> list[Section]:
    """Each figure's mean over seeds, with its standard deviation."""
    models = {arm.name: [run.metrics() for run in arm.runs.values()] for arm in arms}
    models |= {"linear": [linear]} if linear else {}
    rows = [
        [split, name, *(mean_and_spread([run[split].get(key) for run in runs]) for key in FIGURES)]
        for split in class_splits(arms[-1])
        for name, runs in models.items()
        if split in runs[0]
    ]
    if not rows:
        return []
    header = ["split", "setting", *FIGURES.values()]
    parts: list[Part] = [Table(header, grouped(rows), 2).without_empty_columns()]
    if linear:
        parts.append(
            "linear is logistic regression on TF-IDF, with the same rows, bias product and rule."
        )
    return [Section("Overall and in the worst group, in percent", parts, in_terminal=True)]


def cells(arms: Sequence[SeedGroup]) -> list[Section]:
    """Each arm's first seed. Each variant has a section, since it has groups of its own."""
    sections = []
    for variant in dict.fromkeys(arm.settings.variant for arm in arms):
        alike = [arm for arm in arms if arm.settings.variant == variant]
        for split in class_splits(alike[-1]):
            models = {arm.name: read_scored(arm.first, split) for arm in alike}
            if all(scored.groups for scored in models.values()):
                panel = Panel(models, alike[-1].first.record().get("group_columns", ()))
                sections += panel.cells(", ".join(filter(None, [split, variant, "first seed"])))
    return [section._replace(in_terminal=len(arms) < 3) for section in sections]


def heuristics(arms: Sequence[SeedGroup]) -> list[Section]:
    """HANS's six cells. Their mean hides a model that has only swapped one answer for the other."""
    splits = arms[-1].first.metrics().items()
    return [_heuristics(arms, split) for split, figures in splits if hans.cells_among(figures)]


def _heuristics(arms: Sequence[SeedGroup], split: str) -> Section:
    keys = {cell: key for key, cell in hans.cells_among(arms[-1].first.metrics()[split]).items()}
    labels, names = (dict.fromkeys(side) for side in zip(*keys, strict=True))

    def figure(arm: SeedGroup, cell: tuple[str, str]) -> str:
        return mean_and_spread(arm.by_seed(split, keys[cell])) if cell in keys else ""

    rows = [
        [label, arm.name, str(len(arm.runs)), *(figure(arm, (label, name)) for name in names)]
        for label in labels
        for arm in arms
    ]
    header = ["gold label", "setting", "seeds", *(name.replace("_", " ") for name in names)]
    note = "Each heuristic says entailment, so a model that follows it fails on non-entailment."
    if any(len(arm.runs) > 1 for arm in arms):
        note += " ± is the standard deviation over seeds."
    parts: list[Part] = [Table(header, grouped(rows), 2), note]
    return Section(f"Accuracy on {split}, by heuristic and gold label", parts, in_terminal=True)


def class_splits(arm: SeedGroup) -> list[str]:
    return [split for split, figures in arm.first.metrics().items() if "macro_f1" in figures]


def mean_and_spread(values: Sequence[float | None], digits: int = 2) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    spread = f" ± {statistics.stdev(known):.{digits}f}" if len(known) > 1 else ""
    return f"{statistics.fmean(known):.{digits}f}{spread}"
