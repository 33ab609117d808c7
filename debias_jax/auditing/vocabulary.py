"""The words and phrases of a labelled file, and how far its labels justify leaning on each."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

from debias_jax.data import segments
from debias_jax.data.shortcut import TextRow
from debias_jax.shortcuts.phrases import PhraseMatcher, Tokens

_HALF_CONVINCING = 3
"""So many rows halve the doubt about a word. Of thousands of words, many have one odd row."""
_EXPLAINED_WEIGHT = 0.1
"""How far a row speaks for a cue if the rest of its text explains its label."""
_IMAGINED_SUPPORT = 5
"""Insults come together and explain each other, so it takes many rows to tell them from company."""
_LEAST_PHRASE_ROWS, _PHRASE_SHARE = 3, 0.5
"""Two words are a phrase if so many rows have them, and so large a share of the rarer one's."""
_LONGEST_CUE = 40
_ENDINGS = frozenset("s es 's d ed ish ism ist ity".split())
_SHARED_ROWS = 0.5


class Cue(NamedTuple):
    """A word or a phrase, in lower case, in one of a row's texts."""

    place: int
    phrase: str


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Which rows have which words, pairs of words and listed phrases."""

    rows: Sequence[TextRow]
    gold: np.ndarray
    """`[rows, outcomes]`. An outcome is a class, or one of several labels applying or not."""
    columns: Mapping[Cue, int]
    matrix: sparse.csc_matrix
    spellings: Mapping[Cue, str]
    lists: Mapping[Cue, str]
    """The spec of the built-in list that has a cue. Such a cue need not be in any row."""

    @classmethod
    def of(
        cls, rows: Sequence[TextRow], gold: np.ndarray, lexicons: Sequence[Tokens]
    ) -> "Vocabulary":
        last = len(rows[0].texts) - 1
        listed = {p: lexicon.spec for lexicon in reversed(lexicons) for p in lexicon.phrases}
        matcher, spelt = PhraseMatcher(listed), collections.Counter[tuple[Cue, str]]()
        found = []
        for row in rows:
            pieces = [
                (Cue(place, segments.lower(text[start:end])), text[start:end])
                for place, text in enumerate(row.texts)
                for start, end in _spans(text, matcher)
            ]
            spelt.update(pieces)
            found.append({cue for cue, _ in pieces})
        spellings = {Cue(last, segments.lower(phrase)): phrase for phrase in listed}
        lists = {cue: listed[phrase] for cue, phrase in spellings.items()}
        spellings = {cue: spelling for (cue, spelling), _ in spelt.most_common()[::-1]} | spellings
        columns = {cue: column for column, cue in enumerate(sorted(spellings))}
        binarizer = MultiLabelBinarizer(classes=range(len(columns)), sparse_output=True)
        matrix = binarizer.fit_transform([columns[cue] for cue in cues] for cues in found)
        return cls(rows, gold, columns, sparse.csc_matrix(matrix), spellings, lists)

    def rows_with(self, cue: Cue) -> np.ndarray:
        column = self.columns[cue]
        return self.matrix.indices[self.matrix.indptr[column] : self.matrix.indptr[column + 1]]

    def rows_by_outcome(self, cue: Cue, outcome: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows with a cue that have an outcome, and those that lack it."""
        rows = self.rows_with(cue)
        return rows[self.gold[rows, outcome]], rows[~self.gold[rows, outcome]]

    def justified(self, cue: Cue, outcome: int, unexplained: float) -> float:
        """Of the rows that would lack an outcome, the share that have it when they have the cue.

        Args:
            unexplained: Of the rows with both, the share in which nothing else gives the outcome.
                A word that only keeps company with insults is not justified by them.
        """
        agreeing, against = map(len, self.rows_by_outcome(cue, outcome))
        usual = self.gold[:, outcome].mean()
        if not agreeing or usual == 1:
            return 0.0
        lean = (agreeing / (agreeing + against) - usual) / (1 - usual)
        support = agreeing * max(unexplained, _EXPLAINED_WEIGHT) + _IMAGINED_SUPPORT
        return float(np.clip(lean, 0, support / (support + against)))

    def excess(self, cue: Cue, outcome: int, effect: float, justified: float) -> float:
        """The part of a cue's effect on the model that the labels give no ground for.

        A listed word is presumed neutral until rows show otherwise, and any other is presumed
        signal. One whose labels justify half of its effect is signal that the model overrates.
        """
        agreeing, against = map(len, self.rows_by_outcome(cue, outcome))
        if cue in self.lists:
            return effect - _certainty(agreeing) * justified
        return _certainty(against) * (effect - justified) * (2 * justified < effect)

    def most_excess(self, cue: Cue, pattern: np.ndarray) -> float:
        """The excess of a cue that moves every answer away from these outcomes, with no ground."""
        against = (self.gold[self.rows_with(cue)] == pattern).all(axis=1).sum()
        return 1.0 if cue in self.lists else _certainty(against)

    def innocent_in(self, pattern: np.ndarray) -> list[Cue]:
        """The words and phrases that rows with these outcomes have, the commonest there first."""
        there = self.matrix.T @ (self.gold == pattern).all(axis=1).astype(int)
        cues = [cue for cue, at in self.columns.items() if there[at] and self._is_unit(cue)]
        return [*self.lists, *sorted(cues, key=lambda cue: -there[self.columns[cue]])]

    def are_related(self, first: Cue, second: Cue) -> bool:
        """Whether two cues are forms of one word, or one is in the other, or they come together."""
        short, long = sorted((first.phrase, second.phrase), key=len)
        is_form = long.startswith(short) and long.removeprefix(short) in _ENDINGS
        if is_form or is_part(short, long):
            return True
        one, other = (set(self.rows_with(cue).tolist()) for cue in (first, second))
        shared = len(one & other)
        return shared >= _LEAST_PHRASE_ROWS and shared >= _SHARED_ROWS * len(one | other)

    def _is_unit(self, cue: Cue) -> bool:
        """Whether it is a word or a fixed phrase, which the lists do not have already."""
        words = [Cue(cue.place, word) for word in segments.words(cue.phrase)]
        if cue in self.lists or len(words) == 1:
            return cue not in self.lists
        rows = len(self.rows_with(cue))
        rarest = min((len(self.rows_with(w)) for w in words if w in self.columns), default=0)
        return rows >= max(_LEAST_PHRASE_ROWS, _PHRASE_SHARE * rarest)


def is_part(phrase: str, whole: str) -> bool:
    """Whether a phrase is some of another's words."""
    return bool(PhraseMatcher([phrase])(whole))


def _certainty(rows: int) -> float:
    return rows**2 / (rows**2 + _HALF_CONVINCING**2)


def _spans(text: str, listed: PhraseMatcher) -> set[tuple[int, int]]:
    """Each word or mark, each two words in a row, and each listed phrase."""
    words = list(segments.word_spans(text))
    pairs = [
        (start, end)
        for (start, gap), (middle, end) in itertools.pairwise(words)
        if text[start].isalnum() and text[middle].isalnum() and text[gap:middle] in ("", " ")
    ]
    every = [*words, *pairs, *((match.start, match.end) for match in listed(text))]
    return {(a, b) for a, b in every if b - a <= _LONGEST_CUE and Tokens.can_list(text[a:b])}
