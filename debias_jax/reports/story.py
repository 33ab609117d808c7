"""A comparison of two models in sentences: what was wrong, what changed, and what remains."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debias_jax.metrics.comparison import (
    AT_NEW_RATE,
    AT_OLD_RATE,
    BALANCED,
    MEAN,
    WORST,
    Comparison,
    Scored,
    leans,
)
from debias_jax.metrics.groups import LEAST_ROWS, Cell, all_cells, lagging_cells, worst_cell
from debias_jax.metrics.intervals import Change
from debias_jax.reports.document import shortened
from debias_jax.reports.panel import rows_of
from debias_jax.reports.sections import notes_on_input
from debias_jax.settings import without_folder
from debias_jax.text import list_some

FIGURE_NAMES = {
    WORST: "accuracy in the worst group",
    MEAN: "the mean accuracy over the groups",
    BALANCED: "balanced accuracy",
    "accuracy": "accuracy",
    "auc": "AUC",
}
_FEW_CUES = 5
_WIDE_GAP = 10
"""In points. A group that lags by less may only be harder than the others."""


def far_behind(scored: Scored) -> list[tuple[Cell, float]]:
    lagging = lagging_cells(scored.problems, scored.groups) if scored.groups else []
    return [(c, rest) for c, rest in lagging if rest - c.accuracy(scored.problems) >= _WIDE_GAP]


@dataclasses.dataclass(frozen=True)
class Story:
    """A comparison in sentences."""

    comparison: Comparison
    columns: Sequence[str]
    old_model: str
    metric: str

    def points(self, described: Mapping[str, Any]) -> dict[str, str]:
        points = {
            "What was wrong": self._wrong(),
            "What changed": self._changed(),
            "What it cost": self._cost(),
            "What remains": self._remaining(),
            "Judged on": [judged_on(self.comparison.after, described), *self._few_cues()],
        }
        return {title: " ".join(sentences) for title, sentences in points.items() if sentences}

    def control(self, scored: Scored) -> str:
        """A sentence on the old model after as many steps of plain training."""
        main = self.comparison.main
        change = Comparison.of([(self.comparison.before, scored)]).changes[main]
        reached = [f"{self._name(main)} to {change.after:.1f}"]
        reached += [
            f"the flips of {_cue(entry['spec'])} to {entry['control']['flips']['edited']:.1f}"
            for entry in self.comparison.stress_sets
            if "control" in entry
        ]
        return f"Training as long without debiasing took {', and '.join(reached)}."

    def _wrong(self) -> list[str]:
        before = self.comparison.before
        lagging = lagging_cells(before.problems, before.groups) if before.groups else []
        faults = [
            f"{self.old_model} {_errors(before, cell, self.columns, others)}."
            for cell, others in lagging[:1]
        ]
        faults += [
            f"Editing {_cue(entry['spec'])} flipped {flips['edited']:.0f}% of its answers, "
            f"where a neutral edit flipped {flips['neutral']:.0f}%."
            for entry in self.comparison.stress_sets
            if leans(entry["before"]) and (flips := entry["before"]["flips"])
        ]
        if faults or not self.comparison.cells:
            return faults
        worst = min(self.comparison.cells, key=lambda cell: cell.accuracy(before.problems))
        sentence = f"{self.old_model} {_errors(before, worst, self.columns)}, which was its worst."
        return [sentence, "No group stood out beyond noise."] if before.groups else [sentence]

    def _changed(self) -> list[str]:
        comparison, changes = self.comparison, self.comparison.changes
        main = comparison.main
        sentences = [_went(self._name(main), changes[main])]
        if comparison.after.groups and main != WORST:
            sentences.insert(0, "The groups have too few rows to judge.")
        if AT_NEW_RATE + main in changes and changes[main].rose:
            reached = changes[AT_NEW_RATE + main].before
            sentences.append(f"Moving the old threshold as far would have given {reached:.1f}.")
        elif AT_OLD_RATE + main in changes and changes[main].fell:
            reached = changes[AT_OLD_RATE + main].after
            sentences.append(f"Moving the new threshold back would give {reached:.1f}.")
        dropped = {cell.key: cell.label for cell in comparison.dropped_classes}
        sentences += [f"The model never answers “{shortened(k)}”." for k in dropped.values()]
        others = dict.fromkeys(["auc", *comparison.losses, *comparison.gains])
        return sentences + [
            _went(self._name(name), changes[name])
            for name in others
            if name not in (main, *dropped) and name in changes
        ]

    def _cost(self) -> list[str]:
        comparison, changes = self.comparison, self.comparison.changes
        fixed, broken = (
            1000 * len(rows) / len(comparison.after.scores)
            for rows in (comparison.fixed, comparison.broken)
        )
        overall = "accuracy" if "accuracy" in changes else "score"
        counts, name = f"{fixed:.0f} were fixed and {broken:.0f} were broken", self._name(overall)
        if len(comparison.after.problems) > 1:
            counts = f"{fixed:.0f} have more of their labels right and {broken:.0f} have fewer"
            name = "the mean accuracy over the labels"
        sentences = [
            f"Of every 1,000 rows, {counts}, and {name} went {_from_to(changes[overall])}."
        ]
        if (abstention := comparison.after.abstention) and abstention.parts:
            answerable, unanswerable = map(len, abstention.parts.values())
            if_silent = 100 * abstention.is_unanswerable.mean()
            sentences.append(
                f"It went {_from_to(changes['answerable'])} on the {answerable:,} questions that "
                f"have an answer, and {_from_to(changes['unanswerable'])} on the {unanswerable:,} "
                f"that have none. Never answering gets {if_silent:.1f}."
            )
        if losers := [cell for cell in comparison.cells if changes[cell.key].fell]:
            cell = min(losers, key=lambda cell: changes[cell.key].difference)
            were_wrong, wrong = (1000 - 10 * accuracy for accuracy in changes[cell.key][:2])
            sentences.append(
                f"Most was lost on the {rows_of(cell, self.columns)}: {wrong:.0f} in 1,000 are "
                f"wrong, up from {were_wrong:.0f}."
            )
        level = (changes.get(rate + BALANCED) for rate in (AT_NEW_RATE, AT_OLD_RATE))
        if (fallen := [c for c in level if c and c.fell]) and not changes[BALANCED].fell:
            sentences.append(_went("at equal false-positive rates, balanced accuracy", fallen[0]))
        return sentences

    def _remaining(self) -> list[str]:
        sentences = [
            f"Editing {_cue(entry['spec'])} still flips {flips['edited']:.0f}% of the "
            f"answers, where a neutral edit flips {flips['neutral']:.0f}%."
            for entry in self.comparison.stress_sets
            if leans(entry["after"]) and (flips := entry["after"]["flips"])
        ]
        if self.comparison.stress_sets and not sentences:
            sentences.append(
                "Editing the shortcut flips no more than a neutral edit, beyond noise."
            )
        after = self.comparison.after
        return sentences + _weak_spot(after, self.columns) + _false_alarms(after)

    def _few_cues(self) -> list[str]:
        return [
            f"The edit of {_cue(entry['spec'])} tries only {entry['cues']} word(s), and says "
            "nothing of others."
            for entry in self.comparison.stress_sets
            if 0 < entry.get("cues", 0) <= _FEW_CUES
        ]

    def _name(self, figure: str) -> str:
        if figure.startswith("flips/"):
            return f"the share of answers flipped by editing {_cue(figure.removeprefix('flips/'))}"
        return FIGURE_NAMES.get(figure, self.metric.replace("f1", "F1").replace("_", " "))


def points_of_one_model(scored: Scored, columns: Sequence[str], score: str) -> dict[str, str]:
    points = {"How it does": f"Its {score}."}
    if weak_spot := _weak_spot(scored, columns) + _false_alarms(scored):
        points["What remains"] = " ".join(weak_spot)
    return points


def _weak_spot(scored: Scored, columns: Sequence[str]) -> list[str]:
    """A group that is far behind the rest of its class, or else the worst."""
    if behind := far_behind(scored):
        cell, others = behind[0]
        return [f"The model {_errors(scored, cell, columns, others, verb='gets')}."]
    if not scored.problems or not (worst := worst_cell(scored.problems, scored.groups)):
        return []
    return [f"At its worst, the model {_errors(scored, worst, columns, verb='gets')}."]


def _false_alarms(scored: Scored) -> list[str]:
    """The least precise answer of a two-class problem, if it is wrong more often than right."""
    given = {
        problem.positive_name: problem.is_right[problem.answers == problem.positive]
        for problem in scored.problems
        if problem.positive is not None
    }
    given = {name: hits for name, hits in given.items() if len(hits) >= LEAST_ROWS}
    name = min(given, key=lambda name: given[name].mean(), default=None)
    if name is None or given[name].mean() >= 0.5:
        return []
    return [
        f"It answers “{shortened(name)}” for {len(given[name]):,} rows, and is right about only "
        f"{given[name].sum():,} of them."
    ]


def _errors(
    scored: Scored,
    cell: Cell,
    columns: Sequence[str],
    others: float | None = None,
    verb: str = "got",
) -> str:
    """`others` is the accuracy on the rest of the cell's class."""
    wrong = 100 - cell.accuracy(scored.problems)
    errors = f"{verb} {wrong:.0f}% of the {len(cell.rows):,} {rows_of(cell, columns)} wrong"
    if others is None:
        return errors
    return f"{errors}, against {100 - others:.0f}% of the other “{shortened(cell.label)}” rows"


def _cue(spec: str) -> str:
    """A shortcut's spec, with any file's name in place of its path."""
    return f"the shortcut “{shortened(without_folder(spec))}”"


def _went(name: str, change: Change) -> str:
    noise = "beyond" if change.rose or change.fell else "within"
    return (
        f"{name[0].upper()}{name[1:]} went {_from_to(change)}, which is {noise} noise (95% "
        f"interval {max(change.low, -100):+.1f} to {min(change.high, 100):+.1f})."
    )


def _from_to(change: Change) -> str:
    return f"from {change.before:.1f} to {change.after:.1f}"


def judged_on(scored: Scored, described: Mapping[str, Any]) -> str:
    sentences = [f"{len(scored.scores):,} rows of {shortened(Path(described['source']).name, 60)}."]
    classes = all_cells(scored.problems) if scored.problems else []
    if rare := [f"“{shortened(cell.label)}”" for cell in classes if not cell.counts]:
        sentences.append(f"Too few of them are {list_some(rare)} to judge that.")
    return " ".join([*sentences, *notes_on_input(described)])
