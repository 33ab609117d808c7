"""The shortcut of another column of the table, such as a review's shop."""

import bisect
from collections.abc import Iterable, Sequence

import numpy as np
import scipy

from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.shortcut import Edit, Shortcut, TextRow
from debias_jax.errors import UserError
from debias_jax.shortcuts import edits
from debias_jax.shortcuts.cue_model import CueTable, Labelled
from debias_jax.shortcuts.phrases import PhraseMatcher, Tokens
from debias_jax.shortcuts.top_features import class_counts, g_statistics
from debias_jax.tables.numbers import to_numbers
from debias_jax.text import normalize_name, normalize_value

_NUMERIC_BINS = 20
_EMPTY = "(empty)"
_LONGEST_NAME = 200
"""A longer cell is running text, and is not looked for in the row's own."""
_SHOWN_IN_TEXT = 0.2
"""The least share of rows whose text has the column's value, for that to be no accident."""
_FALSE_ALARM = 0.01
_MOST_VALUES, _MOST_WORDS, _WORDS_SHOWN = 50, 50, 5
_MOST_EXCEPTIONS = 0.25
"""How often a word's rows may lack the value, as a share of how often any row does."""


class Column(Shortcut):
    """`column:NAME`: a category is a cue, many numbers are binned, and text gives its words."""

    required_argument = "NAME"
    must_occur = False
    cues_are_alike = False

    @property
    def description(self) -> str:
        return f"have a telling value in the column {self.argument}"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.argument,)

    @property
    def group_column(self) -> str:
        return self.argument

    def features_of(self, rows: Sequence[TextRow], train: Sequence[TextRow]) -> Iterable[list[str]]:
        key = normalize_name(self.argument)
        if not any(key in (example.columns or ()) for example in train):
            raise UserError(f"{self.spec}: the table has no such column beside its text and label.")
        seen, cells = list(map(self._cell, train)), list(map(self._cell, rows))
        values = set(seen) - {""}
        numbers = _numbers(values)
        cues: Iterable[list[str]]
        # The few other values of a column of numbers, such as NA, stand for a missing one.
        if len(numbers) > max(_NUMERIC_BINS, 4 * (len(values) - len(numbers))):
            cues = _binned(cells, [numbers[cell] for cell in seen if cell in numbers])
        elif len(values) > len(train) / 4:
            cues = map(segments.words, cells)
        else:
            cues = ([cell or _EMPTY] for cell in cells)
        return ([f"{self.argument}: {cue}" for cue in row] for row in cues)

    def find_in(self, example: TextRow, place: int) -> list[tuple[int, int]]:
        """The places where a text has the row's value."""
        if len(cell := self._cell(example)) > _LONGEST_NAME:
            return []
        return [(match.start, match.end) for match in PhraseMatcher([cell])(example.texts[place])]

    def edit(self, corpus: Corpus) -> Edit | None:
        """A swap of the value in the text, or else of the words that give the value away."""
        train = edits.labelled_sample(corpus)
        if np.mean([bool(self.locate(row)) for row in train.examples]) >= _SHOWN_IN_TEXT:
            return super().edit(corpus)
        words = self.proxy_words(train)
        if not (edit := words and Tokens.listing(words, self.fields).edit(corpus)):
            return None
        named = f"words that give the column away, such as {', '.join(words[:_WORDS_SHOWN])}"
        return edit._replace(description=f"{edit.description}. The cues are {named}")

    def proxy_words(self, train: Labelled) -> list[str]:
        """Words that nearly always come with one value of the column, the surest first.

        They are tested among rows of one label, or every word that predicts the label would pass.
        """
        cells = list(map(self._cell, train.examples))
        numbering = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
        if not 1 < len(numbering) <= _MOST_VALUES:
            return []
        values = np.array([numbering[cell] for cell in cells])
        table = CueTable.of_words(train)
        strength, freedom = np.zeros(len(table.names)), 0
        for label in np.unique(train.classes):
            rows = train.classes == label
            present, among = np.unique(values[rows], return_inverse=True)
            strength += g_statistics(class_counts(table.matrix[rows], among), np.bincount(among))
            freedom += len(present) - 1
        counts = class_counts(table.matrix, values)
        exceptions = 1 - counts / counts.sum(axis=1, keepdims=True)
        allowed = _MOST_EXCEPTIONS * (1 - np.bincount(values) / len(values))
        is_sure = (exceptions <= allowed).any(axis=1)
        least = scipy.stats.chi2.isf(_FALSE_ALARM / max(len(strength), 1), max(freedom, 1))
        ranked = [at for at in np.argsort(-strength) if is_sure[at] and strength[at] > least]
        return [table.names[at] for at in ranked[:_MOST_WORDS]]

    def _cell(self, example: TextRow) -> str:
        return normalize_value((example.columns or {}).get(normalize_name(self.argument), ""))


def _numbers(cells: Iterable[str]) -> dict[str, float]:
    """The number in each cell that holds one, read with one decimal mark if they share one."""
    alone = {cell: found[0] for cell in set(cells) if (found := to_numbers([cell])) is not None}
    together = to_numbers(list(alone))
    return alone if together is None else dict(zip(alone, together.tolist(), strict=True))


def _binned(cells: list[str], training_numbers: list[float]) -> Iterable[list[str]]:
    quantiles = np.linspace(0, 1, _NUMERIC_BINS, endpoint=False)
    edges = np.unique(np.quantile(training_numbers, quantiles)).tolist()
    numbers = _numbers(cells)
    for cell in cells:
        if (number := numbers.get(cell)) is None:
            yield [cell or _EMPTY]
        else:
            start = edges[max(bisect.bisect(edges, number) - 1, 0)]
            # A number may be a code, such as an annotator's, so it is a cue itself too.
            yield [f"from {start:.10g}", f"{number:.15g}"]
