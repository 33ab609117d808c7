"""Which encoding a text file is in."""

import codecs
import functools
import itertools
from typing import IO

from debias_jax.errors import UserError

UTF_8 = "utf-8-sig"
"""UTF-8, with or without the mark that Windows puts first."""
_FIRST_LINES = 20
_SAMPLED_LINES = 100
_SAMPLED_LINE_BYTES = 1 << 16


def encoding_name(name: str) -> str:
    """Python's own spelling of an encoding's name."""
    try:
        "".encode(name)
    except (LookupError, ValueError) as error:
        raise UserError(
            f"{name} is not an encoding. Give one such as utf-8, cp1252 or shift_jis."
        ) from error
    return codecs.lookup(name).name


def guess_encoding(stream: IO[bytes]) -> str:
    """chardet's choice, from the first lines and the next ones that are not plain ASCII."""
    import chardet

    lines = iter(functools.partial(stream.readline, _SAMPLED_LINE_BYTES), b"")
    sample = [*itertools.islice(lines, _FIRST_LINES)]
    sample += itertools.islice(
        (line for line in lines if not line.isascii() or b"\0" in line), _SAMPLED_LINES
    )
    text = b"".join(sample)
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(text, encoding_era=era, max_bytes=len(text) + 1, compat_names=False)
    return guess["encoding"] or UTF_8  # None is its answer to control characters.
