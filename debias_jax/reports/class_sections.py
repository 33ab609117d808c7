"""The sections for a classifier: its scores by class and by cell."""

import collections
import statistics
from collections.abc import Callable, Sequence

from debias_jax.metrics import hans
from debias_jax.metrics.cells import Cell
from debias_jax.reports import charts
from debias_jax.reports.document import Part, Section, Table, grouped, shortened
from debias_jax.runs.cell_comparison import cells_in
from debias_jax.runs.run_folder import Scores
from debias_jax.sweeps.compare import SeedGroup

FIGURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "auc": "AUC",
    "mean_group_accuracy": "mean over cells",
    "worst_group_accuracy": "worst group",
}
_MOST_CELLS, _MOST_CLASSES = 24, 12


def cell_namer(arm: SeedGroup) -> Callable[[Cell], str]:
    column = arm.first.record().get("group_column")
    where = f"{shortened(column)} is" if column else "the shortcut says"
    return lambda cell: f"class {shortened(cell.label)} where {where} {shortened(cell.group)}"


def summary(arms: Sequence[SeedGroup], linear: Scores | None = None) -> list[Section]:
    """Each figure's mean over seeds, with its standard deviation."""
    models = {arm.name: [run.metrics() for run in arm.runs.values()] for arm in arms}
    models |= {"linear": [linear]} if linear else {}
    rows = [
        [split, name, *(mean_and_spread([run[split].get(key) for run in runs]) for key in FIGURES)]
        for split in _class_splits(arms[-1])
        for name, runs in models.items()
    ]
    if not rows:
        return []
    header = ["split", "setting", *FIGURES.values()]
    parts: list[Part] = [Table(header, grouped(rows), 2).without_empty_columns()]
    if linear:
        parts.append(
            "linear is logistic regression on TF-IDF, with the same rows, bias product and rule."
        )
    return [Section("By class and by cell, in percent", parts, in_terminal=True)]


def cells(arms: Sequence[SeedGroup], linear: Scores | None = None) -> list[Section]:
    """Each variant has a section, since it has cells of its own."""
    variants = dict.fromkeys(arm.settings.variant for arm in arms)
    return [
        section
        for variant in variants
        for section in _cells([arm for arm in arms if arm.settings.variant == variant], linear)
    ]


def _cells(arms: Sequence[SeedGroup], linear: Scores | None) -> list[Section]:
    """Each arm's first seed. With many cells, the worst ones of the last arm."""
    rows, parts, column = [], [], arms[-1].first.record().get("group_column")
    is_cut = False
    for split in _class_splits(arms[-1]):
        outcomes = [arm.first.outcomes(split) for arm in arms]
        if not all("group" in own for own in outcomes):
            continue
        table = {
            arm.name: {(cell.group, cell.label): cell for cell in cells_in(own)}
            for arm, own in zip(arms, outcomes, strict=True)
        }
        last = table[arms[-1].name]
        shared = [key for key in last if all(key in own for own in table.values())]
        shown = sorted(sorted(shared, key=lambda key: last[key].accuracy)[:_MOST_CELLS])
        is_cut |= len(shared) > _MOST_CELLS
        for key in shown:
            cell = last[key]
            row = [split, shortened(cell.group), shortened(cell.label), f"{cell.rows:,}"]
            row += [f"{own[key].accuracy:.1f}" for own in table.values()]
            row.append("[{:.1f}, {:.1f}]".format(*cell.interval) if len(arms) < 3 else "")
            figure = f"cell/{cell.group}/{cell.label}/accuracy"
            rows.append([*row, mean_and_spread([linear[split].get(figure)], 1) if linear else ""])
        names = [f"{group}, {label} ({last[group, label].rows:,})" for group, label in shown]
        series = {
            name: [(own[key].accuracy, *own[key].interval) for key in shown]
            for name, own in table.items()
        }
        parts.append(charts.intervals(f"Each cell of {split}: group, class (rows)", names, series))
    if not rows:
        return []
    header = ["split", shortened(column or "shortcut says"), "class", "rows"]
    header += [*(arm.name for arm in arms), "95% interval", "linear"]
    notes = []
    if any(len(arm.runs) > 1 for arm in arms):
        notes.append("These are the first seed's figures.")
    if is_cut:
        notes.append(f"These are the worst {_MOST_CELLS} cells. metrics.json has them all.")
    drawn = Table(header, grouped(rows), 3).without_empty_columns()
    title = ", ".join(filter(None, ["Accuracy in each cell", arms[-1].settings.variant]))
    return [Section(title, [*parts, drawn, *notes], in_terminal=len(arms) < 3)]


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


def confusion(arms: Sequence[SeedGroup]) -> list[Section]:
    """With many classes, it shows the recalls alone."""
    parts: list[Part] = []
    labels = arms[-1].first.record()["labels"]
    columns = labels if len(labels) <= _MOST_CLASSES else []
    for split in _class_splits(arms[-1]):
        rows = []
        for arm in arms:
            outcomes = arm.first.outcomes(split, ["gold", "answer"])
            counts = collections.Counter(zip(outcomes["gold"], outcomes["answer"], strict=True))
            for gold, total in sorted(collections.Counter(outcomes["gold"]).items()):
                answered = (f"{counts[gold, answer]:,}" for answer in columns)
                recall = f"{100 * counts[gold, gold] / total:.1f}"
                rows.append([arm.name, shortened(gold), *answered, recall])
        answers = (f"answered {shortened(label)}" for label in columns)
        parts.append(Table([f"on {split}", "class", *answers, "recall"], grouped(rows), 2))
    return [Section("The confusion matrix, and each class's recall", parts)] if parts else []


def _class_splits(arm: SeedGroup) -> list[str]:
    return [split for split, figures in arm.first.metrics().items() if "macro_f1" in figures]


def mean_and_spread(values: Sequence[float | None], digits: int = 2) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    spread = f" ± {statistics.stdev(known):.{digits}f}" if len(known) > 1 else ""
    return f"{statistics.fmean(known):.{digits}f}{spread}"
