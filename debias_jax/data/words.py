"""Words and sentences with their offsets, from spaCy's rule-based English pipeline.

What that leaves whole in other scripts is cut further.
"""

import dataclasses
import functools
import importlib.metadata
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import regex

from debias_jax.data import segments
from debias_jax.data.examples import QAExample
from debias_jax.progress import progress_bar
from debias_jax.ragged import Ragged
from debias_jax.storage import cache
from debias_jax.text import valid_unicode

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

Splitting = Literal["english", "unicode"]
"""`english` cuts nothing further. A stored recurrent model keeps its own."""

# spaCy keeps ranges of years and "Rome.[3]" whole, which would put answers inside a word.
_EXTRA_INFIXES = [r"[–—−/()\[\]\"“”;]", r"(?<=\w)-(?=\w)", r"\.(?=\[)"]
_LONG_RUN = regex.compile(r"[^\w\s]{32}(?=\S)|(?:(?<!\S)|\G)(?:(?![^\w\s]{32})\S){1000}(?=\S)")
_REMEMBERED_WORDS = 300_000
_CHARACTERS_WORTH_CACHING = 100_000
_BEYOND_ENGLISH = regex.compile(rf"{segments.UNSPACED.pattern}|\p{{M}}|(?!\p{{ASCII}})\p{{STerm}}")
# Thai and Lao have no full stop, and end a sentence with a space.
_SENTENCE_SPACE = regex.compile(r"(?<=[\p{Thai}\p{Lao}])\s+(?=[\p{Thai}\p{Lao}])")


@dataclasses.dataclass(frozen=True)
class Words:
    """Tokenised texts, a row each. Equal texts share their storage, and spaces are not words."""

    vocabulary: list[str]
    ids: Ragged
    offsets: Ragged
    """Each word's first character and the one after its last."""
    sentences: Ragged
    """Each word's sentence, counted from 0 in its text."""

    def text(self, row: int) -> list[str]:
        return [self.vocabulary[index] for index in self.ids[row].tolist()]


def tokenize(texts: Sequence[str], splitting: Splitting = "unicode") -> Words:
    numbers: dict[str, int] = {}
    rows = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int64)
    distinct = list(numbers)
    if sum(map(len, distinct)) < _CHARACTERS_WORTH_CACHING:
        arrays = _tokenize(distinct, splitting)
    else:
        content = [importlib.metadata.version("spacy"), _EXTRA_INFIXES, splitting, distinct]
        arrays = cache.cached("words", content, lambda: _tokenize(distinct, splitting))
    ids = Ragged.from_lengths(arrays["ids"], arrays["lengths"]).take(rows)
    return Words(
        cache.from_array(arrays["vocabulary"]),
        ids,
        ids.with_values(arrays["offsets"]),
        ids.with_values(arrays["sentences"]),
    )


