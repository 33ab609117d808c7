"""The TF-IDF sentence selector for extractive QA (Clark et al. 2019, section 5.4).

Each word takes the cosine `s` between its sentence and the question. Its start and end scores
are learned linear functions of `s`, `log(s + 0.1)` and `log(s + 0.1 + exp(o))`.
"""

import collections
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import regex
import scipy

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import QAExample
from debias_jax.data.words import Words, overlapping, tokenize
from debias_jax.errors import UserError
from debias_jax.ragged import Ragged

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfVectorizer

_SQUAD_MIN_DF, _SQUAD_SENTENCES = 50, 90_000
_MAX_DF = 0.3
# scikit-learn's own pattern drops a Chinese character, and cuts a word at a combining mark.
_TERM = regex.compile(r"\w\w+|\p{Han}")
_NUMBER_WORDS = frozenset(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion""".split()
)


@dataclasses.dataclass(frozen=True)
class SentenceBias:
    """`TfidfBias` as a part."""

    filtered: bool = False

    def fit(self, corpus: Corpus) -> "TfidfBias":
        return TfidfBias.fit(_answerable(corpus), filtered=self.filtered)

    def fit_predict(self, corpus: Corpus) -> dict[str, Ragged]:
        model, of_train = TfidfBias.fit_predict(_answerable(corpus), filtered=self.filtered)
        is_whole = len(of_train) == len(corpus.train)
        return {
            name: of_train if name == "train" and is_whole else model.predict(split.examples)
            for name, split in corpus.splits.items()
        }

    def cache_key(self, corpus: Corpus) -> object:
        return [self.filtered]


def _answerable(corpus: Corpus) -> list[QAExample]:
    return [example for example in corpus.train if example.spans]


def filtered_sentence_bias() -> SentenceBias:
    """The same without proper nouns and numbers."""
    return SentenceBias(filtered=True)


@dataclasses.dataclass(frozen=True)
class NameFilter:
    """Stands in for the tags NNP, NNPS and CD: it marks number-like and capitalised words.

    A capital at a sentence's start says little, so there a word is marked only if the training
    text has it in lower case no more often than it has it capitalised in mid-sentence.
    """

    ordinary: frozenset[str]
    """The hashes of the words that are usually in lower case."""

    @classmethod
    def fit(cls, sentences: Iterable[Sequence[str]]) -> "NameFilter":
        counts: collections.Counter[str] = collections.Counter()
        for sentence in sentences:
            counts.update(sentence[_first_word(sentence) + 1 :])
        lower_case = (word for word in counts if word.islower())
        return cls(frozenset(_hash(w) for w in lower_case if counts[w] > counts[w.capitalize()]))

    def marks(self, sentence: Sequence[str]) -> list[bool]:
        first = _first_word(sentence)
        return [
            _is_number(word)
            or (word[0].isupper() and not (place == first and _hash(word.lower()) in self.ordinary))
            for place, word in enumerate(sentence)
        ]


def _hash(term: str) -> str:
    """A fitted bias may be exported, and an export holds no text of the training rows."""
    return hashlib.blake2b(term.encode(errors="replace"), digest_size=8).hexdigest()


@functools.lru_cache(maxsize=2**16)
def _is_number(word: str) -> bool:
    # Ordinals such as "19th" are adjectives to a tagger.
    digits = word[0].isdigit() and not word.endswith(("st", "nd", "rd", "th"))
    return digits or word.lower() in _NUMBER_WORDS


def _first_word(sentence: Sequence[str]) -> int:
    """The place of the first token that is not an opening quote or bracket."""
    return next((place for place, word in enumerate(sentence) if word[0].isalnum()), 0)


class Sentences(NamedTuple):
    """Examples cut into sentences. Each distinct passage is listed once."""

    questions: list[list[str]]
    sentences: list[list[str]]
    candidates: Ragged
    """For each example, the indices of its passage's sentences."""
    passages: Words

    @property
    def sizes(self) -> np.ndarray:
        """The word count of each candidate."""
        return np.array([len(s) for s in self.sentences], int)[self.candidates.values]


@dataclasses.dataclass(frozen=True)
class TfidfBias:
    vectorizer: "TfidfVectorizer"
    name_filter: NameFilter | None
    parameters: np.ndarray
    """Three weights for starts, three for ends, and `o`."""
    is_hashed: bool = False
    """Whether the vectorizer knows its terms by their hashes."""

    @classmethod
    def fit(cls, examples: Sequence[QAExample], *, filtered: bool) -> "TfidfBias":
        """With `filtered`, proper nouns and numbers are left out of the cosine."""
        return cls.fit_predict(examples, filtered=filtered)[0]

    @classmethod
    def fit_predict(
        cls, examples: Sequence[QAExample], *, filtered: bool
    ) -> tuple["TfidfBias", Ragged]:
        """The model, and its predictions for the same examples, which it reads only once."""
        text = split_sentences(examples)
        name_filter = NameFilter.fit([*text.sentences, *text.questions]) if filtered else None
        scale = min(len(text.sentences) / _SQUAD_SENTENCES, 1)
        vectorizer = _vectorizer(
            min_df=max(round(_SQUAD_MIN_DF * scale), 1),
            max_df=max(int(_MAX_DF * len(text.sentences)), 1),
        )
        try:
            sentences = vectorizer.fit_transform(_join(text.sentences, name_filter))
        except ValueError as error:
            raise UserError(
                "The training passages have too few distinct words for TF-IDF. Add more text."
            ) from error
        questions = vectorizer.transform(_join(text.questions, name_filter))
        cosines = _cosines(questions, sentences, text.candidates)
        fitted = scipy.optimize.minimize(
            _loss_and_gradient,
            np.zeros(7),
            args=(cosines, text.sizes, _gold_counts(examples, text)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * 6 + [(-10, 10)],
        )
        model = cls(vectorizer, name_filter, fitted.x)
        return model, model._log_probs(text, cosines)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "TfidfBias":
        from sklearn.feature_extraction.text import TfidfVectorizer

        terms = _vectorizer().build_analyzer()
        vectorizer = TfidfVectorizer(
            analyzer=lambda text: map(_hash, terms(text)), vocabulary=record["terms"]
        )
        vectorizer.idf_ = np.array(record["idf"])
        ordinary = record["ordinary"]
        name_filter = None if ordinary is None else NameFilter(frozenset(ordinary))
        return cls(vectorizer, name_filter, np.array(record["parameters"]), is_hashed=True)

    def record(self) -> dict[str, Any]:
        """The model as JSON, with a hash in place of each term."""
        terms = self.vectorizer.get_feature_names_out().tolist()
        return {
            "terms": terms if self.is_hashed else list(map(_hash, terms)),
            "idf": self.vectorizer.idf_.tolist(),
            "ordinary": self.name_filter and sorted(self.name_filter.ordinary),
            "parameters": self.parameters.tolist(),
        }

    def predict(self, examples: Sequence[QAExample]) -> Ragged:
        """For each example, `[words, 2]` log-probabilities of the answer's start and end."""
        text = split_sentences(examples)
        vectors = self.vectorizer.transform(
            _join(text.questions + text.sentences, self.name_filter)
        )
        questions, sentences = vectors[: len(examples)], vectors[len(examples) :]
        return self._log_probs(text, _cosines(questions, sentences, text.candidates))

    def _log_probs(self, text: Sentences, cosines: Ragged) -> Ragged:
        sizes = text.sizes
        log_probs = _word_log_probs(self.parameters, cosines, sizes).astype(np.float32)
        return Ragged.from_lengths(np.repeat(log_probs, sizes, axis=0), text.passages.ids.lengths)


def _vectorizer(**limits: int) -> "TfidfVectorizer":
    from sklearn.feature_extraction.text import TfidfVectorizer

    options = {"tokenizer": _TERM.findall, "token_pattern": None, "ngram_range": (1, 3)}
    return TfidfVectorizer(strip_accents="unicode", **options, **limits)


def split_sentences(examples: Sequence[QAExample]) -> Sentences:
    questions = tokenize([example.question for example in examples])
    passages = tokenize([example.passage for example in examples])
    sentences: list[list[str]] = []
    ranges: dict[str, range] = {}
    for row, example in enumerate(examples):
        if example.passage not in ranges:
            first, words = len(sentences), iter(passages.text(row))
            sizes = np.bincount(passages.sentences[row]).tolist()
            sentences.extend(list(itertools.islice(words, size)) for size in sizes)
            ranges[example.passage] = range(first, len(sentences))
    candidates = Ragged.from_rows([ranges[example.passage] for example in examples])
    return Sentences(
        [questions.text(i) for i in range(len(examples))], sentences, candidates, passages
    )


def _join(sentences: list[list[str]], name_filter: NameFilter | None) -> list[str]:
    if name_filter is not None:
        sentences = [
            [
                word
                for word, marked in zip(words, name_filter.marks(words), strict=True)
                if not marked
            ]
            for words in sentences
        ]
    return [" ".join(words) for words in sentences]


def _cosines(questions: Any, sentences: Any, candidates: Ragged) -> Ragged:
    """From the sparse unit vectors of the questions and of the sentences."""
    asked = questions[np.repeat(np.arange(len(candidates)), candidates.lengths)]
    products = asked.multiply(sentences[candidates.values])
    return candidates.with_values(np.asarray(products.sum(1)).ravel())


def _gold_counts(examples: Sequence[QAExample], text: Sentences) -> np.ndarray:
    """`[candidates, 2]`: how many gold starts and gold ends each candidate sentence holds."""
    counts = text.candidates.with_values(np.zeros((len(text.candidates.values), 2)))
    for row, example in enumerate(examples):
        spans = overlapping(text.passages.offsets[row], example.spans)
        for boundary in (0, 1):
            for word in {span[boundary] for span in spans}:
                counts[row][text.passages.sentences[row][word], boundary] += 1
    return counts.values


def _features(cosines: np.ndarray, offset: float) -> np.ndarray:
    return np.stack([cosines, np.log(cosines + 0.1), np.log(cosines + 0.1 + np.exp(offset))], 1)


def _sum_per_example(values: np.ndarray, candidates: Ragged) -> np.ndarray:
    """Gives each candidate the sum over its example's candidates."""
    some = candidates.lengths > 0
    sums = np.add.reduceat(values, candidates.starts[some]) if some.any() else values
    return np.repeat(sums, candidates.lengths[some], axis=0)


def _word_log_probs(parameters: np.ndarray, cosines: Ragged, sizes: np.ndarray) -> np.ndarray:
    """`[candidates, 2]`: the log-probability of any one word of each candidate sentence."""
    scores = _features(cosines.values, parameters[6]) @ parameters[:6].reshape(2, 3).T
    scores = np.maximum(scores - scores.max(axis=0, initial=-np.inf), -600)
    return scores - np.log(_sum_per_example(sizes[:, None] * np.exp(scores), cosines))


def _loss_and_gradient(
    parameters: np.ndarray, cosines: Ragged, sizes: np.ndarray, gold_counts: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean negative log-probability of the gold words, which are pooled if several."""
    probs = np.exp(_word_log_probs(parameters, cosines, sizes))
    gold_probs = _sum_per_example(gold_counts * probs, cosines)
    per_example = np.repeat(cosines.lengths, cosines.lengths)[:, None]
    loss = -np.sum(np.log(gold_probs) / per_example)

    score_gradients = probs * (sizes[:, None] - gold_counts / gold_probs)
    weights, offset = parameters[:6].reshape(2, 3), parameters[6]
    weight_gradients = score_gradients.T @ _features(cosines.values, offset)
    slope = np.exp(offset) / (cosines.values + 0.1 + np.exp(offset))
    gradient = np.append(weight_gradients, slope @ score_gradients @ weights[:, 2])
    return loss / len(cosines), gradient / len(cosines)
