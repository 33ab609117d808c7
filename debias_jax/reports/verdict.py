"""Whether to ship a model, and why: what was wrong, what changed, the price, and what remains."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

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
from debias_jax.metrics.groups import LEAST_ROWS, Cell, counted_cells, lagging_cells, worst_cell
from debias_jax.metrics.intervals import Change
from debias_jax.reports.document import Banner, Section, shortened
from debias_jax.reports.panel import rows_of
from debias_jax.reports.sections import notes_on_input
from debias_jax.runs.evaluation import read_scored
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings
from debias_jax.storage.migrations import read_versioned
from debias_jax.sweeps.compare import SeedGroup

_NAMES = {
    WORST: "accuracy in the worst group",
    MEAN: "the mean accuracy over the groups",
    BALANCED: "balanced accuracy",
    "accuracy": "accuracy",
    "auc": "AUC",
}
_WIDE_GAP = 10
"""In points. A group that lags by less may only be harder than the others."""
_MOST_PRICE = 1 / 3
"""The share of its overall score that debiasing may cost before that is harm."""


class Outcome(enum.StrEnum):
    """What a verdict comes to."""

    HELPED = "helped"
    STILL_LEANS = "helped_but_still_leans"
    NO_GAIN = "no_gain"
    THRESHOLD_MOVED = "only_the_threshold_moved"
    UNPROVEN = "unproven"
    """The rows show the usual price of debiasing, and no gain that pays for it."""
    DID_HARM = "did_harm"
    CONSTANT = "constant"
    TOO_FEW_ROWS = "too_few_rows"
    NOT_COMPARED = "not_compared"


_OF_RUN = {
    Outcome.HELPED: "Ship this model rather than the one before: debiasing helped.",
    Outcome.STILL_LEANS: "Debiasing helped, but the model still leans on the shortcut. Ship it "
    "only if you can accept what remains.",
    Outcome.NO_GAIN: "There is no reason to prefer this model: no gain is beyond noise.",
    Outcome.THRESHOLD_MOVED: "There is no reason to prefer this model: only the threshold moved.",
    Outcome.UNPROVEN: "Do not ship yet: debiasing has a price, and these rows do not show that it "
    "pays. Score it on more rows where the shortcut fails.",
    Outcome.DID_HARM: "Do not ship this model: debiasing did harm.",
    Outcome.CONSTANT: "Do not ship this model: its answer is constant.",
    Outcome.TOO_FEW_ROWS: "Too few rows to judge whether to ship this model.",
    Outcome.NOT_COMPARED: "There is no model from before to compare this one with.",
}
_OF_TWO_MODELS = {
    Outcome.HELPED: "The new model is better.",
    Outcome.STILL_LEANS: "The new model is better, but it still leans on a cue or a group.",
    Outcome.NO_GAIN: "The new model is neither better nor worse beyond noise.",
    Outcome.THRESHOLD_MOVED: "The new model is no better: only the threshold moved.",
    Outcome.DID_HARM: "Do not ship the new model: it is worse.",
    Outcome.CONSTANT: "Do not ship the new model: its answer is constant.",
    Outcome.TOO_FEW_ROWS: "Too few rows to judge the groups. Overall, the new model is no worse.",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A judgement that code can test, with the sentences that a page opens with."""

    outcome: Outcome
    is_worse: bool
    """Whether the model fails as a replacement: `export` refuses it, and `compare` exits with 1."""
    headline: str
    points: Mapping[str, str]
    """The grounds, by heading."""

    @property
    def sentences(self) -> list[str]:
        return [self.headline, *(f"{title}: {text}" for title, text in self.points.items())]

    def as_record(self) -> dict[str, Any]:
        """The verdict as JSON holds it."""
        return dataclasses.asdict(self) | {"outcome": self.outcome.value}

    def section(self) -> Section:
        tone: Literal["good", "mixed", "bad"] = (
            "good" if self.outcome is Outcome.HELPED else "mixed"
        )
        banner = Banner(self.headline, "bad" if self.is_worse else tone, self.points)
        return Section("", [banner], in_terminal=True)


def of_comparison(
    comparison: Comparison, columns: Sequence[str], described: Mapping[str, Any], metric: str
) -> Verdict:
    """The verdict on a new model beside an old one.

    Args:
        columns: The columns that the groups are from.
        described: The input, as `Split.describe` gives it.
        metric: What a model without classes is scored by.
    """
    outcome = _outcome(comparison, comparison.gains)
    became_constant = outcome is Outcome.CONSTANT and not comparison.before.is_constant
    is_worse = bool(comparison.losses) or became_constant
    headline = _OF_TWO_MODELS[outcome]
    if is_worse and outcome is Outcome.THRESHOLD_MOVED:
        headline = (
            "Do not ship the new model as it is: only the threshold moved, and for the worse."
        )
    story = _Story(comparison, columns, "The old model", metric)
    return Verdict(outcome, is_worse, headline, story.points(described))


