"""How well a bias-only model did, whether that is more than luck, and which ones repeat others."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from debias_jax.auditing import verdicts
from debias_jax.metrics.cells import Z_95
from debias_jax.shortcuts import specs

_FALSE_ALARM = 0.01
"""The chance of reporting anything at all when the labels are random."""
_LEAST_GAIN = 0.01
_COPY = 0.995
_SAME_PREDICTIONS = 0.7
"""The Cohen's kappa above which two shortcuts count as one."""
_PREFERENCE = {"column": 1.1, "field": 0.8}
"""Of two that count as one, a column is the cause, and a whole text only contains it."""


class Figure(NamedTuple):
    """A score from 0 to 1, as a gain over what no shortcut gets."""

    name: str
    baseline: float
    gain: float
    error: float
    """The gain's standard error."""

    @classmethod
    def of(cls, name: str, baseline: float, gains: np.ndarray) -> "Figure":
        """From each row's part in the gain."""
        return cls(
            name, float(baseline), float(gains.mean()), float(gains.std() / len(gains) ** 0.5)
        )

    @property
    def value(self) -> float:
        return round(self.baseline + self.gain, 12)

    @property
    def estimate(self) -> verdicts.Estimate:
        margin = Z_95 * self.error
        return verdicts.Estimate(self.gain, self.gain - margin, self.gain + margin)


class Check(NamedTuple):
    """One figure in the training file and in the test file, which may lack what it needs."""

    train: Figure
    test: Figure | None

    @property
    def verdict(self) -> verdicts.Verdict:
        return verdicts.judge(self.train.estimate, self.test.estimate) if self.test else "absent"


@dataclasses.dataclass(frozen=True)
class Trial:
    spec: str
    answers: Sequence[str]
    is_right: np.ndarray
    confidence: np.ndarray
    figures: Sequence[Figure]
    """Any of them can qualify it. The first is the fairest."""
    check: Check | None = None
    cues: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    also: list[str] = dataclasses.field(default_factory=list)

    @property
    def kind(self) -> str:
        return specs.split(self.spec)[0]

    @property
    def copies_label(self) -> bool:
        return self.kind == "column" and all(figure.value >= _COPY for figure in self.figures)

    def qualifying(self, trials: int) -> Figure | None:
        """The figure that luck would not explain, in so many trials."""
        needed = stats.norm.isf(_FALSE_ALARM / (2 * trials))
        return next((f for f in self.figures if f.gain > max(_LEAST_GAIN, needed * f.error)), None)


def merge_repeats(trials: Sequence[Trial]) -> list[Trial]:
    """One that repeats a likelier cause goes into that one's `also`."""

    def likelihood(trial: Trial) -> tuple[bool, float]:
        is_checked = trial.check is None or trial.check.test is not None
        return is_checked, trial.figures[0].gain * _PREFERENCE.get(trial.kind, 1)

    kept: list[Trial] = []
    for trial in sorted(trials, key=likelihood, reverse=True):
        if twin := next((cause for cause in kept if _repeats(trial, cause)), None):
            twin.also.append(trial.spec)
        else:
            kept.append(trial)
    return kept


def _repeats(trial: Trial, cause: Trial) -> bool:
    """Strong shortcuts agree by both being right. One that repeats another shares its errors."""
    if trial.copies_label != cause.copies_label:
        return False
    if {t.check.verdict for t in (trial, cause) if t.check} == {"holds", "breaks"}:
        return False
    errors = ~trial.is_right
    shared = 2 * np.sum(errors & ~cause.is_right) >= errors.sum()
    return bool(shared and _kappa(trial, cause) > _SAME_PREDICTIONS)


def _kappa(first: Trial, second: Trial) -> float:
    _, numbers = np.unique([*first.answers, *second.answers], return_inverse=True)
    ours, theirs = np.split(numbers, 2)
    chance = np.dot(
        *(np.bincount(side, None, numbers.max() + 1) / len(ours) for side in (ours, theirs))
    )
    return (np.mean(ours == theirs) - chance) / max(1 - chance, 1e-9)
