import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from debias_jax.architectures.span_layout import best_span
from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.data.examples import Answer, QAExample
from debias_jax.data.word_vectors import GeneratedVectors
from debias_jax.ragged import Ragged
from debias_jax.tasks.spans import SpanTask


@given(st.integers(1, 12), st.integers(0, 5), st.integers(0, 99))
def test_the_best_span_is_the_best_of_all_allowed(tokens, limit, seed):
    scores = np.random.default_rng(seed).normal(size=(2, tokens))
    allowed = [(i, j) for i, j in itertools.product(range(tokens), repeat=2) if 0 <= j - i <= limit]
    assert best_span(scores, limit) == max(allowed, key=lambda s: scores[0, s[0]] + scores[1, s[1]])


@pytest.mark.parametrize("answer", ["Zoë", "10\xa0km", "😀 ran", "cafe\u0301", "1918"])
def test_gold_tokens_decode_to_the_answer(answer):
    passage = "   Zoë 😀 ran 10\xa0km to a cafe\u0301 in 1914–1918."
    examples = [
        QAExample("a", "What?", passage, (Answer(answer, passage.index(answer)),)),
        QAExample("b", "", ""),
    ]
    encoded = SpanTask().encode(examples, WordFeaturizer(GeneratedVectors(2), 4))
    _, targets = encoded.collate(np.arange(2), encoded.extent(np.arange(2)))
    assert targets.gold.sum(axis=2).tolist() == [[1, 1], [0, 0]]
    assert SpanTask().decode(examples, encoded, {"log_probs": 1.0 * targets.gold}) == {
        "a": answer,
        "b": "",
    }


@pytest.mark.parametrize(("format_1", "expected"), [(True, [0, 3, 4]), (False, [0, 1, 2, 3, 4, 5])])
def test_a_stored_reader_keeps_its_words_and_the_bias_follows_them(tmp_path, format_1, expected):
    WordFeaturizer(GeneratedVectors(2), 4).save(tmp_path)
    if format_1:
        np.savez(tmp_path / "word_vectors.npz", **GeneratedVectors(2).to_arrays())
    WordFeaturizer.load(tmp_path, 4, False).save(tmp_path / "export")
    featurizer = WordFeaturizer.load(tmp_path / "export", 4, False)
    bias = Ragged.from_lengths(np.arange(6.0).repeat(2).reshape(6, 2), [6])
    encoded = SpanTask().encode([QAExample("a", "谁？", "桥很长。 河宽")], featurizer, [bias])
    _, targets = encoded.collate(np.arange(1), encoded.extent(np.arange(1)))
    assert targets.biases[0][0, 0].tolist() == expected


def test_the_bias_is_scored_by_its_top_sentence():
    examples = [QAExample(key, "?", "It rains. We stay.", (Answer("stay", 13),)) for key in "xy"]
    scores = np.array([0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0]).repeat(2).reshape(12, 2)
    assert SpanTask().diagnose(examples, {}, Ragged.from_lengths(scores, [6, 6]), None) == {
        "bias_accuracy": 50
    }


@pytest.mark.parametrize(("question", "metric"), [("Same?", "adv_f1"), ("Other?", "f1")])
def test_only_repeated_questions_make_a_set_adversarial(question, metric):
    examples = [
        QAExample(k, q, "x", (Answer("x", 0),)) for k, q in (("1", "Same?"), ("1-b", question))
    ]
    assert metric in SpanTask().score(examples, {})
