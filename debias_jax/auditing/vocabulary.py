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

_DOUBT = 2
"""So many imagined rows side with the model on each word, unless a list calls the word neutral."""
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

    def justified(self, cue: Cue, outcome: int) -> float:
        """Of the rows that would lack an outcome, the share that have it when they have the cue."""
        rows, usual = self.rows_with(cue), self.gold[:, outcome].mean()
        if not len(rows) or usual == 1:
            return 0.0
        return max(float((self.gold[rows, outcome].mean() - usual) / (1 - usual)), 0.0)

    def excess(self, cue: Cue, outcome: int, effect: float) -> float:
        """The part of a cue's effect on the model that the labels give no ground for."""
        certainty = self._certainty(cue)
        if cue in self.lists:
            return effect - certainty * self.justified(cue, outcome)
        return certainty * (effect - self.justified(cue, outcome))

    def most_excess(self, cue: Cue) -> float:
        """The excess of a cue that moves every answer, and is no signal at all."""
        return 1.0 if cue in self.lists else self._certainty(cue)

    def innocent_in(self, pattern: np.ndarray) -> list[Cue]:
        """The words and phrases that rows with these outcomes have, the commonest there first.

        A word that such rows all but lack is signal against them, and is left out.
        """
        is_alike = (self.gold == pattern).all(axis=1)
        there, anywhere = self.matrix.T @ is_alike.astype(int), np.diff(self.matrix.indptr)
        is_innocent = (there > 0) & (3 * there >= is_alike.mean() * anywhere)
        cues = [cue for cue, at in self.columns.items() if is_innocent[at] and self._is_unit(cue)]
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

    def _certainty(self, cue: Cue) -> float:
        rows = len(self.rows_with(cue))
        return rows / (rows + _DOUBT)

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
