import numpy as np
import pytest
from scipy import optimize

from debias_jax.data.examples import QAExample
from debias_jax.data.generated import generate
from debias_jax.ragged import Ragged
from debias_jax.shortcuts import tfidf
from debias_jax.shortcuts.tfidf import NameFilter

TRAIN = generate("spans", "generated:facts:train").examples[:300]
PASSAGE = (
    "Ada painted the bridge in Oslo. Jun sold the boat in Lima. Pia painted the bridge in Riga."
)


@pytest.mark.parametrize("filtered", [True, False])
def test_only_the_filtered_model_is_blind_to_names(filtered):
    examples = [
        QAExample("a", "Where was it that Ada painted the bridge?", PASSAGE),
        QAExample("b", "", PASSAGE),
        QAExample("c", "Why?", " "),
    ]
    log_probs = tfidf.TfidfBias.fit(TRAIN, filtered=filtered).predict(examples)
    assert log_probs.lengths.tolist() == [21, 21, 0]
    assert np.exp(log_probs[0]).sum(axis=0) == pytest.approx([1, 1], abs=1e-5)
    ada, jun, pia = sentences = log_probs[0][:, 0].reshape(3, 7)
    assert (sentences == sentences[:, :1]).all()
    assert ada[0] > jun[0]
    assert (ada[0] == pia[0]) if filtered else (ada[0] > pia[0])
    assert log_probs[1] == pytest.approx(np.full((21, 2), -np.log(21)))


def test_the_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    cosines = Ragged.from_lengths(random.uniform(size=5), [3, 2])
    data = cosines, np.array([4, 9, 2, 7, 3]), np.array([[1, 0], [2, 1], [0, 0], [0, 0], [1, 1]])
    point = random.normal(size=7)
    expected = optimize.approx_fprime(point, lambda x: tfidf._loss_and_gradient(x, *data)[0])
    assert tfidf._loss_and_gradient(point, *data)[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("sentence", "marked"),
    [
        ("The king saw Rome in 1066 with two men", "Rome 1066 two"),
        ("Rome fell in the 5th century", "Rome"),
        ('" The Hague "', "Hague"),
        ("Bath is old", "Bath"),
    ],
)
def test_names_and_numbers_are_marked(sentence, marked):
    corpus = ["In Bath the king took a bath", "We left Bath for Rome"]
    words = sentence.split()
    marks = NameFilter.fit(line.split() for line in corpus).marks(words)
    assert " ".join(np.array(words)[marks]) == marked


@pytest.mark.parametrize("filtered", [True, False])
def test_fitting_gives_the_predictions_that_a_second_reading_would(filtered):
    model, found = tfidf.TfidfBias.fit_predict(TRAIN, filtered=filtered)
    assert found.values == pytest.approx(model.predict(TRAIN).values, abs=1e-6)
