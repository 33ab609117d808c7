"""A linear model on TF-IDF, trained beside a run so that its scores have something to stand by."""

import logging
from typing import Any

import numpy as np
import regex
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer

from debias_jax.losses.distributions import BIAS_FLOOR
from debias_jax.models.linear import softmax_regression
from debias_jax.parts import Corpus
from debias_jax.progress import silenced
from debias_jax.runs import decision
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import HOLDOUT

_log = logging.getLogger(__name__)

PENALTY = 1 / 4
_MOST_WEIGHTS = 1_000_000
_WORDS = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--\p{Han}]{2,}", regex.V1)
"""Where a script has no spaces, each character stands for a word."""


def fit_and_score(prepared: Prepared, folder: RunFolder) -> None:
    """Fits and scores the TF-IDF baseline, with the run's rows, bias product and decision rule."""
    settings, corpus, task = prepared.settings, prepared.corpus, prepared.task
    scored = [name for name in corpus.splits if name not in ("train", HOLDOUT)]
    if folder.linear.is_finished or not scored:
        return
    _log.info("Fitting a linear model to compare with")
    tables = features(corpus)
    biases = (
        np.maximum(bias.pad(len(task.labels)), BIAS_FLOOR) for bias in prepared.biases["train"]
    )
    fit = _fit_each_label if task.is_multi_label else _fit_classes
    kernel, bias = fit(prepared, tables.pop("train"), sum(biases, np.zeros(1)))

    def evaluate(name: str, bias: np.ndarray) -> Evaluation:
        logits = tables[name] @ kernel + bias
        probabilities = special.expit(logits) if task.is_multi_label else special.softmax(logits, 1)
        examples = corpus.splits[name].examples
        return Evaluation(name, task, examples, probabilities, groups=prepared.groups[name])

    with silenced():
        if settings.has_decision_rule:
            bias = bias + decision.fit_offsets(evaluate(settings.choosing_split, bias), settings)
        folder.linear.finish({name: evaluate(name, bias).metrics() for name in scored}, {})


def _fit_classes(prepared: Prepared, table: Any, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    classes = np.asarray(prepared.task.classes(prepared.corpus.train))
    return softmax_regression(table, classes, PENALTY, offsets=offsets)


def _fit_each_label(prepared: Prepared, table: Any, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """One logit for each label. As in the biases, class 0 is that the label applies."""
    examples, labels = prepared.corpus.train, prepared.task.labels
    offsets = np.broadcast_to(offsets, (len(examples), len(labels), 2))
    kernel, bias = np.zeros((table.shape[1], len(labels))), np.zeros(len(labels))
    for place, label in enumerate(labels):
        classes = np.array([label not in example.labels for example in examples], int)
        if classes.min() == classes.max():
            bias[place] = BIAS_FLOOR if classes[0] else -BIAS_FLOOR
            continue
        weights, constants = softmax_regression(table, classes, PENALTY, offsets=offsets[:, place])
        kernel[:, place] = weights[:, 0] - weights[:, 1]
        bias[place] = constants[0] - constants[1]
    return kernel, bias


def features(corpus: Corpus) -> dict[str, Any]:
    """Each split's word 1- and 2-grams, with each text of a pair in columns of its own."""
    count = len(corpus.train[0].texts)
    blocks: dict[str, list[Any]] = {name: [] for name in corpus.splits}
    for place in range(count):
        vectorizer = TfidfVectorizer(
            tokenizer=_WORDS.findall,
            token_pattern=None,
            ngram_range=(1, 2),
            min_df=2,
            sublinear_tf=True,
            max_features=_MOST_WEIGHTS // (count * len(corpus.labels)),
        )
        texts = {
            name: [row.texts[place] for row in s.examples] for name, s in corpus.splits.items()
        }
        train = texts.pop("train")
        try:
            blocks["train"].append(vectorizer.fit_transform(train))
            transform = vectorizer.transform
        except ValueError:  # No word occurs twice.
            blocks["train"].append(_no_features(train))
            transform = _no_features
        for name, column in texts.items():
            blocks[name].append(transform(column))
    return {name: sparse.hstack(parts, "csr") for name, parts in blocks.items()}


def _no_features(texts: list[str]) -> sparse.csr_matrix:
    return sparse.csr_matrix((len(texts), 1))
