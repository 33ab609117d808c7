"""The usual linear baselines for a natural set, on the same TF-IDF features as `fit`'s own."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from debias_jax.fitting import linear
from debias_jax.models import ngrams
from debias_jax.models.linear import softmax_regression
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder, Scores


def references(run: RunFolder, scored: Sequence[str]) -> dict[str, Scores]:
    """Each baseline's scores, from the rows and the group column of a finished run."""
    prepared = Preparer().prepare(run.settings(), run)
    corpus, task, groups = prepared.corpus, prepared.task, prepared.groups
    tables = ngrams.features(linear.texts_of(corpus), len(corpus.labels))
    gold = np.asarray(task.classes(corpus.train))

    def scores(weights: np.ndarray | None = None, offsets: np.ndarray | float = 0.0) -> Scores:
        kernel, bias = softmax_regression(
            tables["train"], gold, ngrams.PENALTY, weights=weights, offsets=offsets
        )
        return {name: score(name, tables[name] @ kernel + bias) for name in scored}

    def score(name: str, logits: np.ndarray) -> dict[str, float]:
        examples, probabilities = corpus.splits[name].examples, special.softmax(logits, axis=1)
        return Evaluation(name, task, examples, probabilities, groups=groups[name]).metrics()

    assert groups["train"] is not None
    group = groups["train"].mask.argmax(axis=1)
    counts = np.ones((group.max() + 1, len(corpus.labels)))
    np.add.at(counts, (group, gold), 1)
    return {
        "linear, plain": scores(),
        "linear, class-balanced": scores(_balancing(gold)),
        "linear, cell-balanced": scores(_balancing(groups["train"].cells(gold))),
        "linear, product": scores(offsets=np.log(counts / counts.sum(1, keepdims=True))[group]),
    }


def _balancing(numbers: np.ndarray) -> np.ndarray:
    weights = 1 / np.bincount(numbers)[numbers]
    return weights / weights.mean()
