"""What each kind of shortcut sees of a row: a few named cues, such as `hypothesis: never`."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from debias_jax.data import segments
from debias_jax.data.examples import TextExample
from debias_jax.errors import UserError, suggest
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.matching import Match, Pattern, Phrases
from debias_jax.text import normalize_name

Cues = Callable[[TextExample], list[str]]

_NEGATIONS = frozenset(
    "no not never none nobody nothing nowhere neither nor cannot without".split()
)
_NUMERIC_BINS = 20


class Span(NamedTuple):
    """A cue's place in a row: `example.texts[text][start:end]`."""

    text: int
    start: int
    end: int


def field_names(named: tuple[str, ...], count: int) -> tuple[str, ...]:
    """What specs call the texts: their columns' names, where the user gave those."""
    return named or (("premise", "hypothesis") if count == 2 else ("text",))


def split_name(cue: str, sources: Sequence[str]) -> tuple[str, str]:
    """The text or column that a cue is in, and the rest of its name. Either may hold a colon."""
    source = max((s for s in sources if cue.startswith(f"{s}: ")), key=len, default="")
    return source, cue.removeprefix(f"{source}: ")


def for_spec(spec: str, fields: Sequence[str], train: Sequence[TextExample]) -> Cues:
    """`fields` name the texts. A kind that is given no field looks at all of them."""
    kind, argument = specs.split(spec)
    if kind == "column":
        return _column(argument, train)
    if kind == "overlap":
        if len(fields) < 2:
            raise UserError("The shortcut overlap needs two texts. Give --text two columns.")
        return _overlap

    places, find = places_of(spec, fields), _finder(spec)

    def of_text(text: str) -> list[str]:
        if find is None:
            return _OF_WORDS[kind](segments.words(text))
        found = [match.cue for match in find(text)]
        # The bare fact of a match is all that a pattern's rare matches share.
        return [*found, "(a match)"] if found and kind == "regex" else found

    return lambda example: [
        f"{fields[place]}: {cue}" for place in places for cue in of_text(example.texts[place])
    ]


def locator(spec: str, fields: Sequence[str]) -> Callable[[TextExample], list[Span]]:
    """Finds a spec's cues in a row's texts. The spans are in order and do not overlap.

    A column's cue is its value, where a text has that. A cue with no place, such as a length or a
    weak learner's, has no span.
    """
    kind, argument = specs.split(spec)
    places, find = places_of(spec, fields), _finder(spec)

    def in_text(example: TextExample, place: int) -> list[tuple[int, int]]:
        text = example.texts[place]
        if find is not None:
            return [match[1:] for match in find(text)]
        if kind == "column":
            return [match[1:] for match in Phrases([_cell(example, argument)])(text)]
        if kind == "field":
            return [(0, len(text))]
        spans = list(segments.word_spans(text))
        if kind == "negation":
            return [(a, b) for a, b in spans if _is_negation(segments.lower(text[a:b]))]
        if kind == "overlap" and place == 1:
            first = {word for word in segments.words(example.texts[0]) if word[0].isalnum()}
            return [(a, b) for a, b in spans if segments.lower(text[a:b]) in first]
        return {"first_token": spans[:1], "last_token": spans[-1:]}.get(kind, [])

    def locate(example: TextExample) -> list[Span]:
        found: list[Span] = []
        for place in places:
            reached = 0
            for start, end in in_text(example, place):
                if reached <= start < end:
                    found.append(Span(place, start, end))
                    reached = end
        return found

    return locate


def places_of(spec: str, fields: Sequence[str]) -> list[int]:
    """Which of a row's texts a spec looks at."""
    kind, argument = specs.split(spec)
    if kind not in _OF_WORDS or not argument:
        return list(range(len(fields)))
    wanted = normalize_name(argument)
    if not (places := [at for at, field in enumerate(fields) if normalize_name(field) == wanted]):
        raise UserError(f"{spec}: {argument} is not a text column. {suggest(argument, fields)}")
    return places


def _finder(spec: str) -> Callable[[str], list[Match]] | None:
    kind, argument = specs.split(spec)
    if kind == "regex":
        return Pattern(argument)
    return Phrases(listed) if (listed := specs.phrases(spec)) else None


def _words_and_pairs(words: list[str]) -> list[str]:
    join = segments.join if segments.is_unspaced("".join(words)) else " ".join
    return [*words, *map(join, itertools.pairwise(words))]


def _length(words: list[str]) -> list[str]:
    """Each bin is about a fifth wider than the last."""
    step = math.floor(4 * math.log2(max(len(words), 1)))
    least, most = math.ceil(2 ** (step / 4)), math.ceil(2 ** ((step + 1) / 4)) - 1
    return [f"{least} to {most} tokens" if least < most else f"{least} tokens"]


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")


_OF_WORDS: dict[str, Callable[[list[str]], list[str]]] = {
    "field": _words_and_pairs,
    "first_token": lambda words: words[:1],
    "last_token": lambda words: words[-1:],
    "length": _length,
    "negation": lambda words: list(filter(_is_negation, words)),
}


def _overlap(example: TextExample) -> list[str]:
    first, second = ([w for w in segments.words(t) if w[0].isalnum()] for t in example.texts[:2])
    share = sum(map(set(first).__contains__, second)) / max(len(second), 1)
    cues = [f"{10 * math.floor(10 * share)}% shared"]
    if second and f" {' '.join(second)} " in f" {' '.join(first)} ":
        cues.append("a part of the first text")
    return cues


def _column(name: str, train: Sequence[TextExample]) -> Cues:
    """A category is its own cue. Many numbers are binned, and running text gives its words."""
    if not any(normalize_name(name) in (example.columns or ()) for example in train):
        raise UserError(f"column:{name}: the table has no such column beside its text and label.")
    cells = [_cell(example, name) for example in train]
    values = set(cells) - {""}
    numeric = sum(_number(value) is not None for value in values)
    # The few other values of a column of numbers, such as NA, stand for a missing one.
    if numeric > max(_NUMERIC_BINS, 4 * (len(values) - numeric)):
        return _binned(name, [number for cell in cells if (number := _number(cell)) is not None])
    if len(values) > len(train) / 4:
        return lambda row: [f"{name}: {word}" for word in segments.words(_cell(row, name))]
    return lambda example: [f"{name}: {_cell(example, name) or '(empty)'}"]


def _binned(name: str, numbers: list[float]) -> Cues:
    edges = np.unique(np.quantile(numbers, np.linspace(0, 1, _NUMERIC_BINS, False))).tolist()

    def cues(example: TextExample) -> list[str]:
        cell = _cell(example, name)
        if (number := _number(cell)) is None:
            return [f"{name}: {cell or '(empty)'}"]
        start = edges[max(bisect.bisect(edges, number) - 1, 0)]
        # A number may be a code, such as an annotator's, so it is a cue itself too.
        return [f"{name}: from {start:.10g}", f"{name}: {cell}"]

    return cues


def _cell(example: TextExample, column: str) -> str:
    return normalize_name((example.columns or {}).get(normalize_name(column), ""))


def _number(cell: str) -> float | None:
    try:
        return float(cell) if math.isfinite(float(cell)) else None
    except ValueError:
        return None
