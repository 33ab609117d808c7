"""The usual linear baselines for a natural set, on the same TF-IDF features as `fit`'s own."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from debias_jax.fitting import linear
from debias_jax.metrics.cells import by_cell, cell_scores, number_cells
from debias_jax.metrics.classes import class_scores
from debias_jax.models.linear import softmax_regression
from debias_jax.runs import groups, splits
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder, Scores


def references(run: RunFolder, scored: Sequence[str]) -> dict[str, Scores]:
    """Each baseline's scores, from the rows and the group column of a finished run."""
    settings, labels, column = run.settings(), run.labels(), run.record()["group_column"]
    corpus = splits.read_corpus(settings, resolve(settings), None, labels)
    task = resolve(settings).with_labels(corpus.labels, len(corpus.train[0].texts)).task
    tables = linear.features(corpus)
    classes = {n: np.asarray(task.classes(s.examples)) for n, s in corpus.splits.items()}
    grouped = {n: groups.from_column(split, column) or [] for n, split in corpus.splits.items()}

    def scores(weights: np.ndarray | None = None, offsets: np.ndarray | float = 0.0) -> Scores:
        kernel, bias = softmax_regression(
            tables["train"], classes["train"], linear.PENALTY, weights=weights, offsets=offsets
        )
        return {name: score(name, tables[name] @ kernel + bias) for name in scored}

    def score(name: str, logits: np.ndarray) -> dict[str, float]:
        right = logits.argmax(axis=1) == classes[name]
        cells = by_cell(grouped[name], classes[name].astype(str).tolist(), right.tolist())
        figures = class_scores(classes[name], special.softmax(logits, axis=1), corpus.labels)
        return {"accuracy": 100 * right.mean()} | figures | cell_scores(cells)

    gold = classes["train"]
    group = np.unique(grouped["train"], return_inverse=True)[1]
    counts = np.ones((group.max() + 1, len(corpus.labels)))
    np.add.at(counts, (group, gold), 1)
    return {
        "linear, plain": scores(),
        "linear, class-balanced": scores(_balancing(gold)),
        "linear, cell-balanced": scores(
            _balancing(number_cells(grouped["train"], gold.tolist())[1])
        ),
        "linear, product": scores(offsets=np.log(counts / counts.sum(1, keepdims=True))[group]),
    }


def _balancing(numbers: np.ndarray) -> np.ndarray:
    weights = 1 / np.bincount(numbers)[numbers]
    return weights / weights.mean()
