"""Stress sets for readers."""

import itertools
import random
from collections.abc import Sequence

from debias_jax.auditing.stress import StressSet, Versions
from debias_jax.data import segments
from debias_jax.data.examples import QAExample
from debias_jax.shortcuts.distractors import append, distractors, prepend

_CANDIDATES = 30


def stress_set(spec: str, rows: Sequence[QAExample]) -> StressSet | None:
    """None for a shortcut that no added sentence bears on."""
    sentences = distractors(rows)
    made = [(row, own) for row, own in zip(rows, sentences, strict=True) if own and row.answers]
    triples = [(row, own, other) for row, own in made if (other := _unrelated(row, own, made))]
    if triples and spec in ("tfidf", "tfidf_filtered"):
        return StressSet(
            spec,
            "a sentence is added that resembles the question and holds a wrong answer",
            "an unrelated sentence of that length is added",
            [Versions(row, append(row, own), append(row, other)) for row, own, other in triples],
        )
    if triples and spec == "position":
        return StressSet(
            spec,
            "an unrelated sentence is put first, so that every other one moves",
            "the same sentence is put last",
            [Versions(row, prepend(row, other), append(row, other)) for row, _, other in triples],
        )
    return None


def _unrelated(row: QAExample, own: str, made: list[tuple[QAExample, str]]) -> str | None:
    """Another passage's distractor, about as long as this one and unlike the question."""
    shuffled = random.Random(repr(row.texts)).sample(made, len(made))
    others = (sentence for other, sentence in shuffled if other.passage != row.passage)
    size, asked = len(segments.words(own)), set(segments.words(row.question))

    def misfit(sentence: str) -> int:
        words = segments.words(sentence)
        return abs(len(words) - size) + len(asked.intersection(words))

    return min(itertools.islice(others, _CANDIDATES), key=misfit, default=None)
