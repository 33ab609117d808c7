"""Short pieces of a user's own rows. A word that is put into one has little else to hide behind."""

import random
from collections.abc import Iterable

import regex

from debias_jax.data.shortcut import Span, TextRow
from debias_jax.shortcuts.edits import insertion_points, word_spans

_SENTENCE_END = regex.compile(r"(?<=[.!?।؟])\s+|(?<=[。！？])|\n+")
_FEWEST_WORDS = 2


def snippets(rows: Iterable[TextRow], most_words: int) -> list[TextRow]:
    """The rows' distinct sentences, the whole ones first and then the starts of longer ones.

    Each keeps its row's id and label, which need not be true of it. A pair is not taken apart, so
    pairs only come shortest first.
    """
    ranked: dict[tuple[str, ...], tuple[int, TextRow]] = {}
    for row in rows:
        if len(row.texts) > 1:
            ranked.setdefault(row.texts, (sum(map(len, row.texts)), row))
            continue
        for sentence in map(str.strip, _SENTENCE_END.split(row.texts[0])):
            words = word_spans(sentence)
            is_cut = len(words) > most_words
            if len(words) >= _FEWEST_WORDS:
                texts = (sentence[: words[most_words - 1][1]] if is_cut else sentence,)
                ranked.setdefault(texts, (is_cut, row._replace(texts=texts)))
    return [row for _, row in sorted(ranked.values(), key=lambda pair: pair[0])]


def fragments(rows: Iterable[TextRow], words: int) -> list[TextRow]:
    """The rows' distinct runs of so many words, which overlap by half. A pair stays whole."""
    found = {}
    for row in rows:
        if len(row.texts) > 1:
            found[row.texts] = row
            continue
        (text,), spans = row.texts, word_spans(row.texts[0])
        for first, last in list(zip(spans, spans[words - 1 :], strict=False))[:: words // 2]:
            texts = (text[first[0] : last[1]],)
            found[texts] = row._replace(texts=texts)
    return list(found.values())


def gap_in(row: TextRow, place: int, draw: random.Random) -> Span:
    """A random place between the words of one of a row's texts, or at either end of them."""
    words = word_spans(row.texts[place])
    at = draw.choice([*insertion_points(row.texts[place]), words[-1][1] if words else 0])
    return Span(place, at, at)
