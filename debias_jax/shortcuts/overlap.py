"""The word-overlap bias-only model for HANS (Clark et al. 2019, section 5.3)."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TextExample
from debias_jax.data.word_vectors import WordVectors
from debias_jax.data.words import tokenize
from debias_jax.errors import UserError
from debias_jax.settings import WordSettings
from debias_jax.storage import cache


@dataclasses.dataclass(frozen=True)
class OverlapBias:
    """Tells entailment from the rest, with both weighted equally. The rest share evenly."""

    words: WordSettings

    @property
    def sources(self) -> list[str]:
        return [self.words.vectors]

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        from debias_jax.shortcuts.regression import logistic_regression

        labels, vectors = corpus.labels, corpus.vectors(self.words.vectors)
        if "entailment" not in labels or len(corpus.train[0].texts) != 2:
            raise UserError(
                "bias=overlap needs pairs of texts and a class named entailment. "
                "Check data.train, or choose another bias."
            )
        tables = {name: features(split.examples, vectors) for name, split in corpus.splits.items()}
        classifier = logistic_regression(0.01, class_weight="balanced", max_iter=1_000)
        classifier.fit(tables["train"], [example.label == "entailment" for example in corpus.train])

        def predict(table: np.ndarray) -> np.ndarray:
            rest, entailed = classifier.predict_log_proba(table).T
            shared = rest - np.log(len(labels) - 1)
            return np.stack([entailed if label == "entailment" else shared for label in labels], 1)

        return {name: predict(table) for name, table in tables.items()}

    def cache_key(self, corpus: Corpus) -> object:
        return cache.fingerprint(corpus.vectors(self.words.vectors).to_arrays())


def features(examples: Sequence[TextExample], vectors: WordVectors) -> np.ndarray:
    """The paper's five features, over lower-cased words without punctuation.

    They are: whether the hypothesis is a contiguous part of the premise; whether all its words
    are in the premise; the share that are; and the mean and the greatest cosine distance from a
    hypothesis word to its nearest premise word.
    """
    numbers: dict[str, int] = {}
    columns = []
    for side in (0, 1):
        words = tokenize([example.texts[side] for example in examples])
        renumber = [
            numbers.setdefault(word.lower(), len(numbers)) if any(map(str.isalnum, word)) else -1
            for word in words.vocabulary
        ]
        columns.append(words.ids.with_values(np.array(renumber, int)[words.ids.values]))
    table = vectors.lookup(list(numbers))
    table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
    pairs = ((column[row] for column in columns) for row in range(len(examples)))
    return np.array([_pair_features(p[p >= 0], h[h >= 0], table) for p, h in pairs])


def _pair_features(premise: np.ndarray, hypothesis: np.ndarray, table: np.ndarray) -> list[float]:
    if not len(premise) or not len(hypothesis):
        return [0, 0, 0, 1, 1]
    same = hypothesis[:, None] == premise
    found = same.any(axis=1)
    shifts = range(len(premise) - len(hypothesis) + 1)
    contiguous = found.all() and any(same.diagonal(shift).all() for shift in shifts)
    distances = np.where(found, 0, 1 - (table[hypothesis] @ table[premise].T).max(axis=1))
    return [contiguous, found.all(), found.mean(), distances.mean(), distances.max()]
