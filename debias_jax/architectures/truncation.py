"""A tokenizer's own truncation, at a cost that does not grow with the text that is cut off.

Left to itself, a tokenizer reads each whole text, and builds every pair of the parts that overflow.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from tokenizers import Encoding, Tokenizer

from debias_jax.text import valid_unicode

_CHARACTERS_PER_TOKEN = 32
"""Several times what a token covers in any language, so that one pass is nearly always enough."""
_TOKENS_AT_ONCE = 100_000
"""An encoding takes many times the memory of its ids."""


class _Excerpt(NamedTuple):
    """The tokens at that end of a text which is kept."""

    encoding: Encoding
    length: float
    """The whole text's count of tokens. If only a part was read, it is an estimate."""


def without_limit(tokenizer: Tokenizer) -> Tokenizer:
    whole = Tokenizer.from_str(tokenizer.to_str())
    whole.no_truncation()
    whole.encode_special_tokens = tokenizer.encode_special_tokens
    return whole


def encode(
    tokenizer: Tokenizer, whole: Tokenizer, rows: Sequence[tuple[str, ...]]
) -> Iterator[Encoding]:
    """Each text or pair, as `tokenizer.encode` gives it. One that is cut has some overflow.

    `whole` is `without_limit(tokenizer)`, which can take a second to make.
    """
    settings = cast(dict, tokenizer.truncation)
    limit, side = settings["max_length"], settings["direction"]
    count = _TOKENS_AT_ONCE // limit + 1
    for first in range(0, len(rows), count):
        columns = [
            _excerpts(whole, texts, limit, side, _CHARACTERS_PER_TOKEN * limit)
            for texts in zip(*rows[first : first + count], strict=True)
        ]
        for row in zip(*columns, strict=True):
            shortest = min(excerpt.length for excerpt in row)
            for encoding, length in row:
                # Where both texts are cut, the longer gets the odd token, so it must stay longer.
                encoding.truncate(limit + 1 + (length > shortest), direction=side)
            yield tokenizer.post_process(*(excerpt.encoding for excerpt in row))


def _excerpts(
    whole: Tokenizer, texts: Sequence[str], limit: int, side: str, characters: int
) -> list[_Excerpt]:
    """Each text's tokens, at least until well past the limit. `side` is the end that is cut."""
    kept = slice(-characters, None) if side == "left" else slice(characters)
    parts = [valid_unicode(text[kept]) for text in texts]
    encodings = whole.encode_batch_fast(parts, add_special_tokens=False)
    excerpts = []
    for text, encoding in zip(texts, encodings, strict=True):
        if len(text) > characters and len(encoding) < 2 * limit:
            excerpts += _excerpts(whole, [text], limit, side, 4 * characters)
        else:
            excerpts.append(_Excerpt(encoding, len(encoding) * max(len(text) / characters, 1)))
    return excerpts
