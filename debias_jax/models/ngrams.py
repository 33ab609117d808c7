"""Regressions on the TF-IDF of word n-grams. Nothing here imports JAX."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import regex
import scipy

from debias_jax.models.linear import Layer, softmax_regression

Texts = Mapping[str, Sequence[tuple[str, ...]]]
"""Each row's texts, by split. `train` is among them."""

PENALTY = 1 / 4
_MOST_WEIGHTS = 1_000_000
_CERTAIN_LOGIT = 80.0
_WORDS = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--\p{Han}]{2,}", regex.V1)
"""Where a script has no spaces, each character stands for a word."""


def fit_predict(
    texts: Texts, gold: np.ndarray, labels: int, offsets: np.ndarray
) -> dict[str, np.ndarray]:
    """The logits of each split but `train`.

    Args:
        gold: Each training row's class, or `[rows, labels]`, whether each label applies to it.
        offsets: The bias, which is added in training alone.
    """
    tables = features(texts, labels)
    train = tables.pop("train")
    if gold.ndim == 1:
        kernel, bias = softmax_regression(train, gold, PENALTY, offsets=offsets)
    else:
        kernel, bias = _fit_each_label(train, gold, offsets)
    return {name: table @ kernel + bias for name, table in tables.items()}


def _fit_each_label(table: Any, applies: np.ndarray, offsets: np.ndarray) -> Layer:
    """One logit for each label. As in the biases, class 0 is that the label applies."""
    offsets = np.broadcast_to(offsets, (*applies.shape, 2))
    kernel, bias = np.zeros((table.shape[1], applies.shape[1])), np.zeros(applies.shape[1])
    for place, classes in enumerate(np.where(applies, 0, 1).T):
        if classes.min() == classes.max():
            bias[place] = -_CERTAIN_LOGIT if classes[0] else _CERTAIN_LOGIT
            continue
        weights, constants = softmax_regression(table, classes, PENALTY, offsets=offsets[:, place])
        kernel[:, place] = weights[:, 0] - weights[:, 1]
        bias[place] = constants[0] - constants[1]
    return kernel, bias


def features(texts: Texts, labels: int) -> dict[str, Any]:
    """Each split's word 1- and 2-grams, with each text of a pair in columns of its own."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # It is slow to import.

    count = len(texts["train"][0])
    blocks: dict[str, list[Any]] = {name: [] for name in texts}
    for place in range(count):
        vectorizer = TfidfVectorizer(
            tokenizer=_WORDS.findall,
            token_pattern=None,
            ngram_range=(1, 2),
            min_df=2,
            sublinear_tf=True,
            max_features=_MOST_WEIGHTS // (count * labels),
        )
        columns = {name: [row[place] for row in rows] for name, rows in texts.items()}
        train = columns.pop("train")
        try:
            blocks["train"].append(vectorizer.fit_transform(train))
            transform = vectorizer.transform
        except ValueError:  # No word occurs twice.
            blocks["train"].append(_no_features(train))
            transform = _no_features
        for name, column in columns.items():
            blocks[name].append(transform(column))
    return {name: scipy.sparse.hstack(parts, "csr") for name, parts in blocks.items()}


def _no_features(texts: list[str]) -> Any:
    return scipy.sparse.csr_matrix((len(texts), 1))
