"""A linear model on TF-IDF, trained beside a run so that its scores have something to stand by."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
import regex
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer

from debias_jax.losses.distributions import BIAS_FLOOR
from debias_jax.models.linear import softmax_regression
from debias_jax.parts import Corpus
from debias_jax.progress import silenced
from debias_jax.runs import decision, groups, splits
from debias_jax.runs.biases import predict_biases, where_present
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder

_log = logging.getLogger(__name__)

PENALTY = 1 / 4
_MOST_WEIGHTS = 1_000_000
_WORDS = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--\p{Han}]{2,}", regex.V1)
"""Where a script has no spaces, each character stands for a word."""


def train_reference(folder: RunFolder, data_dir: Path | None) -> None:
    """It gets the run's rows, its biases in a product, and its decision rule."""
    settings, record = folder.settings(), folder.record()
    scored = [name for name in ("dev", *settings.evaluation_sources) if name in record["inputs"]]
    if folder.linear.is_finished or not scored:
        return
    _log.info("Fitting a linear model to compare with")
    recipe = resolve(settings)
    with silenced():
        corpus = splits.read_corpus(settings, recipe, data_dir, folder.labels())
        recipe = recipe.with_labels(corpus.labels, len(corpus.train[0].texts))
        biases = where_present(predict_biases(recipe, corpus), settings, corpus)
        task, tables, column = recipe.task, features(corpus), record.get("group_column")
        offsets = sum((np.maximum(bias.to_matrix(), BIAS_FLOOR) for bias in biases["train"]), 0.0)
        classes = np.asarray(task.classes(corpus.train))
        kernel, bias = softmax_regression(tables.pop("train"), classes, PENALTY, offsets=offsets)

        def evaluate(name: str, bias: np.ndarray) -> Evaluation:
            split = corpus.splits[name]
            probabilities = special.softmax(tables[name] @ kernel + bias, axis=1)
            found = groups.groups_of(split, task, column, biases[name])
            return dataclasses.replace(
                Evaluation(name, task, split.examples, probabilities, None, {}), groups=found
            )

        if settings.has_decision_rule:
            held_out = evaluate(settings.choosing_split, bias)
            bias = bias + decision.fit_offsets(held_out, str(settings.optimize))
        folder.linear.finish({name: evaluate(name, bias).metrics() for name in scored}, {})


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
        try:
            vectorizer.fit(example.texts[place] for example in corpus.train)
            transform = vectorizer.transform
        except ValueError:  # No word occurs twice.
            transform = _no_features
        for name, split in corpus.splits.items():
            blocks[name].append(transform([example.texts[place] for example in split.examples]))
    return {name: sparse.hstack(own, "csr") for name, own in blocks.items()}


def _no_features(texts: list[str]) -> sparse.csr_matrix:
    return sparse.csr_matrix((len(texts), 1))
