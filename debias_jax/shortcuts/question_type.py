"""The question-type bias for VQA-CP (Clark et al. 2019, section 5.2)."""

import numpy as np

from debias_jax.data.corpus import Corpus
from debias_jax.data.formats.vqa import soft_scores
from debias_jax.ragged import Ragged


class QuestionTypeBias:
    """Each question type's mean soft scores, or for a new type those of all questions."""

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
        """It is quick to fit, and its examples share their rows, which a cache would not."""
