"""Which edited rows must be scored as their neutral twins are, and which may feel their cue.

A cue that is only a shortcut must change nothing. One that is also signal, as an identity is in
abuse, must not make a harmless sentence toxic, but may still tip one that is hostile already.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from debias_jax.data.shortcut import Pair
from debias_jax.parts import Encoded
from debias_jax.parts.method import Teacher, Workshop

_NOTABLE_PUSH = 0.1
"""Of the most that the cues raise any class."""
_ONE_WAY = 0.5
"""Of how far the cues move a class either way, what must be left when the two ways cancel."""
_STANDARD_ERRORS, _FOR_THE_FIRST = 2, 3
"""Unless some class is that far beyond chance, the cues are signal for none."""
_CLEAR_SHARE = 0.92
"""Of the sentences without the class, those that count as clear of it. The rest are in doubt."""
_HOSTILE = 0.1
"""The chance of the class from which a cue may tip a sentence of a row that has it."""
_SURE = 0.88
_CORRECTED_MARGIN, _CLEAR_LEAD = 1.0, 2.5


class Edits(NamedTuple):
    """A teacher's log-probabilities, and the gold: `[rows, classes]` or `[rows, labels, 2]`."""

    edited: np.ndarray
    neutral: np.ndarray
    gold: np.ndarray
    """That of the row which a sentence came from."""

    @classmethod
    def of(cls, pairs: Sequence[Pair], workshop: Workshop, teacher: Teacher) -> "Edits":
        rows = workshop.encode(in_turn(pairs))
        return cls.of_scores(np.array(teacher(rows)), rows)

    @classmethod
    def of_scores(cls, scores: np.ndarray, rows: Encoded) -> "Edits":
        """From rows that are `in_turn`."""
        return cls(scores[::2], scores[1::2], rows.gold()[::2])

    @property
    def moves(self) -> np.ndarray:
        """The most that each edit changes a probability."""
        return _most(np.abs(np.exp(self.edited) - np.exp(self.neutral)))

    def signal(self, real_gold: np.ndarray, has_cue: np.ndarray) -> np.ndarray:
        """The classes that the cues raise in the teacher, and that real rows with one have more.

        Cues that pull both ways, as countries do in sentiment, are signal for neither.
        """
        shifts = np.exp(self.edited) - np.exp(self.neutral)
        push = shifts.mean(axis=0)
        if has_cue.all() or not has_cue.any():
            return np.zeros(push.shape, bool)
        gap = real_gold[has_cue].mean(axis=0) - real_gold[~has_cue].mean(axis=0)
        error = real_gold.std(axis=0) * np.sqrt(1 / has_cue.sum() + 1 / (~has_cue).sum())
        is_raised = push > np.maximum(_NOTABLE_PUSH * push.max(), _ONE_WAY * abs(shifts).mean(0))
        return is_raised & (gap > _STANDARD_ERRORS * error) & np.any(gap > _FOR_THE_FIRST * error)

    def pairing(self, is_signal: np.ndarray) -> "Pairing":
        """With no class that the cues are signal for, every edit is paired."""
        chance = _most(np.where(is_signal, np.exp(self.neutral), 0))
        has_class = _most(self.gold & is_signal)
        others = chance[~has_class]
        is_clear = chance <= min(np.quantile(others, _CLEAR_SHARE) if len(others) else 0, 0.5)
        return Pairing(
            is_paired=~has_class & (chance <= 0.5),
            is_kept=has_class & ~is_clear & (chance > _HOSTILE),
            is_in_doubt=~is_clear & (chance < _SURE),
        )

    def softened(self, share: np.ndarray | float) -> np.ndarray:
        """The twins' scores, with a share of each cue's push that leaves their answers clear."""
        pushed = self.neutral + share * (self.edited - self.neutral)
        is_answer = self.neutral == self.neutral.max(axis=-1, keepdims=True)
        lead = np.minimum(self.neutral - _rival(self.neutral, is_answer), _CLEAR_LEAD)
        return np.where(is_answer, np.maximum(pushed, _rival(pushed, is_answer) + lead), pushed)

    def upheld(self, is_signal: np.ndarray) -> np.ndarray:
        """The gold classes that a kept edit has: those of the teacher, and its twin's likeliest."""
        is_answered = self.edited == self.edited.max(axis=-1, keepdims=True)
        chances = np.where(self.gold & is_signal, self.neutral, -np.inf)
        is_likeliest = chances == by_row(_most(chances), chances)
        return self.gold & is_signal & (is_answered | is_likeliest)


class Pairing(NamedTuple):
    """What is to become of some edits. Those that are neither paired nor kept are dropped."""

    is_paired: np.ndarray
    is_kept: np.ndarray
    is_in_doubt: np.ndarray
    """Whether the teacher finds the twin neither clear of the class nor surely of it."""


def in_turn(pairs: Sequence[Pair]) -> list[Any]:
    """Each edited row, followed by its twin."""
    return [row for pair in pairs for row in (pair.edited, pair.neutral)]


def by_row(values: Any, like: Array | np.ndarray) -> Any:
    """A value for each row, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def corrected(log_probs: np.ndarray, gold: np.ndarray, margins: np.ndarray | float) -> np.ndarray:
    """Scores in which the gold class leads by its margin, or by a little if it did not lead."""
    rival = _rival(log_probs, gold)
    least = rival + np.where(log_probs < rival, np.maximum(margins, _CORRECTED_MARGIN), margins)
    return np.where(gold, np.maximum(log_probs, least), log_probs)


def _rival(scores: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
    return np.max(scores, axis=-1, keepdims=True, where=~is_chosen, initial=-np.inf)


def _most(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).max(axis=1)
