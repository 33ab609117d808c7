"""Two models on the same rows: what differs beyond noise, and what a threshold would explain."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from debias_jax.metrics import intervals
from debias_jax.metrics.abstention import Abstention
from debias_jax.metrics.classes import auc_rows, error_rows, rated_groups
from debias_jax.metrics.decision import at_rates_of
from debias_jax.metrics.groups import LEAST_ROWS, Cell, Groups, all_cells, counted_cells
from debias_jax.metrics.intervals import Change, Paired, auc_change, mean_change
from debias_jax.metrics.problems import NEARLY_ALL, Problem

WORST, MEAN, BALANCED = "worst_group_accuracy", "mean_group_accuracy", "balanced_accuracy"
AT_OLD_RATE, AT_NEW_RATE = "at_old_rate/", "at_new_rate/"
"""Prefixes of the figures for which one model is moved to the other's false-positive rate.

A reader is moved to the other's rate of giving no answer.
"""

_NEAR_CHANCE = 5
_SAME_LOGIT = 0.01

Problems = Sequence[Problem]
Changes = dict[str, Change]


class Scored(NamedTuple):
    """How one model did on some rows."""

    scores: np.ndarray
    """Each row's, from 0 to 1."""
    problems: Problems = ()
    """A classifier's answers."""
    groups: Groups | None = None
    abstention: Abstention | None = None
    """A reader's."""

    @classmethod
    def of(cls, problems: Problems, groups: Groups | None = None) -> "Scored":
        return cls(np.mean([problem.is_right for problem in problems], axis=0), problems, groups)

    @property
    def has_probabilities(self) -> bool:
        return bool(self.problems) and self.problems[0].probabilities is not None

    @property
    def is_constant(self) -> bool:
        """Whether nearly all the rows of every class get the same answer."""
        if self.abstention:
            return self.abstention.is_constant
        varied = [problem for problem in self.problems if np.ptp(problem.gold)]
        return bool(varied) and all(
            (problem.answers[cell.rows] == np.bincount(problem.answers).argmax()).mean()
            >= NEARLY_ALL
            for problem in varied
            for cell in all_cells([problem])
        )


