"""The sections that set models side by side on the same rows: by group, by label and overall."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from debias_jax.metrics import intervals, scores
from debias_jax.metrics.classes import calibration, rated_groups
from debias_jax.metrics.comparison import AT_OLD_RATE, BALANCED, MEAN, WORST, Comparison, Scored
from debias_jax.metrics.groups import (
    LEAST_ROWS,
    WITH_CUE,
    WITHOUT_CUE,
    Cell,
    all_cells,
    counted_cells,
)
from debias_jax.reports import charts
from debias_jax.reports.document import Part, Section, Table, grouped, shortened

FIGURES = {
    "accuracy": "accuracy",
    BALANCED: "balanced accuracy",
    "macro_f1": "macro-F1",
    "auc": "AUC",
    MEAN: "mean over groups",
    WORST: "worst group",
}
_RATES = {
    "false_positive_rate": "false-positive rate",
    "false_negative_rate": "false-negative rate",
    "subgroup_auc": "subgroup AUC",
    "bpsn_auc": "BPSN AUC",
    "bnsp_auc": "BNSP AUC",
}
_MOST_CELLS = 16
_MOST_CLASSES = 12

Row = tuple[Sequence[str], str]
"""A row's first cells, and the name of its figure among the scores."""


def rows_of(cell: Cell, columns: Sequence[str]) -> str:
    """A cell in the user's own words. Without `columns`, the groups are a shortcut's answers."""
    rows = f"“{shortened(cell.label)}” rows"
    if cell.group is None:
        return rows
    group = f"“{shortened(cell.group)}”"
    if not columns and cell.group in (WITH_CUE, WITHOUT_CUE):
        return f"{rows} {cell.group}"
    if not columns:
        return f"{rows} in which the shortcut points to {group}"
    if len(columns) > 1 or cell.group in (columns[0], f"not {columns[0]}"):
        return f"{rows} in the group {group}"
    return f"{rows} whose {shortened(columns[0])} is {group}"


