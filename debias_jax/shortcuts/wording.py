"""The shortcuts of a text's wording: its words, its ends, its length, negation and overlap."""

import functools
import itertools
import math
import random
from collections.abc import Sequence
from typing import ClassVar

from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.shortcut import Edit, Shortcut, Span, TextRow
from debias_jax.errors import UserError, suggest
from debias_jax.shortcuts import edits
from debias_jax.text import normalize_name

_NEGATIONS = frozenset(
    "no not never none nobody nothing nowhere neither nor cannot without".split()
)


class _OfWords(Shortcut):
    """A function of the words of every text, or with `:NAME` of one text."""

    must_occur = False
    cues_are_alike = False
    trait: ClassVar[str]
    """What a row has, in plain words."""

    def of_words(self, words: list[str]) -> list[str]:
        raise NotImplementedError

    @property
    def description(self) -> str:
        return f"have {self.trait} in {self.argument}" if self.argument else f"have {self.trait}"

    @property
    def is_of_words(self) -> bool:
        return False

    def features(self, example: TextRow) -> list[str]:
        names = self.field_names(example)
        return [
            f"{names[place]}: {cue}"
            for place in self.places(example)
            for cue in self.of_words(segments.words(example.texts[place]))
        ]

    def places(self, example: TextRow) -> Sequence[int]:
        if not self.argument:
            return super().places(example)
        names = self.field_names(example)
        if not (places := _places_named(self.argument, names)):
            hint = suggest(self.argument, names)
            raise UserError(f"{self.spec}: {self.argument} is not a text column. {hint}")
        return places


@functools.cache
def _places_named(wanted: str, names: tuple[str, ...]) -> list[int]:
    return [at for at, name in enumerate(names) if normalize_name(name) == normalize_name(wanted)]


class Field(_OfWords):
    """`field:NAME`: one text alone, as words and pairs of words."""

    required_argument = "NAME"
    is_whole_text = True
    trait = "telling words"

    def of_words(self, words: list[str]) -> list[str]:
        join = segments.join if segments.is_unspaced("".join(words)) else " ".join
        return [*words, *map(join, itertools.pairwise(words))]

    def find(self, text: str) -> list[tuple[int, int]]:
        return [(0, len(text))]

    def edit(self, corpus: Corpus) -> Edit | None:
        if len(corpus.train[0].texts) < 2:
            return None
        neutral = "as many words are taken from the other text"
        return Edit("that text is taken away", neutral, self._take_away)

    def _take_away(self, row: TextRow, _: random.Random) -> tuple[TextRow, TextRow]:
        place = self.places(row)[0]
        other = 1 - place
        count = edits.word_count(row.texts[place])
        starts = [start for start, _ in edits.word_spans(row.texts[other])]
        tail = Span(other, starts[-count] if count < len(starts) else 0, len(row.texts[other]))
        whole = Span(place, 0, len(row.texts[place]))
        return edits.replaced(row, {whole: ""}), edits.replaced(row, {tail: ""})


class FirstToken(_OfWords):
    """`first_token`: the word or the mark that a text starts with."""

    position = "start"
    trait = "a telling first word"

    def of_words(self, words: list[str]) -> list[str]:
        return words[:1]

    def find(self, text: str) -> list[tuple[int, int]]:
        return list(itertools.islice(segments.word_spans(text), 1))


class LastToken(_OfWords):
    """`last_token`: the word or the mark that a text ends with."""

    position = "end"
    trait = "a telling last word"

    def of_words(self, words: list[str]) -> list[str]:
        return words[-1:]

    def find(self, text: str) -> list[tuple[int, int]]:
        return list(segments.word_spans(text))[-1:]


class Length(_OfWords):
    """`length`: the number of tokens, in bins that are each about a fifth wider than the last."""

    trait = "a telling length"

    def of_words(self, words: list[str]) -> list[str]:
        step = math.floor(4 * math.log2(max(len(words), 1)))
        least, most = math.ceil(2 ** (step / 4)), math.ceil(2 ** ((step + 1) / 4)) - 1
        return [f"{least} to {most} tokens" if least < most else f"{least} tokens"]

    def edit(self, corpus: Corpus) -> None:
        """No edit, since a neutral one of the same size would change the length too."""


class Negation(_OfWords):
    """`negation`: which English words of negation occur."""

    trait = "a negation"

    def of_words(self, words: list[str]) -> list[str]:
        return list(filter(_is_negation, words))

    def find(self, text: str) -> list[tuple[int, int]]:
        spans = segments.word_spans(text)
        return [(a, b) for a, b in spans if _is_negation(segments.lower(text[a:b]))]


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")


class Overlap(Shortcut):
    """`overlap`: the share of the second text's words that are in the first."""

    takes_argument = False
    must_occur = False

    @property
    def description(self) -> str:
        return "share many words between their two texts"

    def features(self, example: TextRow) -> list[str]:
        first, second = _words_of_pair(example)
        share = sum(map(set(first).__contains__, second)) / max(len(second), 1)
        features = [f"{10 * math.floor(10 * share)}% shared"]
        if second and f" {' '.join(second)} " in f" {' '.join(first)} ":
            features.append("a part of the first text")
        return features

    def find_in(self, example: TextRow, place: int) -> list[tuple[int, int]]:
        if place == 0:
            return []
        first, text = set(_words_of_pair(example)[0]), example.texts[place]
        return [(a, b) for a, b in edits.word_spans(text) if segments.lower(text[a:b]) in first]

    def edit(self, corpus: Corpus) -> Edit:
        neutral_words = edits.neutral_words(edits.labelled_sample(corpus))

        def raise_overlap(row: TextRow, draw: random.Random) -> tuple[TextRow, TextRow] | None:
            first, second = _words_of_pair(row)
            if not (lacking := list(itertools.filterfalse(set(first).__contains__, second))):
                return None
            draw.shuffle(lacking)
            return _extended(row, lacking), _extended(
                row, draw.choices(neutral_words, k=len(lacking))
            )

        description = "the second text's words are added to the first"
        return Edit(description, "neutral words are added", raise_overlap)


def _words_of_pair(example: TextRow) -> list[list[str]]:
    if len(example.texts) < 2:
        raise UserError("The shortcut overlap needs two texts. Give --text two columns.")
    return [[word for word in segments.words(text) if word[0].isalnum()] for text in example.texts]


def _extended(row: TextRow, words: list[str]) -> TextRow:
    first, second = row.texts
    return row._replace(texts=(segments.join([first, *words]), second))
