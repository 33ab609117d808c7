"""Whether to ship a model, and why: what was wrong, what changed, the price, and what remains."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from debias_jax.metrics.comparison import (
    BALANCED,
    WORST,
    Comparison,
    leans,
)
from debias_jax.metrics.groups import (
    LEAST_ROWS,
    WITH_CUE,
    WITHOUT_CUE,
    all_cells,
    counted_cells,
    lagging_cells,
)
from debias_jax.reports.document import Banner, Section, shortened
from debias_jax.reports.story import FIGURE_NAMES, Story, far_behind, judged_on, points_of_one_model
from debias_jax.runs.evaluation import read_scored
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings
from debias_jax.storage.migrations import migrate_reliance, read_versioned
from debias_jax.sweeps.compare import SeedGroup

_MOST_PRICE = 1 / 3
"""The share of its overall score that debiasing may cost before that is harm."""
_FAR_BELOW_CHANCE = 0.6


class Conclusion(enum.StrEnum):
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
    Conclusion.HELPED: "Ship this model rather than the one before: debiasing helped.",
    Conclusion.STILL_LEANS: "Debiasing helped, but the model still leans on the shortcut. Ship it "
    "only if you can accept what remains.",
    Conclusion.NO_GAIN: "There is no reason to prefer this model: no gain is beyond noise.",
    Conclusion.THRESHOLD_MOVED: "There is no reason to prefer this model: only the threshold "
    "moved.",
    Conclusion.UNPROVEN: "Do not ship yet: debiasing has a price, and these rows do not show that "
    "it pays. Score it on more rows where the shortcut fails.",
    Conclusion.DID_HARM: "Do not ship this model: debiasing did harm.",
    Conclusion.CONSTANT: "Do not ship this model: its answer is constant.",
    Conclusion.TOO_FEW_ROWS: "Too few rows to judge whether to ship this model.",
    Conclusion.NOT_COMPARED: "There is no model from before to compare this one with.",
}
_OF_MENDED = _OF_RUN | {
    Conclusion.HELPED: "Ship the mended model in place of the original: mending helped.",
    Conclusion.STILL_LEANS: "Mending helped, but the model still leans on the shortcut. Ship it in "
    "place of the original if you can accept the price and what remains.",
    Conclusion.NO_GAIN: "Keep the original: mending gained nothing beyond noise.",
    Conclusion.THRESHOLD_MOVED: "Keep the original: only the threshold moved.",
    Conclusion.UNPROVEN: "Keep the original for now: these rows do not show that mending is worth "
    "its price. Score both on more rows that have the shortcut.",
    Conclusion.DID_HARM: "Keep the original: mending did harm.",
    Conclusion.CONSTANT: "Keep the original: this model's answer is constant.",
    Conclusion.TOO_FEW_ROWS: "Keep the original for now: there are too few rows to judge.",
}
_UNCHANGED = (
    "Keep the original: this model is the original, unchanged, since its strength is 0. To try "
    "again, give more rows, or set --config.strength and compare the result."
)
_OF_TWO_MODELS = {
    Conclusion.HELPED: "The new model is better.",
    Conclusion.STILL_LEANS: "The new model is better, but it still leans on a cue or a group.",
    Conclusion.NO_GAIN: "The new model is neither better nor worse beyond noise.",
    Conclusion.THRESHOLD_MOVED: "The new model is no better: only the threshold moved.",
    Conclusion.DID_HARM: "Do not ship the new model: it is worse.",
    Conclusion.CONSTANT: "Do not ship the new model: its answer is constant.",
    Conclusion.TOO_FEW_ROWS: "Too few rows to judge the groups. Overall, the new model is no "
    "worse.",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A judgement that code can test, with the sentences that a page opens with."""

    outcome: Conclusion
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
            "good" if self.outcome is Conclusion.HELPED else "mixed"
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
    became_constant = outcome is Conclusion.CONSTANT and not comparison.before.is_constant
    is_worse = bool(comparison.losses) or became_constant
    headline = _OF_TWO_MODELS[outcome]
    if is_worse and outcome is Conclusion.THRESHOLD_MOVED:
        headline = (
            "Do not ship the new model as it is: only the threshold moved, and for the worse."
        )
    story = Story(comparison, columns, "The old model", metric)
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
        outcome = Conclusion.CONSTANT if scored.is_constant else Conclusion.NOT_COMPARED
        points = points_of_one_model(
            scored, columns, f"{metric} is {folder.metrics()[split][metric]:.1f}"
        )
        points["Judged on"] = judged_on(scored, described)
    else:
        outcome = _outcome_of_run(folder, comparison, sets)
        old_model = "The original" if folder.original.is_started else "Before, the model"
        story = Story(comparison, columns, old_model, metric)
        points = story.points(described)
        if folder.original.is_started and folder.baseline.is_finished:
            points["What changed"] += " " + story.control(read_scored(folder.baseline, split))
        if doubt := _doubt_of_mending(folder, comparison):
            points["Judged on"] += f" {doubt}"
            is_gain = outcome in (Conclusion.HELPED, Conclusion.STILL_LEANS)
            outcome = Conclusion.UNPROVEN if is_gain else outcome
        points["What it cost"] += _price_in_domain(folder, sets) + _risk_of_blindness(folder)
        points["Judged on"] += _noise_left_out(folder.settings(), split, comparison.seeds)
    if rival := _beside_linear(folder, split):
        points["What remains"] = f"{points.get('What remains', '')} {rival}".strip()
    is_worse = outcome in (Conclusion.DID_HARM, Conclusion.CONSTANT)
    headline = (_OF_MENDED if folder.original.is_started else _OF_RUN)[outcome]
    if outcome is Conclusion.NOT_COMPARED and folder.candidates.is_dir():
        headline = "This is the plain model, since tuning found none that is better."
    if comparison and comparison.still_flips and outcome is not Conclusion.STILL_LEANS:
        headline += " The model still leans on the shortcut."
    if folder.strength.exists() and read_versioned(folder.strength)["strength"] == 0:
        headline = _UNCHANGED
    return Verdict(outcome, is_worse, headline, points)


