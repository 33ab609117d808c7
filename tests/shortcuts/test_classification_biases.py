import numpy as np
import pytest

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split, TextExample
from debias_jax.data.word_vectors import ListedVectors
from debias_jax.settings import WordSettings
from debias_jax.shortcuts.frequencies import FirstTokenBias
from debias_jax.shortcuts.overlap import OverlapBias, features

VECTORS = ListedVectors(["cat", "kitten"], np.array([[2, 0], [0.6, 0.8]], np.float32))


def pair(hypothesis, label=None):
    return TextExample("", ("The cat saw a dog.", hypothesis), label)


def probabilities(bias, train, labels, scored):
    corpus = Corpus({"train": Split("", train), "dev": Split("", scored)}, labels)
    corpus._vectors["two"] = VECTORS
    return np.exp(bias.fit_predict(corpus)["dev"])


def test_the_first_token_table_counts_labels_by_name():
    train = [pair("0 x", "yes")] * 3 + [pair("0 y", "no"), pair("1 x", "no")]
    scored = [pair("0 z"), pair("1"), pair("new")]
    probs = probabilities(FirstTokenBias(), train, ("yes", "no"), scored)
    assert probs == pytest.approx(np.array([[0.75, 0.25], [0, 1], [0.6, 0.4]]))


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("Cat saw!", [1, 1, 1, 0, 0]),
        ("A dog saw the cat", [0, 1, 1, 0, 0]),
        ("the kitten", [0, 0, 0.5, 0.2, 0.4]),
        ("...", [0, 0, 0, 1, 1]),
    ],
)
def test_overlap_features_worked_by_hand(hypothesis, expected):
    assert features([pair(hypothesis)], VECTORS)[0] == pytest.approx(expected)


def test_the_overlap_bias_splits_the_rest_evenly_and_learns_no_prior():
    labels = ["neutral", "entailment", "contradiction"]
    train = [pair("cat saw", "entailment")] * 10 + [pair("fish swim", "neutral")] * 90
    train += [pair("the kitten", "entailment")] * 10 + [pair("the kitten", "contradiction")] * 90
    probs = probabilities(
        OverlapBias(WordSettings(vectors="two")),
        train,
        labels,
        [pair("cat saw"), pair("the kitten")],
    )
    assert probs == pytest.approx(np.array([[0, 1, 0], [0.25, 0.5, 0.25]]), abs=0.02)
