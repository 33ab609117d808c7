"""The paper's bias-only models that count labels: by first token, and by question type."""

import collections

import numpy as np

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TextExample
from debias_jax.data.formats.vqa import soft_scores
from debias_jax.ragged import Ragged


class FirstTokenBias:
    """The label frequencies for each first token of the hypothesis, or overall for a new token.

    It is the bias of the synthetic shortcuts (Clark et al. 2019, section 5.1).
    """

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
        """No key, since counting is quicker than the cache."""


def _first_token(example: TextExample) -> str:
    return next(iter(example.texts[-1].split()), "")


class QuestionTypeBias:
    """Each question type's mean soft scores, or for a new type those of all questions.

    It is the bias of VQA-CP (Clark et al. 2019, section 5.2).
    """

    def fit_predict(self, corpus: Corpus) -> dict[str, Ragged]:
        types: dict[str | None, int] = {}
        kinds = np.array([types.setdefault(e.question_type, len(types)) for e in corpus.train])
        scores = soft_scores(corpus.train, corpus.labels)
        groups = [*(scores[kinds == kind] for kind in types.values()), scores]
        means = np.clip(np.array([group.mean(axis=0) for group in groups], np.float32), 0, 1)
        with np.errstate(divide="ignore"):
            table = np.log(np.stack([means, 1 - means], axis=-1)).reshape(-1, 2)
        by_type = Ragged.from_lengths(table, np.full(len(means), means.shape[1]))
        return {
            name: by_type.take(np.array([types.get(e.question_type, -1) for e in split.examples]))
            for name, split in corpus.splits.items()
        }

    def cache_key(self, corpus: Corpus) -> None:
        """No key, since examples share their rows, which they would not in a cache."""
