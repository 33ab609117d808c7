"""Bias-only readers that score a word by its group: its entity type, or its sentence."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import QAExample
from debias_jax.data.words import overlapping, tokenize
from debias_jax.ragged import Ragged

_LAST_SENTENCE = 15
_L2 = 1e-2
"""Keeps the score of a group that never holds an answer finite."""

Grouper = Callable[[Sequence[str]], Ragged]
"""From passages to each word's group, counted from 1. A word in no group has 0."""


def sentence_numbers(passages: Sequence[str]) -> Ragged:
    """The groups of the answer-position bias. The sentences after the fifteenth share one."""
    sentences = tokenize(passages).sentences
    return sentences.with_values(np.minimum(sentences.values, _LAST_SENTENCE) + 1)


@dataclasses.dataclass(frozen=True)
class GroupBias:
    """`WordGroupBias` as a part."""

    grouper: Grouper = sentence_numbers

    def fit_predict(self, corpus: Corpus) -> dict[str, Ragged]:
        model = WordGroupBias.fit(corpus.train, self.grouper)
        return {name: model.predict(split.examples) for name, split in corpus.splits.items()}

    def cache_key(self, corpus: Corpus) -> None:
        """No key, since it is quick to fit."""


@dataclasses.dataclass(frozen=True)
class WordGroupBias:
    """A learned start and end score for each group (for entities, Clark et al. 2019, section 5.5).

    A word in no group gets the mean score of its passage's other words, so that the bias has no
    preference for entities as such.
    """

    grouper: Grouper
    scores: np.ndarray
    """`[groups, 2]`."""

    @classmethod
    def fit(cls, examples: Sequence[QAExample], grouper: Grouper) -> "WordGroupBias":
        passages = [example.passage for example in examples]
        groups, offsets = grouper(passages), tokenize(passages).offsets
        count = max(int(groups.values.max(initial=0)), 1)
        gold = np.zeros((len(examples), count + 1, 2))
        for row, example in enumerate(examples):
            for boundary, words in enumerate(
                zip(*overlapping(offsets[row], example.spans), strict=True)
            ):
                gold[row, :, boundary] = np.bincount(groups[row][list(set(words))], None, count + 1)
        placed = gold.any(axis=(1, 2))
        arguments = _sizes(groups, count)[placed], gold[placed]
        fitted = scipy.optimize.minimize(
            _loss_and_gradient, np.zeros(2 * count), arguments, "L-BFGS-B", True
        )
        return cls(grouper, fitted.x.reshape(count, 2))

    def predict(self, examples: Sequence[QAExample]) -> Ragged:
        """For each example, `[words, 2]` log-probabilities of the answer's start and end."""
        groups = self.grouper([example.passage for example in examples])
        groups = groups.with_values(np.where(groups.values > len(self.scores), 0, groups.values))
        log_probs = _log_probs(self.scores, _sizes(groups, len(self.scores)))
        rows = np.repeat(np.arange(len(examples)), groups.lengths)
        values = log_probs[rows, groups.flatten()].astype(np.float32)
        return Ragged.from_lengths(values, groups.lengths)


def _sizes(groups: Ragged, count: int) -> np.ndarray:
    return np.array([np.bincount(groups[row], None, count + 1) for row in range(len(groups))])


def _shares(sizes: np.ndarray) -> np.ndarray:
    return sizes[:, 1:] / np.maximum(sizes[:, 1:].sum(axis=1, keepdims=True), 1)


def _log_probs(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`[examples, 1 + groups, 2]`: the log-probability of any one word of each group."""
    in_group = np.broadcast_to(scores, (len(sizes), *scores.shape))
    logits = np.concatenate([(_shares(sizes) @ scores)[:, None], in_group], axis=1)
    return logits - scipy.special.logsumexp(logits, 1, sizes[..., None], keepdims=True)


def _loss_and_gradient(
    parameters: np.ndarray, sizes: np.ndarray, gold: np.ndarray
) -> tuple[float, np.ndarray]:
    scores = parameters.reshape(-1, 2)
    probs = np.exp(_log_probs(scores, sizes))
    gold_probs = np.sum(gold * probs, axis=1, keepdims=True)
    d_logits = probs * (sizes[..., None] - gold / gold_probs)
    gradient = d_logits[:, 1:].sum(axis=0) + _shares(sizes).T @ d_logits[:, 0] + 2 * _L2 * scores
    loss = _L2 * np.sum(scores**2) - np.log(gold_probs).sum()
    return loss / len(sizes), gradient.ravel() / len(sizes)
