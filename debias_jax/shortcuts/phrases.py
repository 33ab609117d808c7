"""The shortcuts of given words: a user's list, a built-in one, or a pattern."""

import functools
import math
import time
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any, NamedTuple

import regex

from debias_jax.data import segments
from debias_jax.data.shortcut import Shortcut, TextRow
from debias_jax.errors import UserError, suggest
from debias_jax.storage.files import DataFile

_MOST_SECONDS = 3.0
_SECONDS_PER_CHARACTER, _MOST_CHARACTERS_ALLOWED_FOR = 1e-4, 20_000
_MOST_REPEATS = 1_000_000
_LEAST_COUNT = regex.compile(r"\{(\d{1,100})[,}]")
_PHRASES_SHOWN = 3
_LEXICONS = {"identity": "name an identity", "names": "name a person", "places": "name a place"}
"""The files of `lexicons/`, and what a row with one of their words does."""


class Match(NamedTuple):
    phrase: str
    start: int
    end: int


class PhraseMatcher:
    """Finds whole words and phrases, whatever their case. Without spaces, any run of characters."""

    def __init__(self, phrases: Iterable[str]) -> None:
        keys = (_units(phrase)[0] for phrase in phrases)
        self._names = {key: segments.join(key) for key in keys if key}
        self._firsts = {key[0] for key in self._names}
        self._sizes = sorted(set(map(len, self._names)), reverse=True)

    def __call__(self, text: str) -> list[Match]:
        """The matches from left to right. Of those that start together, the longest is first."""
        units, spans = _units(text)
        return [
            Match(name, spans[at][0], spans[at + size - 1][1])
            for at, unit in enumerate(units)
            if unit in self._firsts
            for size in self._sizes
            if at + size <= len(units) and (name := self._names.get(units[at : at + size]))
        ]


def _units(text: str) -> tuple[tuple[str, ...], list[tuple[int, int]]]:
    spans = segments.unit_spans(text)
    return tuple(segments.lower(text[start:end]) for start, end in spans), spans


class Tokens(Shortcut):
    """`tokens:A,B`: which of these words or phrases occur."""

    required_argument = "A,B"
    cues_are_alike = False

    @classmethod
    def listing(cls, phrases: Iterable[str], fields: tuple[str, ...]) -> "Tokens":
        """The shortcut of those phrases that a spec can hold."""
        argument = ",".join(dict.fromkeys(filter(cls.can_list, phrases)))
        return cls(f"tokens:{argument}", argument, fields)

    @staticmethod
    def can_list(phrase: str) -> bool:
        """Whether a phrase can stand in a spec on a command line."""
        is_encodable = phrase == phrase.encode(errors="ignore").decode()
        return is_encodable and "," not in phrase and "\0" not in phrase

    @functools.cached_property
    def phrases(self) -> Sequence[str]:
        return [phrase.strip() for phrase in self.argument.split(",") if phrase.strip()]

    @property
    def description(self) -> str:
        shown = [f'"{phrase}"' for phrase in self.phrases[:_PHRASES_SHOWN]]
        if len(self.phrases) > _PHRASES_SHOWN:
            shown.append("another listed word")
        return f"contain {' or '.join(shown)}"

    def find(self, text: str) -> list[tuple[int, int]]:
        return [(match.start, match.end) for match in self._matcher(text)]

    def features(self, example: TextRow) -> list[str]:
        texts = zip(self.field_names(example), example.texts, strict=True)
        return [f"{name}: {match.phrase}" for name, text in texts for match in self._matcher(text)]

    @functools.cached_property
    def _matcher(self) -> PhraseMatcher:
        return PhraseMatcher(self.phrases)


class WordList(Tokens):
    """`wordlist:PATH`: the same, for a file with a word or phrase on each line."""

    required_argument = "PATH"

    @functools.cached_property
    def phrases(self) -> Sequence[str]:
        with DataFile.at(self.argument).open_text() as stream:
            lines = [line.strip() for line in stream.read().splitlines() if line.strip()]
        if not lines:
            raise UserError(f"{self.argument} is empty. Write one word or phrase on each line.")
        return lines

    @property
    def description(self) -> str:
        return f"contain a word of {self.argument}"

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.code_files, self.argument)


class Lexicon(Tokens):
    """`lexicon:NAME`: the same, for a built-in list of English words."""

    required_argument = "NAME"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.argument not in _LEXICONS:
            raise UserError(f"There is no {self.spec}. {suggest(self.argument, _LEXICONS)}")

    @functools.cached_property
    def phrases(self) -> Sequence[str]:
        file = resources.files(__package__) / "lexicons" / f"{self.argument}.txt"
        lines = (line for line in file.read_text("utf-8").splitlines() if line[:1] not in ("", "#"))
        return [phrase for line in lines for phrase in line.split(", ")]

    @classmethod
    def every(cls, fields: tuple[str, ...]) -> list["Lexicon"]:
        return [cls(f"lexicon:{name}", name, fields) for name in _LEXICONS]

    @property
    def description(self) -> str:
        return _LEXICONS[self.argument]


class Regex(Shortcut):
    """`regex:PATTERN`: what a regular expression matches, within a time limit.

    Each text tops up an allowance, so a pattern that is slow on all of them is stopped as well as
    one that never ends on one.
    """

    required_argument = "PATTERN"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Compiling writes out each counted repeat, and has no time limit.
        counts = (max(int(count), 1) for count in _LEAST_COUNT.findall(self.argument))
        if math.prod(counts) > _MOST_REPEATS:
            raise UserError(
                f"The counts of repeats in {self.spec} multiply to over {_MOST_REPEATS:,}. Lower "
                "them, or write + for them."
            )
        try:
            self._compiled = regex.compile(self.argument)
        except (regex.error, RecursionError) as error:
            raise UserError(f"{self.spec} is not a regular expression ({error}).") from error
        self._allowance = _MOST_SECONDS

    @property
    def description(self) -> str:
        return f"match {self.argument}"

    def find(self, text: str) -> list[tuple[int, int]]:
        earned = _SECONDS_PER_CHARACTER * min(len(text) + 1, _MOST_CHARACTERS_ALLOWED_FOR)
        limit = min(self._allowance, _MOST_SECONDS) + earned
        began = time.thread_time()
        try:
            spans = [match.span() for match in self._compiled.finditer(text, timeout=limit)]
        except (TimeoutError, MemoryError) as error:
            raise UserError(
                f"The shortcut {self.spec} ran past its time limit of {_MOST_SECONDS:g} seconds, "
                f"on the text {text[:40]!r}. Simplify it: a repeat inside a repeat, as in (a+)+, "
                "can take for ever."
            ) from error
        self._allowance = max(limit - (time.thread_time() - began), 0)
        return spans