def of_run(folder: RunFolder) -> Verdict | None:
    """The verdict on a run beside its baseline, or None if it is unfinished or scored no set."""
    if not folder.is_finished or not (sets := sets_by_rank(folder)):
        return None
    split, record = sets[0], folder.record()
    columns, described = record.get("group_columns", ()), record["inputs"][split]
    metric = SeedGroup.of("", [folder]).metric(split)
    if (comparison := compare_run(folder, split)) is None:
        scored = read_scored(folder, split)
        outcome = Outcome.CONSTANT if scored.is_constant else Outcome.NOT_COMPARED
        points = _alone(scored, columns, f"{metric} is {folder.metrics()[split][metric]:.1f}")
        points["Judged on"] = _judged_on(scored, described)
    else:
        outcome = _outcome_of_run(folder, comparison, sets)
        story = _Story(comparison, columns, "Before, the model", metric)
        points = story.points(described)
        points["What it cost"] += _price_in_domain(folder, sets)
        points["Judged on"] += _noise_left_out(folder.settings(), split, comparison.seeds)
    if rival := _beside_linear(folder, split):
        points["What remains"] = f"{points.get('What remains', '')} {rival}".strip()
    is_worse = outcome in (Outcome.DID_HARM, Outcome.CONSTANT)
    headline = _OF_RUN[outcome]
    if comparison and comparison.still_flips and outcome is not Outcome.STILL_LEANS:
        headline += " The model still leans on the shortcut."
    return Verdict(outcome, is_worse, headline, points)


def sets_by_rank(folder: RunFolder) -> list[str]:
    """The run's scored sets, the shifted ones first. The verdict judges the first."""
    arm = SeedGroup.of("", [folder])
    return sorted(arm.scored_sets, key=arm.settings.is_in_domain)


def seed_pairs(folder: RunFolder) -> list[tuple[RunFolder, RunFolder]]:
    """Each seed's baseline and model, or nothing if the run has no baseline."""
    runs = [folder, *folder.other_seeds] if folder.baseline.is_finished else []
    return [(run.baseline, run) for run in runs if run.baseline.is_finished]


def reliance_of(folder: RunFolder) -> dict[str, Any]:
    """What `fit` measured on the stress sets, which may be nothing."""
    nothing: dict[str, Any] = {"models": {}, "stress_sets": [], "not_editable": []}
    return read_versioned(folder.reliance) if folder.reliance.exists() else nothing


def compare_run(folder: RunFolder, split: str) -> Comparison | None:
    """The run against its baseline, over all its seeds."""
    pairs = [(read_scored(old, split), read_scored(new, split)) for old, new in seed_pairs(folder)]
    stress_sets = [entry for entry in reliance_of(folder)["stress_sets"] if "before" in entry]
    return Comparison.of(pairs, stress_sets) if pairs else None


def _outcome(comparison: Comparison, gains: Sequence[str]) -> Outcome:
    after = comparison.after
    if after.is_constant:
        return Outcome.CONSTANT
    if comparison.is_threshold_move:
        return Outcome.THRESHOLD_MOVED
    if comparison.losses:
        return Outcome.DID_HARM
    is_too_small = not comparison.cells and (after.problems or len(after.scores) < LEAST_ROWS)
    if is_too_small and not any(name.startswith("flips/") for name in gains):
        return Outcome.TOO_FEW_ROWS
    if not gains:
        return Outcome.NO_GAIN
    return Outcome.STILL_LEANS if comparison.still_flips or _far_behind(after) else Outcome.HELPED


def _outcome_of_run(folder: RunFolder, comparison: Comparison, sets: Sequence[str]) -> Outcome:
    """Two trainings always differ a little, so a gain counts only if there was a fault to mend."""
    gains = [name for name in comparison.gains if name != "auc"]
    outcome = _outcome(comparison, gains if _had_fault(folder, comparison, sets) else [])
    is_in_domain = folder.settings().is_in_domain(sets[0])
    if outcome is Outcome.DID_HARM and _is_only_price(comparison, is_in_domain=is_in_domain):
        return Outcome.UNPROVEN
    return outcome


def _is_only_price(comparison: Comparison, *, is_in_domain: bool) -> bool:
    """Whether the losses are what debiasing costs overall, on rows where the shortcut holds."""
    overall = comparison.changes[BALANCED if comparison.after.problems else "score"]
    could_be_price = not comparison.gains if comparison.main == WORST else is_in_domain
    return (
        could_be_price
        and all(name in ("accuracy", BALANCED, "auc", "score") for name in comparison.losses)
        and overall.after > (1 - _MOST_PRICE) * overall.before
        and not comparison.only_guesses
    )


def _had_fault(folder: RunFolder, comparison: Comparison, sets: Sequence[str]) -> bool:
    """Whether the baseline leans on the shortcut or fails a group, or nothing could show it."""
    if any(leans(entry["before"]) for entry in comparison.stress_sets):
        return True
    could_show = False
    for _, problems, groups in (read_scored(folder.baseline, split) for split in sets):
        if groups is not None:
            if lagging_cells(problems, groups):
                return True
            # Where each class is in a group of its own, it has no other rows to lag behind.
            cells = counted_cells(problems, groups)
            could_show |= (
                not len(cells) == len({c.label for c in cells}) == len({c.group for c in cells})
            )
    return not could_show