def overlapping(offsets: np.ndarray, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The first and last token that each character span touches, given the tokens' offsets."""
    touched = (
        np.flatnonzero((offsets[:, 0] < end) & (offsets[:, 1] > start)) for start, end in spans
    )
    return [(int(tokens[0]), int(tokens[-1])) for tokens in touched if len(tokens)]


@functools.cache
def _pipeline() -> "Language":
    import spacy

    pipeline = spacy.blank("en")
    # spaCy would work out twenty more features of each new word, which nothing here reads.
    getters = pipeline.vocab.lex_attr_getters  # type: ignore[attr-defined]
    for feature in getters.keys() - {spacy.attrs.IS_PUNCT, spacy.attrs.IS_SPACE}:
        del getters[feature]
    infixes = [*(pipeline.Defaults.infixes or ()), *_EXTRA_INFIXES]
    pipeline.tokenizer.infix_finditer = spacy.util.compile_infix_regex(infixes).finditer  # type: ignore[union-attr]
    pipeline.tokenizer.max_cache_size = _REMEMBERED_WORDS  # type: ignore[union-attr]
    pipeline.add_pipe("sentencizer")
    return pipeline


def _in_words(text: str) -> "Doc":
    """spaCy's words. Its time is quadratic in a run with no space, so long runs are cut first."""
    from spacy.tokens import Doc

    cuts = [0, *(run.end() for run in _LONG_RUN.finditer(text)), len(text)]
    pieces = [_pipeline().tokenizer(text[start:end]) for start, end in itertools.pairwise(cuts)]
    return Doc.from_docs(pieces, ensure_whitespace=False) if len(pieces) > 1 else pieces[0]


def _cut_further(document: "Doc") -> "Doc":
    from spacy.tokens import Doc

    sentence_starts = {space.end() for space in _SENTENCE_SPACE.finditer(document.text)}
    words, spaces = [], []
    starts: list[int | None] = []
    for token in document:
        is_whole = not _BEYOND_ENGLISH.search(token.text)
        for start, end in [(0, len(token))] if is_whole else segments.word_spans(token.text):
            words.append(token.text[start:end])
            spaces.append(end == len(token) and bool(token.whitespace_))
            starts.append(token.idx + start in sentence_starts or None)
    return Doc(document.vocab, words, spaces, sent_starts=starts)


def _tokenize(texts: list[str], splitting: Splitting) -> cache.Arrays:
    pipeline = _pipeline()
    find_sentences = pipeline.get_pipe("sentencizer")
    rows: list[np.ndarray] = [np.zeros((0, 4), np.uint64)]
    with progress_bar("Tokenising", len(texts), "texts") as update:
        for done, text in enumerate(texts):
            document = _in_words(valid_unicode(text))
            if splitting == "unicode" and _BEYOND_ENGLISH.search(text):
                document = _cut_further(document)
            table = find_sentences(document).to_array(
                ["ORTH", "IDX", "LENGTH", "SENT_START", "IS_SPACE"]
            )
            table[:, 3] = np.cumsum(table[:, 3] == 1)
            table = table[table[:, 4] == 0, :4]
            table[:, 3] = np.unique(table[:, 3], return_inverse=True)[1]
            rows.append(table)
            if done % 1000 == 0:
                update(done, "")
    hashes, starts, widths, sentences = np.concatenate(rows).T
    distinct, ids = np.unique(hashes, return_inverse=True)
    return {
        "vocabulary": cache.to_array([pipeline.vocab.strings[h] for h in distinct.tolist()]),
        "lengths": np.array([len(row) for row in rows[1:]], np.int64),
        "ids": ids.astype(np.int32),
        "offsets": np.stack([starts, starts + widths], axis=1).astype(np.int32),
        "sentences": sentences.astype(np.int32),
    }


class TopWords(NamedTuple):
    """What a bias-only reader answers: the words that it ranks first."""

    text: str
    """From the first of them to the last in its sentence."""
    is_right: bool
    """Whether an answer starts at one of them."""
    share: float
    """Of the passage's words."""


def top_words(examples: Sequence[QAExample], bias: Ragged) -> Iterator[TopWords]:
    """The words of each passage that a bias ranks first.

    TF-IDF ranks a whole sentence first, and the entity bias all the words of one type. Where
    several sentences tie, only the first counts.
    """
    words = tokenize([example.passage for example in examples])
    for row, example in enumerate(examples):
        scores, offsets, sentences = bias[row][:, 0], words.offsets[row], words.sentences[row]
        if not len(scores):
            yield TopWords("", False, 0.0)
            continue
        top, sentence = scores == scores.max(), sentences == sentences[scores.argmax()]
        if top[sentence].all():
            top = sentence
        first, last = np.flatnonzero(top & sentence)[[0, -1]]
        is_right = any(top[start] for start, _ in overlapping(offsets, example.spans))
        yield TopWords(example.passage[offsets[first, 0] : offsets[last, 1]], is_right, top.mean())