def sets_by_rank(folder: RunFolder) -> list[str]:
    """The run's scored sets, the shifted ones first. The verdict judges the first."""
    seed_group = SeedGroup.of("", [folder])
    return sorted(seed_group.scored_sets, key=seed_group.settings.is_in_domain)


def seed_pairs(folder: RunFolder) -> list[tuple[RunFolder, RunFolder]]:
    """Each seed's original or baseline, and its model, or nothing if the run has neither."""
    runs = [folder, *folder.other_seeds] if folder.before.is_finished else []
    return [(run.before, run) for run in runs if run.before.is_finished]


def reliance_of(folder: RunFolder) -> dict[str, Any]:
    """What `fit` measured on the stress sets, which may be nothing."""
    nothing: dict[str, Any] = {"models": {}, "stress_sets": [], "not_editable": []}
    return (
        migrate_reliance(read_versioned(folder.reliance)) if folder.reliance.exists() else nothing
    )


def compare_run(folder: RunFolder, split: str) -> Comparison | None:
    """The run against its baseline, over all its seeds."""
    pairs = [(read_scored(old, split), read_scored(new, split)) for old, new in seed_pairs(folder)]
    stress_sets = [entry for entry in reliance_of(folder)["stress_sets"] if "before" in entry]
    return Comparison.of(pairs, stress_sets) if pairs else None


def _outcome(comparison: Comparison, gains: Sequence[str]) -> Conclusion:
    after = comparison.after
    if after.is_constant:
        return Conclusion.CONSTANT
    if comparison.is_threshold_move:
        return Conclusion.THRESHOLD_MOVED
    if comparison.losses:
        return Conclusion.DID_HARM
    is_too_small = not comparison.cells and (after.problems or len(after.scores) < LEAST_ROWS)
    if is_too_small and not any(name.startswith("flips/") for name in gains):
        return Conclusion.TOO_FEW_ROWS
    if not gains:
        return Conclusion.NO_GAIN
    return (
        Conclusion.STILL_LEANS if comparison.still_flips or far_behind(after) else Conclusion.HELPED
    )


def _outcome_of_run(folder: RunFolder, comparison: Comparison, sets: Sequence[str]) -> Conclusion:
    """Two trainings always differ a little, so a gain counts only if there was a fault to mend."""
    gains = [name for name in comparison.gains if name != "auc"]
    outcome = _outcome(comparison, gains if _had_fault(folder, comparison, sets) else [])
    is_in_domain = folder.settings().is_in_domain(sets[0])
    if outcome is Conclusion.DID_HARM and _is_only_price(comparison, is_in_domain=is_in_domain):
        return Conclusion.UNPROVEN
    return outcome


def _doubt_of_mending(folder: RunFolder, comparison: Comparison) -> str | None:
    """A sentence, if these rows could not have shown the harm that mending is likeliest to do."""
    if not (folder.original.is_started and comparison.after.problems):
        return None
    chance = 100 / len(comparison.after.problems[0].classes)
    if (before := comparison.changes[BALANCED].before) < _FAR_BELOW_CHANCE * chance:
        return (
            f"The original's balanced accuracy is {before:.1f}, which is far below chance, so its "
            "labels may be matched wrongly. Check --label_map."
        )
    labels = folder.signal_labels()
    groups = comparison.after.groups
    if not labels or groups is None or not {*groups.names} <= {WITH_CUE, WITHOUT_CUE}:
        return None
    cells = all_cells(comparison.after.problems, groups)
    if any(cell.counts and cell.group == WITH_CUE and cell.label in labels for cell in cells):
        return None
    return (
        f"The cues do go with “{shortened(labels[0])}” in the training rows, and too few such rows "
        "are here to show whether the model still recognises them."
    )


def _risk_of_blindness(folder: RunFolder) -> str:
    """Sentences to add, if the cues that were trained against are also signal."""
    if not (labels := folder.signal_labels()):
        return ""
    return (
        f" Expect it to miss more “{shortened(labels[0])}” rows that only their cue marks, as with "
        "polite hate of a group. Most files have too few to show that, so compare on such rows."
    )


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
    for _, problems, groups, _ in (read_scored(folder.before, split) for split in sets):
        if groups is not None:
            if lagging_cells(problems, groups):
                return True
            # Where each class is in a group of its own, it has no other rows to lag behind.
            cells = counted_cells(problems, groups)
            could_show |= (
                not len(cells) == len({c.label for c in cells}) == len({c.group for c in cells})
            )
    return not could_show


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
    seed_group = SeedGroup.of("", [folder])
    if not (homes := [split for split in sets[1:] if seed_group.settings.is_in_domain(split)]):
        return ""
    metric = seed_group.metric(homes[0])
    before, after = (run.metrics()[homes[0]][metric] for run in (folder.before, folder))
    return f" On rows like the training data, {metric} went from {before:.1f} to {after:.1f}."


def _beside_linear(folder: RunFolder, split: str) -> str | None:
    """A sentence, only if the simpler model is the better one."""
    figures = folder.metrics()[split]
    linear = folder.linear.metrics().get(split, {}) if folder.linear.is_finished else {}
    key = WORST if WORST in figures else "accuracy"
    if key not in linear or linear[key] <= figures[key]:
        return None
    return f"A linear model's {FIGURE_NAMES[key]} is higher, at {linear[key]:.1f}."