@dataclasses.dataclass(frozen=True)
class Panel:
    """Some models' results on the same rows, by the names under which a page shows them."""

    models: Mapping[str, Scored]
    columns: Sequence[str]
    """The columns that the groups are from."""
    comparison: Comparison | None = None
    """Of the two models, if one is old and one is new."""
    linear: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """The scores of a linear reference."""

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        names: Sequence[str],
        columns: Sequence[str],
        linear: Mapping[str, float] | None = None,
    ) -> "Panel":
        models = dict(zip(names, (comparison.before, comparison.after), strict=True))
        return cls(models, columns, comparison, linear or {})

    def cells(self, where: str) -> list[Section]:
        """The chart and the table of the cells that count, or of the classes without groups."""
        problems, groups = self._last.problems, self._last.groups
        if not problems:
            return []
        title = f"Accuracy in each {'group' if groups else 'class'}, on {where}"
        cells = counted_cells(problems, groups)
        if not cells:
            where = "in each of two groups" if groups else "at least"
            note = f"Too few rows to judge: that takes {LEAST_ROWS} rows of one label {where}."
            return [Section(title, [note], in_terminal=True)]
        models = self.models.items()
        least = [min(cell.accuracy(model.problems) for _, model in models) for cell in cells]
        worst = sorted(range(len(cells)), key=least.__getitem__)[:_MOST_CELLS]
        shown = [cells[place] for place in sorted(worst)]
        series = {n: [intervals.share(c.is_right(m.problems)) for c in shown] for n, m in models}
        names = [rows_of(cell, self.columns) for cell in shown]
        rows = [([name, f"{len(c.rows):,}"], c.key) for name, c in zip(names, shown, strict=True)]
        parts: list[Part] = [
            charts.intervals("The share of each group's rows that is right", names, series),
            self._table(["", "rows"], rows, 1),
        ]
        if len(cells) > len(shown):
            parts.append(f"These are the worst {len(shown)} of {len(cells):,}.")
        if small := sum(not cell.counts for cell in all_cells(problems, groups)):
            parts.append(f"{small:,} more have under {LEAST_ROWS} rows, too few to judge.")
        return [Section(title, parts, in_terminal=True)]

    def details(self, where: str) -> list[Section]:
        """The sections that follow the examples."""
        parts = {"Overall": self._overall()}
        if self._last.problems:
            parts |= {
                "At equal false-positive rates": self._at_equal_rates(),
                "By label": self._by_label(),
                "Errors and ranking in each group": self._by_group(),
                "Calibration": self._calibration(),
                "The confusion matrix": self._confusion(),
            }
        return [Section(f"{title}, on {where}", found) for title, found in parts.items() if found]

    @property
    def _last(self) -> Scored:
        return [*self.models.values()][-1]

    @functools.cached_property
    def _figures(self) -> dict[str, dict[str, float]]:
        return {
            name: scores(model.problems, model.groups) if model.problems else {}
            for name, model in self.models.items()
        }

    def _table(self, header: Sequence[str], rows: Sequence[Row], text_columns: int) -> Table:
        """Each model's figure, with the paired change, or else the last model's interval."""
        changes = self.comparison.changes if self.comparison else {}
        last = [*self._figures.values()][-1]
        table = []
        for words, key in rows:
            change = changes.get(key)
            values = change[:2] if change else [found.get(key) for found in self._figures.values()]
            stem = key.removesuffix("accuracy") if key.startswith("cell/") else f"{key}_"
            ends = [last[stem + end] for end in ("low", "high") if stem + end in last]
            figures = [
                *map(_number, values),
                "[{:.1f}, {:.1f}]".format(*ends) if ends else "",
                f"{change.difference:+.1f} [{change.low:+.1f}, {change.high:+.1f}]"
                if change
                else "",
                _number(self.linear.get(key)),
            ]
            if any(figures):
                table.append([*words, *figures])
        interval = "95% interval" if len(self.models) == 1 else f"{[*self.models][-1]} [95%]"
        header = [*header, *self.models, interval, "change [95%]", "linear model"]
        return Table(header, grouped(table), text_columns).without_empty_columns()

    def _overall(self) -> list[Part]:
        if self.comparison is None:
            return []
        specs = (entry["spec"] for entry in self.comparison.stress_sets)
        flips = {f"flips/{spec}": f"flipped by editing {shortened(spec)}" for spec in specs}
        parts = {name: f"on the {name} questions" for name in ("answerable", "unanswerable")}
        titles = {"score": "score"} | parts | FIGURES | flips
        return [self._table([""], [([title], key) for key, title in titles.items()], 1)]

    def _at_equal_rates(self) -> list[Part]:
        if self.comparison is None or AT_OLD_RATE + BALANCED not in self.comparison.changes:
            return []
        problems = self._last.problems
        titles = {key: FIGURES[key] for key in (WORST, BALANCED, "accuracy")}
        for name in (p.positive_name for p in problems if p.positive is not None):
            titles[f"recall/{name}"] = f"recall of {shortened(name)}"
        aim = "has as many false positives"
        if problems[0].positive is None:
            aim = "gives each answer about as often"
        old, new = self.models
        return [
            f"Here the threshold of “{new}” is moved until it {aim} as “{old}”. What is left of a "
            "change is more than a moved threshold.",
            self._table([""], [([title], AT_OLD_RATE + key) for key, title in titles.items()], 1),
        ]

    def _by_label(self) -> list[Part]:
        problems = self._last.problems
        titles = {"recall": "recall", "precision": "precision", "auc": "AUC"}
        titles["false_positive_rate"] = _RATES["false_positive_rate"]
        rows = [
            ([f"{shortened(cell.label)} ({len(cell.rows):,} rows)", title], f"{key}/{cell.label}")
            for cell in all_cells(problems)
            for key, title in titles.items()
        ]
        return [*filter(None, [_positive_note(self._last)]), self._table(["label", ""], rows, 2)]

    def _by_group(self) -> list[Part]:
        problems, groups = self._last.problems, self._last.groups
        figures = [*self._figures.values()][-1]
        stems = {
            f"group/{group}/{problems[number].positive_name}": (group, problems[number])
            for group, number in (rated_groups(problems, groups) if groups else ())
        }

        def highest_error(stem: str) -> float:
            return max(figures.get(f"{stem}/{rate}", 0) for rate in [*_RATES][:2])

        rows: list[Row] = []
        for stem in sorted(stems, key=highest_error, reverse=True)[:_MOST_CELLS]:
            group, problem = stems[stem]
            positives, negatives = figures[f"{stem}/positives"], figures[f"{stem}/negatives"]
            label = shortened(problem.positive_name)
            name = f"{shortened(group)}: {positives:,} “{label}” rows and {negatives:,} others"
            rows += [([name, title], f"{stem}/{key}") for key, title in _RATES.items()]
        if not rows:
            return []
        note = (
            f"{_positive_note(self._last)} A low BPSN AUC means that the group's negatives "
            "outscore other rows' positives, and a low BNSP AUC that its positives score below "
            "other rows' negatives. No threshold changes an AUC."
        )
        if len(stems) > _MOST_CELLS:
            note += f" These are the {_MOST_CELLS} of {len(stems):,} with the highest error rates."
        return [note, self._table(["group", ""], rows, 2)]

    def _calibration(self) -> list[Part]:
        models = {name: model for name, model in self.models.items() if model.has_probabilities}
        if not models:
            return []
        parts: list[Part] = [
            "On the grey line, a stated probability is how often it comes true. Debiasing and a "
            "decision rule move a model off it, so a threshold that suited one model may not suit "
            "another. The calibration error is the mean distance from the line."
        ]
        for number, problem in enumerate(self._last.problems[:_MOST_CLASSES]):
            what = "the answer" if problem.positive is None else shortened(problem.positive_name)
            series = {n: calibration(model.problems[number])[:2] for n, model in models.items()}
            parts.append(charts.calibration(f"The probability of {what}", series))
        return [*parts, self._table([""], [(["calibration error"], "calibration_error")], 1)]

    def _confusion(self) -> list[Part]:
        problem = self._last.problems[0]
        if problem.label is not None or len(problem.classes) > _MOST_CLASSES:
            return []
        rows = [
            [
                name,
                shortened(gold),
                *(f"{found.get(f'confusion/{gold}/{a}', 0):,}" for a in problem.classes),
            ]
            for name, found in self._figures.items()
            for gold in problem.classes
        ]
        answers = (f"answered {shortened(label)}" for label in problem.classes)
        return [Table(["", "label", *answers], grouped(rows), 2)]


def _positive_note(scored: Scored) -> str:
    """A sentence on what a false positive is, or nothing if there are more than two classes."""
    problem = scored.problems[0]
    if problem.label is not None:
        return "A false positive is a label given to a row that lacks it."
    if problem.positive is None:
        return ""
    return f"A false positive is a row wrongly called “{shortened(problem.positive_name)}”."


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"
