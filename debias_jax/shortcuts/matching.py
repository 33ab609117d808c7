"""Finds a user's listed phrases, or their pattern, in a text."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import regex

from debias_jax.data import segments
from debias_jax.errors import UserError

_MOST_SECONDS = 3.0
_SECONDS_PER_CHARACTER = 1e-4


class Match(NamedTuple):
    cue: str
    start: int
    end: int


class Phrases:
    """Whole words and phrases, whatever their case. Without spaces, any run of characters."""

    def __init__(self, phrases: Iterable[str]) -> None:
        keys = (self._units(phrase)[0] for phrase in phrases)
        self._names = {key: segments.join(key) for key in keys if key}
        self._firsts = {key[0] for key in self._names}
        self._sizes = sorted(set(map(len, self._names)), reverse=True)

    @property
    def names(self) -> list[str]:
        return list(self._names.values())

    def __call__(self, text: str) -> list[Match]:
        """From left to right. Of those that start together, the longest is first."""
        units, spans = self._units(text)
        return [
            Match(name, spans[at][0], spans[at + size - 1][1])
            for at, unit in enumerate(units)
            if unit in self._firsts
            for size in self._sizes
            if at + size <= len(units) and (name := self._names.get(units[at : at + size]))
        ]

    def _units(self, text: str) -> tuple[tuple[str, ...], list[tuple[int, int]]]:
        spans = segments.unit_spans(text)
        return tuple(segments.lower(text[start:end]) for start, end in spans), spans


class Pattern:
    """A regular expression with a time limit.

    Each text tops up an allowance, so a pattern that is slow on all of them is stopped as well as
    one that never ends on one.
    """

    def __init__(self, pattern: str) -> None:
        self._compiled, self._allowance = regex.compile(pattern), _MOST_SECONDS

    def __call__(self, text: str) -> list[Match]:
        limit = min(self._allowance, _MOST_SECONDS) + _SECONDS_PER_CHARACTER * (len(text) + 1)
        began = time.thread_time()
        try:
            found = list(self._compiled.finditer(text, timeout=limit))
        except TimeoutError as error:
            raise UserError(
                f"The shortcut regex:{self._compiled.pattern} ran past its time limit of "
                f"{_MOST_SECONDS:g} seconds, on the text {text[:40]!r}. Simplify it: a repeat "
                "inside a repeat, as in (a+)+, can take for ever."
            ) from error
        self._allowance = max(limit - (time.thread_time() - began), 0)
        return [Match(match[0].lower(), *match.span()) for match in found]