@dataclasses.dataclass(frozen=True)
class Comparison:
    """An old and a new model's paired differences, and what they amount to."""

    before: Scored
    after: Scored
    changes: Changes
    """By the figures' names in `metrics.json`. A model without classes has a `score`."""
    stress_sets: Sequence[Mapping[str, Any]] = ()
    """Each one's record, with what was measured of the models under `before` and `after`."""
    seeds: int = 1

    @classmethod
    def of(
        cls, pairs: Sequence[tuple[Scored, Scored]], stress_sets: Sequence[Mapping[str, Any]] = ()
    ) -> "Comparison":
        """`pairs` has the old and the new model of each seed. The first pair is the one shown."""
        by_seed = [_changes(before, after) for before, after in pairs]
        changes = {
            name: intervals.over_seeds([found[name] for found in by_seed if name in found])
            for name in by_seed[0]
        }
        changes |= {f"flips/{entry['spec']}": _flips(entry) for entry in stress_sets}
        return cls(*pairs[0], changes, stress_sets, len(pairs))

    @property
    def main(self) -> str:
        """The name of the figure that decides."""
        return next(name for name in (WORST, BALANCED, "score") if name in self.changes)

    @functools.cached_property
    def cells(self) -> list[Cell]:
        """The cells that count, or the classes if there are no groups."""
        problems = self.after.problems
        return counted_cells(problems, self.after.groups) if problems else []

    @property
    def fixed(self) -> np.ndarray:
        """The numbers of the rows that became right, in some label or in most of the answer."""
        return np.flatnonzero(self.after.scores - self.before.scores > self._least_step)

    @property
    def broken(self) -> np.ndarray:
        return np.flatnonzero(self.before.scores - self.after.scores > self._least_step)

    @property
    def gains(self) -> list[str]:
        """The figures that are better beyond noise, and not for a moved threshold."""
        if self.is_threshold_move or self.only_guesses:
            return []
        is_higher = self._rose(self.main) and not self._vanishes(self.main)
        names = [self.main] if is_higher else []
        names += ["auc"] if self._rose("auc") else []
        return names + [
            name
            for entry in self.stress_sets
            if leans(entry["before"]) and self.changes[name := f"flips/{entry['spec']}"].fell
        ]

    @property
    def losses(self) -> list[str]:
        """The figures for which the new model is worse. docs/compare.md states the rule."""
        gain = max((abs(self.changes[name].difference) for name in self.gains), default=0)
        names = [self.main, MEAN]
        if BALANCED in self.changes and -self.changes[BALANCED].difference > gain:
            names.append(BALANCED)
        if not gain and not self._rose(self.main):
            names.append("accuracy")
        # Rounding alone can reorder nearly tied rows when a bias is shifted.
        if not gain and not self.is_threshold_move:
            names.append("auc")
        lost = [n for n in dict.fromkeys(names) if n in self.changes and self.changes[n].fell]
        lost += [cell.key for cell in self.dropped_classes]
        return lost + [
            name
            for entry in self.stress_sets
            if leans(entry["after"]) and self.changes[name := f"flips/{entry['spec']}"].rose
        ]

    @functools.cached_property
    def dropped_classes(self) -> list[Cell]:
        """The classes that the old model answered often, at times rightly, and the new never."""
        old, new = self.before.problems, self.after.problems

        def times_answered(cell: Cell, problems: Problems) -> int:
            problem = problems[cell.problem]
            return int(np.sum(problem.answers == problem.gold[cell.rows[0]]))

        return [
            cell
            for cell in (all_cells(new) if new else ())
            if cell.is_right(old).any()
            and times_answered(cell, old) >= LEAST_ROWS
            and not times_answered(cell, new)
        ]

    @functools.cached_property
    def is_threshold_move(self) -> bool:
        """Whether the models differ, and the one that is behind could catch up by its threshold."""
        if AT_NEW_RATE + self.main not in self.changes:
            return False
        pairs = list(zip(self.before.problems, self.after.problems, strict=True))
        shifts = [new.log_probs - old.log_probs for old, new in pairs]
        shifts = [shift - shift[:, :1] for shift in shifts]
        if shifts and all(np.ptp(shift, axis=0).max() < _SAME_LOGIT for shift in shifts):
            return any(np.abs(shift).max() > _SAME_LOGIT for shift in shifts)
        moved = [name for name in (self.main, "accuracy") if _moved(self.changes.get(name))]
        return (
            bool(moved) and not _moved(self.changes.get("auc")) and all(map(self._vanishes, moved))
        )

    @property
    def still_flips(self) -> bool:
        """Whether the new model leans on the shortcut of any stress set."""
        return any(leans(entry["after"]) for entry in self.stress_sets)

    @property
    def only_guesses(self) -> bool:
        """Whether the new model only guesses, which evens out the groups and mends nothing."""
        if not self.after.problems or self._rose(BALANCED):
            return False
        chance = 100 / max(len(np.unique(problem.gold)) for problem in self.after.problems)
        return chance < 100 and self.changes[BALANCED].after < chance + _NEAR_CHANCE

    def _vanishes(self, name: str) -> bool:
        """Whether most of a figure's change is gone at equal false-positive rates."""
        if AT_NEW_RATE + name not in self.changes:
            return False
        change = self.changes[name]
        level = self.changes[(AT_NEW_RATE if change.rose else AT_OLD_RATE) + name]
        remains = level.rose if change.rose else level.fell
        return not remains and level.difference / change.difference < 0.5

    def _rose(self, name: str) -> bool:
        return name in self.changes and self.changes[name].rose

    @property
    def _least_step(self) -> float:
        return 0 if self.after.problems else 0.5


def leans(measured: Mapping[str, Any]) -> bool:
    """Whether a shortcut's edit flips more answers than a neutral edit does, beyond noise."""
    return bool(measured["excess_interval"][0] > 0)


def _moved(change: Change | None) -> bool:
    return change is not None and (change.rose or change.fell)


