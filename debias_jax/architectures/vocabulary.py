"""Whether an encoder's vocabulary covers the script of some text."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import regex
from tokenizers import Encoding, Tokenizer

from debias_jax.storage import hub
from debias_jax.text import valid_unicode

_log = logging.getLogger(__name__)

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The small encoder to turn to when another does not know a text."""

_MOST_UNKNOWN = 0.2
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 500, 500
_UNKNOWN_PIECES = ("[UNK]", "<unk>")
_WORD_START = "▁"
# In these scripts one character is a syllable or a word, so it makes a good piece.
_SYLLABLES = regex.compile(r"[\p{Han}\p{Hangul}]+")


def knows(encoder: str, texts: Sequence[str], data_dir: Path | None = None) -> bool:
    """Whether the encoder's tokenizer knows most of `texts`. No weights are downloaded."""
    if encoder.startswith("generated:"):
        return True
    tokenizer = hub.find(encoder, data_dir).tokenizer().tokenizer
    return unknown_share(tokenizer, texts) <= _MOST_UNKNOWN


def warn_if_unknown(encoder: str, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
    if (share := unknown_share(tokenizer, texts)) > _MOST_UNKNOWN:
        _log.warning(
            "%s does not know %.0f%% of this text, so it will learn little from it. Use an encoder "
            "made for the language, or a multilingual one: --config.transformer.encoder=%s",
            encoder,
            100 * share,
            MULTILINGUAL,
        )


def unknown_share(tokenizer: Tokenizer, texts: Sequence[str]) -> float:
    """The share of the letters, in an evenly spaced sample, that the vocabulary has no word for.

    Such a letter becomes the unknown piece, or is broken into bytes, or is spelt out: it is a
    piece by itself, and so is a letter next to it.
    """
    step = len(texts) // _SAMPLED_TEXTS + 1
    sample = [valid_unicode(text[:_SAMPLED_CHARACTERS]) for text in texts[::step]]
    encodings = tokenizer.encode_batch(sample, add_special_tokens=False)
    unknown = [_unknown_letters(*pair) for pair in zip(sample, encodings, strict=True)]
    return float(sum(map(np.sum, unknown)) / max(sum(map(len, unknown)), 1))


def _unknown_letters(text: str, encoding: Encoding) -> np.ndarray:
    """A flag for each letter of the text."""
    letters = np.fromiter(map(str.isalpha, text), bool)
    unknown, alone = np.zeros((2, len(text)), bool)
    pieces = np.zeros(len(text), int)
    for piece, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
        if piece != _WORD_START:  # By itself, it can take the offsets of the letter after it.
            pieces[start:end] += 1
            unknown[start:end] |= piece in _UNKNOWN_PIECES
            alone[start:end] = np.count_nonzero(letters[start:end]) == 1
    alone = np.pad(alone & letters & ~_in_syllables(text), 1)
    spelt_out = alone[1:-1] & (alone[:-2] | alone[2:])
    return (unknown | (pieces > 1) | spelt_out)[letters]


def _in_syllables(text: str) -> np.ndarray:
    inside = np.zeros(len(text), bool)
    for match in _SYLLABLES.finditer(text):
        inside[match.start() : match.end()] = True
    return inside
