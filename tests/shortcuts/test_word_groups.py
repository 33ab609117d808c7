import numpy as np
import pytest

from debias_jax.data.examples import Answer, QAExample
from debias_jax.data.generated import generate
from debias_jax.papers.taggers import entity_types
from debias_jax.shortcuts import word_groups


def test_the_entity_bias_prefers_the_usual_type_and_gives_other_words_the_mean():
    examples = [
        e for e in generate("spans", "generated:trivia:dev").examples if e.group != "location"
    ]
    bias = word_groups.WordGroupBias.fit(examples, lambda p: entity_types("generated:tagger", p))
    rows = [
        QAExample("", "", "Ada left Oslo Lima", (Answer("Ada", 0),)),
        QAExample("", "", "No one"),
    ]
    log_probs = bias.predict(rows)
    person, other, place, _ = log_probs[0][:, 0]
    assert person > place + 2
    assert other == pytest.approx((person + 2 * place) / 3, abs=1e-5)
    np.testing.assert_allclose(np.exp(log_probs[0]).sum(axis=0), 1, 1e-5)
    np.testing.assert_allclose(np.exp(log_probs[1]), 0.5)


def test_the_group_models_gradient_is_right():
    from scipy.optimize import check_grad

    draw = np.random.default_rng(0)
    arguments = draw.integers(1, 5, (6, 4)), draw.integers(0, 2, (6, 4, 2)) + np.eye(4)[0][:, None]
    value, gradient = (
        lambda x, i=i: word_groups._loss_and_gradient(x, *arguments)[i] for i in (0, 1)
    )
    assert check_grad(value, gradient, draw.normal(size=6)) < 1e-5


@pytest.mark.hub
def test_the_real_tagger_tags_words_across_windows():
    passage = "It rained. " * 175 + "Then Angela Merkel flew to Ouagadougou."
    types = entity_types("dslim/bert-base-NER", [passage, "", "Hello, Paris!"])
    location, person = 1, 4
    assert types[0][-7:].tolist() == [0, person, person, 0, 0, location, 0]
    assert types[2].tolist() == [0, 0, location, 0]
