"""How well a bias-only model did, whether that is luck, and whether it holds elsewhere."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from debias_jax.data.shortcut import Shortcut
from debias_jax.metrics.intervals import Z_95

TransferStatus = Literal["holds", "breaks", "unclear", "absent"]

_KEPT = 0.5
"""The share of its strength that a cue must keep in another file, to hold there."""
_FALSE_ALARM = 0.01
"""The chance of reporting anything at all when the labels are random."""
_LEAST_GAIN = 0.01
_COPY = 0.995
_SAME_PREDICTIONS = 0.7
"""The Cohen's kappa above which two shortcuts count as one."""
_COLUMN_PREFERENCE, _WHOLE_TEXT_PREFERENCE = 1.1, 0.8
"""Of two that count as one, a column is the cause, and a whole text only contains it."""


class Strength(NamedTuple):
    """A strength, which is zero for chance, with its 95% interval."""

    value: float
    low: float
    high: float


def judge(train: Strength, test: Strength) -> TransferStatus:
    """Whether what predicts the label in one file still does in another.

    Training against real signal does harm, so `breaks` needs the whole interval on its side.
    """
    if test.value >= _KEPT * train.value and test.low > 0:
        return "holds"
    return "breaks" if train.low > 0 and test.high < _KEPT * train.value else "unclear"


def yules_q(both: float, with_cue: float, with_label: float, rows: float) -> Strength:
    """A cue's association with a label, from -1 to 1, given counts of rows.

    Unlike a share, it does not move when a class becomes commoner.
    """
    neither = rows - with_cue - with_label + both
    cells = np.array([both, with_cue - both, with_label - both, neither]) + 0.5
    log_odds_ratio = np.log(cells) @ [1, -1, -1, 1]
    margin = Z_95 * math.sqrt(np.sum(1 / cells))
    return Strength(*(math.tanh((log_odds_ratio + shift) / 2) for shift in (0, -margin, margin)))


class GainEstimate(NamedTuple):
    """A score from 0 to 1, as a gain over what no shortcut gets."""

    name: str
    baseline: float
    gain: float
    error: float
    """The gain's standard error."""

    @classmethod
    def of(cls, name: str, baseline: float, gains: np.ndarray) -> "GainEstimate":
        """The estimate from each row's part in the gain."""
        error = gains.std() / len(gains) ** 0.5
        return cls(name, float(baseline), float(gains.mean()), float(error))

    @property
    def value(self) -> float:
        return round(self.baseline + self.gain, 12)

    @property
    def strength(self) -> Strength:
        margin = Z_95 * self.error
        return Strength(self.gain, self.gain - margin, self.gain + margin)


class Check(NamedTuple):
    """One figure in the training file and in the test file, which may lack what it needs."""

    train: GainEstimate
    test: GainEstimate | None
    is_right: Mapping[int, bool]
    """By row of the test file."""

    @property
    def verdict(self) -> TransferStatus:
        return judge(self.train.strength, self.test.strength) if self.test else "absent"


@dataclasses.dataclass(frozen=True)
class Trial:
    """A shortcut's out-of-fold answers for the training rows, and their scores."""

    shortcut: Shortcut
    answers: Sequence[str]
    is_right: np.ndarray
    confidence: np.ndarray
    figures: Sequence[GainEstimate]
    """Any of them can qualify it. The first is the fairest."""
    check: Check | None = None
    cues: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    label: str | None = None
    """Which of several labels it was tried on."""
    also: list[str] = dataclasses.field(default_factory=list)

    @property
    def spec(self) -> str:
        return self.shortcut.spec

    @property
    def copies_label(self) -> bool:
        return bool(self.shortcut.columns) and all(f.value >= _COPY for f in self.figures)

    def qualifying(self, trials: int) -> GainEstimate | None:
        """The figure that luck would not explain, in so many trials."""
        needed = stats.norm.isf(_FALSE_ALARM / (2 * trials))
        return next((f for f in self.figures if f.gain > max(_LEAST_GAIN, needed * f.error)), None)


def merge_repeats(trials: Sequence[Trial]) -> list[Trial]:
    """Merges shortcuts that make the same predictions, into the `also` of the likeliest cause."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=_likelihood, reverse=True):
        if twin := next((cause for cause in kept if _repeats(trial, cause)), None):
            twin.also.append(trial.spec)
        else:
            kept.append(trial)
    return kept


def _likelihood(trial: Trial) -> tuple[bool, float]:
    gain = trial.figures[0].gain
    if trial.shortcut.columns:
        gain *= _COLUMN_PREFERENCE
    elif trial.shortcut.is_whole_text:
        gain *= _WHOLE_TEXT_PREFERENCE
    return trial.check is None or trial.check.test is not None, gain


def _repeats(trial: Trial, cause: Trial) -> bool:
    """Whether one shares another's errors too. Any two strong ones agree, by both being right."""
    if (trial.label, trial.copies_label) != (cause.label, cause.copies_label):
        return False
    if {t.check.verdict for t in (trial, cause) if t.check} == {"holds", "breaks"}:
        return False
    errors = ~trial.is_right
    if 2 * np.sum(errors & ~cause.is_right) < errors.sum():
        return False
    return cohen_kappa_score(trial.answers, cause.answers) > _SAME_PREDICTIONS