def _changes(before: Scored, after: Scored) -> Changes:
    if not after.problems:
        return _changes_without_classes(before, after)
    old, new, groups = before.problems, after.problems, after.groups
    cells = counted_cells(new, groups) if groups else []
    changes = _accuracies(old, new, cells)
    is_ranked = before.has_probabilities and after.has_probabilities
    if is_ranked:
        new_moved = list(map(at_rates_of, old, new))
        old_moved = list(map(at_rates_of, new, old))
        changes |= _aucs(old, new)
        changes |= {AT_OLD_RATE + k: v for k, v in _accuracies(old, new_moved, cells).items()}
        changes |= {AT_NEW_RATE + k: v for k, v in _accuracies(old_moved, new, cells).items()}
    return changes | _group_rates(old, new, groups, is_ranked=is_ranked) if groups else changes


def _changes_without_classes(before: Scored, after: Scored) -> Changes:
    def change(old: np.ndarray, new: np.ndarray, rows: np.ndarray) -> Change:
        return mean_change([Paired(rows, old[rows], new[rows])])

    every = np.arange(len(after.scores))
    changes = {"score": change(before.scores, after.scores, every)}
    old, new = before.abstention, after.abstention
    if old is None or new is None:
        return changes
    changes |= {name: change(before.scores, after.scores, r) for name, r in new.parts.items()}
    old_moved, new_moved = old.at_rate_of(new), new.at_rate_of(old)
    if old_moved is None or new_moved is None or old.abstains.sum() == new.abstains.sum():
        return changes
    return changes | {
        f"{AT_OLD_RATE}score": change(before.scores, new_moved, every),
        f"{AT_NEW_RATE}score": change(old_moved, after.scores, every),
    }


def _accuracies(old: Problems, new: Problems, cells: Sequence[Cell]) -> Changes:
    def paired(cell: Cell) -> Paired:
        return Paired(cell.rows, cell.is_right(old), cell.is_right(new))

    classes = all_cells(new)
    every = Paired(np.arange(len(new[0].gold)), Scored.of(old).scores, Scored.of(new).scores)
    changes = {"accuracy": mean_change([every]), BALANCED: mean_change(list(map(paired, classes)))}
    if sets := list(map(paired, cells)):
        changes |= {WORST: intervals.least_change(sets), MEAN: mean_change(sets)}
    return changes | {cell.key: mean_change([paired(cell)]) for cell in (*classes, *cells)}


def _aucs(old: Problems, new: Problems) -> Changes:
    """Of each class against the rest, or of the positive one if there are two, and their mean."""
    sides = {}
    for first, second in zip(old, new, strict=True):
        present = np.unique(second.gold)
        for place in present if len(present) > 1 else ():
            if second.positive in (None, place):
                rows = np.flatnonzero(second.gold == place), np.flatnonzero(second.gold != place)
                sides[second.names[place]] = _placed(
                    first.ranking(place), second.ranking(place), rows
                )
    changes = {f"auc/{name}": auc_change(pair) for name, pair in sides.items()}
    every = [side for pair in sides.values() for side in pair]
    return changes | {"auc": auc_change(every)} if every else {}


def _group_rates(old: Problems, new: Problems, groups: Groups, *, is_ranked: bool) -> Changes:
    changes = {}
    for group, number in rated_groups(new, groups):
        first, second, members = old[number], new[number], groups.members(group)
        prefix = f"group/{group}/{second.positive_name}"
        for name, rows in error_rows(second, members).items():
            errors = Paired(rows, ~first.is_right[rows], ~second.is_right[rows])
            changes[f"{prefix}/{name}"] = mean_change([errors])
        for name, sides in auc_rows(second, members).items() if is_ranked else ():
            changes[f"{prefix}/{name}"] = auc_change(
                _placed(first.ranking(), second.ranking(), sides)
            )
    return changes


def _placed(old: np.ndarray, new: np.ndarray, sides: tuple[np.ndarray, np.ndarray]) -> list[Paired]:
    """Both rankings' placements, of the positives and then of the negatives."""
    before, after = (intervals.placements(*(ranks[rows] for rows in sides)) for ranks in (old, new))
    return list(map(Paired, sides, before, after))


def _flips(entry: Mapping[str, Any]) -> Change:
    rows = np.arange(entry["rows"])
    flips = (np.array(entry[side]["row_flips"]["edited"]) for side in ("before", "after"))
    return mean_change([Paired(rows, *flips)])
