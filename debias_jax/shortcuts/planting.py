"""Puts a shortcut's cue into a sentence, and neutral words into its twin."""

import collections
import dataclasses
import functools
import random
from collections.abc import Sequence

from debias_jax.data import segments
from debias_jax.data.shortcut import Pair, Shortcut, Span, TextRow
from debias_jax.shortcuts import edits
from debias_jax.shortcuts.snippets import gap_in

_MOST_CUES, _LONGEST_CUE = 400, 60


@dataclasses.dataclass(frozen=True)
class Planting:
    """Puts a cue in place of another, or of a rare word, or between two words."""

    finder: Shortcut
    cues: Sequence[tuple[int, str]]
    """Which of a row's texts each goes into, and its spelling."""
    weights: Sequence[float]
    neutral_words: Sequence[str]
    common_words: frozenset[str] | None
    """Those that it never replaces. With None, it replaces nothing but cues."""

    def __call__(self, row: TextRow, draw: random.Random) -> tuple[TextRow, TextRow]:
        return self.drawn(row, draw)[:2]

    def drawn(self, row: TextRow, draw: random.Random) -> Pair:
        return self.plant(row, draw.choices(self.cues, self.weights)[0])

    def plant(self, row: TextRow, placed_cue: tuple[int, str]) -> Pair:
        """The spot depends on the row alone, so that its edits can share a neutral twin."""
        (place, cue), draw = placed_cue, random.Random(" ".join(row.texts))
        found = self.finder.locate(row)
        spot = draw.choice(found) if found else self._spot(row, place, draw)
        filler = segments.join(draw.choices(self.neutral_words, k=edits.word_count(cue)))
        others = dict.fromkeys(found, "")
        edited, neutral = (edits.replaced(row, others | {spot: words}) for words in (cue, filler))
        return Pair(edited, neutral, placed_cue, functools.partial(self.plant, row))

    def _spot(self, row: TextRow, place: int, draw: random.Random) -> Span:
        text, common = row.texts[place], self.common_words
        words = [Span(place, *span) for span in edits.word_spans(text)] if common else []
        rare = [w for w in words if segments.lower(text[w.start : w.end]) not in (common or ())]
        return draw.choice(rare) if rare and draw.random() < 0.5 else gap_in(row, place, draw)


def cues_in(finder: Shortcut, rows: Sequence[TextRow]) -> list[tuple[int, str]]:
    """Those that the rows have, the commonest first, and then the others that are listed."""
    found = collections.Counter(
        (place, row.texts[place][start:end])
        for row in rows
        for place, start, end in finder.locate(row)
    )
    listed = [(len(rows[0].texts) - 1, phrase) for phrase in finder.phrases]
    usual: dict[tuple[int, str], tuple[int, str]] = {}
    for place, cue in [*dict(found.most_common()), *random.Random(0).sample(listed, len(listed))]:
        if len(cue) <= _LONGEST_CUE:
            usual.setdefault((place, segments.lower(cue)), (place, cue))
    return list(usual.values())[:_MOST_CUES]
