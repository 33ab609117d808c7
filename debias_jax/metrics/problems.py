"""A classifier's answers beside the right ones."""

import collections
import logging
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from debias_jax.text import natural_order, normalize_value

_log = logging.getLogger(__name__)

NEARLY_ALL = 0.95
"""A model that gives one answer to such a share of the rows is constant."""

_NEGATION = re.compile(r"(?:not?|non|un)[\W_]*")
_NEGATED = re.compile(r"(?:^|[\W_])(?:no|not|non)(?:$|[\W_])")
_ABSENT = frozenset(
    "0 -1 f n false neg negative none normal neutral nothing neither other ok okay fine clean safe "
    "benign harmless healthy civil acceptable allowed ham legit legitimate genuine real".split()
)
_PRESENT = frozenset(
    "1 t y true yes pos positive toxic abuse abusive attack hate hateful offensive harmful spam "
    "phishing fraud fake malicious flagged".split()
)


class Problem(NamedTuple):
    """One choice among classes, for each of some rows. Several labels are that many problems."""

    label: str | None
    """Which of several labels this is, or None for an ordinary classifier's only problem."""
    classes: tuple[str, ...]
    """For one of several labels, `0` and `1`."""
    gold: np.ndarray
    """Each row's place among the classes."""
    answers: np.ndarray
    probabilities: np.ndarray | None
    """`[rows, classes]`, unless the model gives answers alone."""

    @property
    def names(self) -> tuple[str, ...]:
        """The classes as scores and pages name them: for one of several labels, `not A` and `A`."""
        return self.classes if self.label is None else (f"not {self.label}", self.label)

    @property
    def positive(self) -> int | None:
        """The place of the class that a false positive is taken for, if there are two classes."""
        return positive_class(self.classes) if len(self.classes) == 2 else None

    @property
    def positive_name(self) -> str:
        return self.names[positive_class(self.classes)]

    @property
    def is_right(self) -> np.ndarray:
        return self.answers == self.gold

    @property
    def log_probs(self) -> np.ndarray:
        assert self.probabilities is not None
        return np.log(np.maximum(np.asarray(self.probabilities, np.float64), 1e-300))

    def ranking(self, place: int | None = None) -> np.ndarray:
        """Each row's score for a class, which by default is the positive one."""
        assert self.probabilities is not None
        if len(self.classes) != 2:
            return self.probabilities[:, place]
        place = self.positive if place is None else place
        # Log-odds keep apart the rows whose probability rounds to 1.
        return self.log_probs @ np.where(np.arange(2) == place, 1, -1)


def positive_class(classes: Sequence[str]) -> int:
    """Which of two classes is the one to be detected: as their names say, or else the later."""
    named = named_positive(classes)
    later = max((0, 1), key=lambda place: natural_order(normalize_value(classes[place])))
    return later if named is None else named


def named_positive(classes: Sequence[str]) -> int | None:
    """The place of the positive one of two classes, if their names say which it is.

    It is the one that the other negates (`attack`, `no_attack`), or else the one that names a
    finding rather than its absence (`toxic`, `normal`).
    """
    names = [normalize_value(name) for name in classes]

    def rank(name: str, other: str) -> tuple[bool, ...]:
        negates = _NEGATED.search(name) or _NEGATION.fullmatch(name.removesuffix(other))
        is_finding = name in _PRESENT and not other.isdigit()
        return not negates or other in _ABSENT, is_finding, name not in _ABSENT

    first, second = rank(*names), rank(*names[::-1])
    return None if first == second else int(second > first)


def warn_of_constant(answers: Sequence[str | None], gold: Sequence[Hashable]) -> None:
    """None stands for a missing answer. If the gold answers are all alike, it says nothing."""
    given = collections.Counter(answer for answer in answers if answer is not None)
    for answer, count in given.most_common(1):
        if count >= NEARLY_ALL * len(answers) and len(set(gold)) > 1:
            _log.warning(
                "The model answers %.80s for %.1f%% of these %s examples, so its score there says "
                "little more than how common that answer is.",
                answer.strip() or "nothing",
                100 * count / len(answers),
                f"{len(answers):,}",
            )
