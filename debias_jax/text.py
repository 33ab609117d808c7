"""Strings as users write them and as messages show them."""

import re
import unicodedata

EXCERPT_LENGTH = 400


def normalize_name(name: object) -> str:
    """What two spellings of a header or a label share, whatever their case and spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split()).strip("\ufeff")


def normalize_value(value: object) -> str:
    """What two spellings of a cell share: `normalize_name`, and `3.0` is `3`."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", normalize_name(value))


def natural_order(name: str) -> str:
    """A key for sorting that puts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def valid_unicode(text: str) -> str:
    """Text with "?" for each half of an emoji, which JSON allows and UTF-8 does not."""
    return text.encode(errors="replace").decode()


def list_some(ids: list[str], most: int = 5) -> str:
    return ", ".join(ids[:most]) + (", ..." if len(ids) > most else "")


def excerpt(text: str, most: int = EXCERPT_LENGTH) -> str:
    """The start of a row's text, as a report or a record shows it."""
    return valid_unicode(text if len(text) <= most else f"{text[: most - 1]}…")
