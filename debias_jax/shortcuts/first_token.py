"""The bias-only model for the synthetic shortcuts (Clark et al. 2019, section 5.1)."""

import collections

import numpy as np

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TextExample


class FirstTokenBias:
    """The label frequencies for each first token of the hypothesis, or overall for a new token."""

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        labels = corpus.labels
        table: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(len(labels)))
        for example in corpus.train:
            table[_first_token(example)][labels.index(example.label)] += 1
        overall = sum(table.values())

        def predict(examples: list[TextExample]) -> np.ndarray:
            counts = np.array([table.get(_first_token(example), overall) for example in examples])
            with np.errstate(divide="ignore"):
                return np.log(counts / counts.sum(axis=1, keepdims=True))

        return {name: predict(split.examples) for name, split in corpus.splits.items()}

    def cache_key(self, corpus: Corpus) -> None:
        """Counting is quicker than the cache."""


def _first_token(example: TextExample) -> str:
    return next(iter(example.texts[-1].split()), "")
