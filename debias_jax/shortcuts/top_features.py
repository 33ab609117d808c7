"""Which cues say the most about the label, by the G-test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from debias_jax.data import segments

_FALSE_ALARM = 0.01
_WEAKEST_SHARE = 0.1
"""A cue is left out if the strongest is ten times as strong."""
_PAIR_PREFERENCE = 1.1


class Cue(NamedTuple):
    """A column of a table of cues, and what it says about the label."""

    column: int
    rows: int
    favours: int
    """The class that it makes most likely, relative to how common that is."""
    agreeing: int
    """How many of its rows are in that class."""


def class_counts(
    matrix: scipy.sparse.csr_matrix, classes: np.ndarray, count: int | None = None
) -> np.ndarray:
    """`[cues, classes]`: how many rows of each class have each cue."""
    shape = len(classes), count or classes.max() + 1
    one_hot = scipy.sparse.csr_matrix(
        (np.ones(len(classes)), (np.arange(len(classes)), classes)), shape
    )
    return (matrix.T @ one_hot).toarray()


def g_statistics(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """How far each cue is from saying nothing about the class."""
    expected = counts.sum(axis=1, keepdims=True) * totals / totals.sum()
    cells = (counts, expected), (totals - counts, totals - expected)
    terms = [scipy.special.rel_entr(seen, np.maximum(mean, 1e-9)) for seen, mean in cells]
    return 2 * np.sum(terms, axis=(0, 2))


def top_features(
    matrix: scipy.sparse.csr_matrix,
    classes: np.ndarray,
    names: Sequence[tuple[str, str]],
    most: int,
) -> list[Cue]:
    """The strongest first, without those that repeat a part of a stronger one.

    Args:
        names: For each column, the text that the cue is in, and the cue.
    """
    totals, counts = np.bincount(classes), class_counts(matrix, classes)
    strength = g_statistics(counts, totals)
    significant = scipy.stats.chi2.isf(_FALSE_ALARM / max(len(names), 1), max(len(totals) - 1, 1))
    least = max(significant, _WEAKEST_SHARE * np.max(strength, initial=0))

    def rank(column: int) -> tuple[float, int]:
        # Of a word and a phrase that come together, the word is the cause. A Chinese character is
        # more often half of one.
        token = names[column][1]
        is_pair = len(token) > 1 and " " not in token and segments.is_unspaced(token)
        return -strength[column] * (_PAIR_PREFERENCE if is_pair else 1), len(token)

    found: list[Cue] = []
    for column in sorted(np.flatnonzero(strength >= least).tolist(), key=rank):
        if len(found) == most:
            break
        if not any(_repeats(names[column], names[cue.column]) for cue in found):
            by_class = counts[column]
            best = int(np.argmax(by_class - by_class.sum() * totals / totals.sum()))
            found.append(Cue(column, int(by_class.sum()), best, int(by_class[best])))
    return found


def _repeats(name: tuple[str, str], listed: tuple[str, str]) -> bool:
    (source, token), (listed_source, listed_token) = name, listed
    if source != listed_source:
        return False
    if segments.is_unspaced(token) and segments.is_unspaced(listed_token):
        return token in listed_token or listed_token in token
    return listed_token in token.split()