def _far_behind(scored: Scored) -> list[tuple[Cell, float]]:
    lagging = lagging_cells(scored.problems, scored.groups) if scored.groups else []
    return [(c, rest) for c, rest in lagging if rest - c.accuracy(scored.problems) >= _WIDE_GAP]


@dataclasses.dataclass(frozen=True)
class _Story:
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
            "Judged on": [_judged_on(self.comparison.after, described)],
        }
        return {title: " ".join(sentences) for title, sentences in points.items() if sentences}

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
        others = dict.fromkeys(["auc", *comparison.losses, *comparison.gains])
        return sentences + [
            _went(self._name(name), changes[name])
            for name in others
            if name != main and name in changes
        ]

    def _cost(self) -> list[str]:
        comparison, changes = self.comparison, self.comparison.changes
        fixed, broken = (
            1000 * len(rows) / len(comparison.after.scores)
            for rows in (comparison.fixed, comparison.broken)
        )
        overall = "accuracy" if "accuracy" in changes else "score"
        sentences = [
            f"Of every 1,000 rows, {fixed:.0f} were fixed and {broken:.0f} were broken, and "
            f"{self._name(overall)} went {_from_to(changes[overall])}."
        ]
        if losers := [cell for cell in comparison.cells if changes[cell.key].fell]:
            cell = min(losers, key=lambda cell: changes[cell.key].difference)
            were_wrong, wrong = (1000 - 10 * accuracy for accuracy in changes[cell.key][:2])
            sentences.append(
                f"Most was lost on the {rows_of(cell, self.columns)}: {wrong:.0f} in 1,000 are "
                f"wrong, up from {were_wrong:.0f}."
            )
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
        return sentences + _weak_spot(self.comparison.after, self.columns)

    def _name(self, figure: str) -> str:
        if figure.startswith("flips/"):
            return f"the share of answers flipped by editing {_cue(figure.removeprefix('flips/'))}"
        return _NAMES.get(figure, self.metric.replace("f1", "F1").replace("_", " "))


def _alone(scored: Scored, columns: Sequence[str], score: str) -> dict[str, str]:
    points = {"How it does": f"Its {score}."}
    if weak_spot := _weak_spot(scored, columns):
        points["What remains"] = " ".join(weak_spot)
    return points


def _weak_spot(scored: Scored, columns: Sequence[str]) -> list[str]:
    """A group that is far behind the rest of its class, or else the worst."""
    if behind := _far_behind(scored):
        cell, others = behind[0]
        return [f"The model {_errors(scored, cell, columns, others, verb='gets')}."]
    if not scored.problems or not (worst := worst_cell(scored.problems, scored.groups)):
        return []
    return [f"At its worst, the model {_errors(scored, worst, columns, verb='gets')}."]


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
    kind, colon, argument = spec.partition(":")
    name = Path(argument).name if Path(argument).is_absolute() else argument
    return f"the shortcut “{shortened(kind + colon + name)}”"


def _went(name: str, change: Change) -> str:
    noise = "beyond" if change.rose or change.fell else "within"
    return (
        f"{name[0].upper()}{name[1:]} went {_from_to(change)}, which is {noise} noise (95% "
        f"interval {change.low:+.1f} to {change.high:+.1f})."
    )


def _from_to(change: Change) -> str:
    return f"from {change.before:.1f} to {change.after:.1f}"


def _judged_on(scored: Scored, described: Mapping[str, Any]) -> str:
    sentences = [f"{len(scored.scores):,} rows of {shortened(Path(described['source']).name, 60)}."]
    return " ".join([*sentences, *notes_on_input(described)])


def _noise_left_out(settings: Settings, split: str, seeds: int) -> str:
    """Sentences to add on what the intervals do not cover."""
    note = " Each model was trained once, so the intervals leave out the noise of training."
    if seeds > 1:
        note = f" The intervals include the noise of training, over {seeds} seeds."
    if settings.makes_choices and settings.choosing_split == split:
        note += " The threshold or the last step was chosen on these rows, which flatters both."
    return note


def _price_in_domain(folder: RunFolder, sets: Sequence[str]) -> str:
    """A sentence to add, if the judged set is shifted and another is not."""
    arm = SeedGroup.of("", [folder])
    if not (homes := [split for split in sets[1:] if arm.settings.is_in_domain(split)]):
        return ""
    metric = arm.metric(homes[0])
    before, after = (run.metrics()[homes[0]][metric] for run in (folder.baseline, folder))
    return f" On rows like the training data, {metric} went from {before:.1f} to {after:.1f}."


def _beside_linear(folder: RunFolder, split: str) -> str | None:
    """A sentence, only if the simpler model is the better one."""
    figures = folder.metrics()[split]
    linear = folder.linear.metrics().get(split, {}) if folder.linear.is_finished else {}
    key = WORST if WORST in figures else "accuracy"
    if key not in linear or linear[key] <= figures[key]:
        return None
    return f"A linear model's {_NAMES[key]} is higher, at {linear[key]:.1f}."
