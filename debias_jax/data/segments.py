"""Where the words of a text are, in any script.

A combining mark stays with its letter. Thai, Lao, Khmer, Burmese and kana are cut by ICU's
dictionaries. Chinese is cut into characters, since a dictionary cuts a name that it lacks
differently in each sentence.
"""

import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator

import regex

from debias_jax.errors import UserError

_IN_DICTIONARY = r"\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}"
UNSPACED = regex.compile(rf"[\p{{Han}}{_IN_DICTIONARY}]")
"""A character of a script that is written without spaces."""

_LETTER = rf"[^\W\p{{Han}}{_IN_DICTIONARY}]"
# `\X` alone would look back over a whole run of flag emoji at each one.
_UNIT = regex.compile(rf"{_LETTER}+(?:['’]{_LETTER}+)?|\p{{RI}}{{1,2}}|(?=\S)\X")
_RUN_OR_UNIT = regex.compile(rf"(?P<run>(?:[{_IN_DICTIONARY}]\p{{M}}*)+)|{_UNIT.pattern}")
_ASCII_UNIT = re.compile(r"\w+(?:'\w+)?|[^\w\s]")


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each word and each punctuation mark."""
    for match in _RUN_OR_UNIT.finditer(text):
        if match["run"]:
            try:
                from icu4py.breakers import WordBreaker
            except ModuleNotFoundError as error:
                raise UserError(
                    "Thai, Lao, Khmer, Burmese and Japanese text needs ICU's dictionaries. Run: "
                    "pip install icu4py"
                ) from error

            # ICU's own offsets count UTF-16 units.
            lengths = map(len, WordBreaker(match["run"], "und"))
            yield from itertools.pairwise(itertools.accumulate(lengths, initial=match.start()))
        else:
            yield match.span()


def unit_spans(text: str) -> list[tuple[int, int]]:
    """As `word_spans`, with no dictionary: where there are no spaces, a unit is a character."""
    pattern = _ASCII_UNIT if text.isascii() else _UNIT
    return [match.span() for match in pattern.finditer(text)]


def words(text: str) -> list[str]:
    """The words and punctuation marks, in lower case."""
    if text.isascii():
        found = _ASCII_UNIT.findall(text.lower())
    else:
        found = [lower(text[start:end]) for start, end in word_spans(text)]
    return list(map(sys.intern, found))


def lower(word: str) -> str:
    """One spelling for a word, however its case, its accents and its apostrophe are typed."""
    return unicodedata.normalize("NFC", word.lower().replace("’", "'"))


def join(parts: Iterable[str]) -> str:
    """Puts a space between the parts, where their script has one."""
    text = ""
    for part in filter(None, parts):
        is_tight = not text or (is_unspaced(text[-1]) and is_unspaced(part[0]))
        text += part if is_tight else f" {part}"
    return text


def is_unspaced(text: str) -> bool:
    return not text.isascii() and UNSPACED.search(text) is not None
