"""The sections for classifiers' runs: their scores over seeds, and HANS's cells."""

import statistics
from collections.abc import Sequence

from debias_jax.metrics import hans
from debias_jax.reports.document import Part, Section, Table, grouped
from debias_jax.reports.panel import FIGURES, Panel
from debias_jax.runs.evaluation import read_scored
from debias_jax.runs.run_folder import Scores
from debias_jax.sweeps.compare import SeedGroup

_OVERALL = {"accuracy": "entailed if over a half", "accuracy_argmax": "if likeliest", "auc": "AUC"}


def summary(seed_groups: Sequence[SeedGroup], linear: Scores | None = None) -> list[Section]:
    """Each figure's mean over seeds, with its standard deviation."""
    models = {
        seed_group.name: [run.metrics() for run in seed_group.runs.values()]
        for seed_group in seed_groups
    }
    models |= {"linear": [linear]} if linear else {}
    rows = [
        [split, name, *(mean_and_spread([run[split].get(key) for run in runs]) for key in FIGURES)]
        for split in class_splits(seed_groups[-1])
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


def cells(seed_groups: Sequence[SeedGroup]) -> list[Section]:
    """Each setting's first seed. Each variant has a section, since it has groups of its own."""
    sections = []
    for variant in dict.fromkeys(seed_group.settings.variant for seed_group in seed_groups):
        alike = [seed_group for seed_group in seed_groups if seed_group.settings.variant == variant]
        for split in class_splits(alike[-1]):
            models = {seed_group.name: read_scored(seed_group.first, split) for seed_group in alike}
            if all(scored.groups for scored in models.values()):
                panel = Panel(models, alike[-1].first.record().get("group_columns", ()))
                sections += panel.cells(", ".join(filter(None, [split, variant, "first seed"])))
    return [section._replace(in_terminal=len(seed_groups) < 3) for section in sections]


def heuristics(seed_groups: Sequence[SeedGroup]) -> list[Section]:
    """HANS's six cells. Their mean hides a model that has only swapped one answer for the other."""
    splits = seed_groups[-1].first.metrics().items()
    return [
        _heuristics(seed_groups, split) for split, figures in splits if hans.cells_among(figures)
    ]


def _heuristics(seed_groups: Sequence[SeedGroup], split: str) -> Section:
    keys = {
        cell: key for key, cell in hans.cells_among(seed_groups[-1].first.metrics()[split]).items()
    }
    labels, names = (dict.fromkeys(side) for side in zip(*keys, strict=True))

    def figure(seed_group: SeedGroup, cell: tuple[str, str]) -> str:
        return mean_and_spread(seed_group.by_seed(split, keys[cell])) if cell in keys else ""

    rows = [
        [
            label,
            seed_group.name,
            str(len(seed_group.runs)),
            *(figure(seed_group, (label, name)) for name in names),
        ]
        for label in labels
        for seed_group in seed_groups
    ]
    header = ["gold label", "setting", "seeds", *(name.replace("_", " ") for name in names)]
    note = "Each heuristic says entailment, so a model that follows it fails on non-entailment."
    if any(len(seed_group.runs) > 1 for seed_group in seed_groups):
        note += " ± is the standard deviation over seeds."
    overall = [
        [
            g.name,
            *(
                mean_and_spread([r.metrics()[split].get(k) for r in g.runs.values()])
                for k in _OVERALL
            ),
        ]
        for g in seed_groups
    ]
    parts: list[Part] = [
        Table(header, grouped(rows), 2),
        note,
        Table(["setting", *_OVERALL.values()], overall).without_empty_columns(),
        "Accuracy that rises while the AUC stays comes from a moved threshold, and not from "
        "better ranking.",
    ]
    return Section(f"Accuracy on {split}, by heuristic and gold label", parts, in_terminal=True)


def class_splits(seed_group: SeedGroup) -> list[str]:
    return [split for split, figures in seed_group.first.metrics().items() if "macro_f1" in figures]


def mean_and_spread(values: Sequence[float | None]) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    spread = f" ± {statistics.stdev(known):.2f}" if len(known) > 1 else ""
    return f"{statistics.fmean(known):.2f}{spread}"
