import random

import numpy as np
import pytest
from scipy import special

from debias_jax.config import load_settings
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import MultiLabelExample, Split, TextExample
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.regression import logistic_regression


@pytest.mark.parametrize("penalty", [0.01, 5.0])
def test_the_penalty_weighs_the_l2_term_against_the_summed_loss(penalty):
    features, classes = np.array([[-2.0], [-1.0], [1.0], [3.0]]), np.array([0, 1, 0, 1])
    model = logistic_regression(penalty, tol=1e-10).fit(features, classes)
    errors = classes - special.expit(model.decision_function(features))
    np.testing.assert_allclose(errors @ features, penalty * model.coef_[0], rtol=1e-3)


def probabilities(examples, spec, labels=("a", "b")):
    bias = specs.parse(spec, specs.FOR_CLASSES, ()).bias(load_settings("quickstart"), None, None)
    return np.exp(bias.fit_predict(Corpus({"train": Split("", examples)}, labels))["train"])


def test_a_bias_cannot_memorise_its_rows_or_their_variants_in_case():
    draw = random.Random(0)
    texts = [" ".join(f"w{draw.randrange(900)}" for _ in range(12)) for _ in range(300)]
    examples = [TextExample("", (text,), draw.choice("ab")) for text in texts]
    examples += [row._replace(texts=(row.texts[0].upper(),)) for row in examples]
    probs = probabilities(examples, "field:text")
    assert np.mean([p["ab".index(e.label)] for p, e in zip(probs, examples, strict=True)]) < 0.52


def test_a_bias_is_calibrated_and_holds_no_prior():
    cells = [("x", "a")] * 900 + [("x", "b")] * 100 + [("y", "a")] * 100 + [("y", "b")] * 100
    examples = [TextExample("", (f"{cue} {n}",), label) for n, (cue, label) in enumerate(cells)]
    probs = probabilities(examples, "first_token")[:, 0]
    assert (probs[:1000].mean(), probs[1000:].mean()) == pytest.approx((9 / 14, 1 / 6), abs=0.03)


def test_each_of_several_labels_gets_its_own_bias_and_a_rare_one_a_flat_one():
    def row(n):
        labels = ["spam"] if n % 10 in (0, 2, 4, 6, 1) else []
        labels += ["rare"] if n in (0, 2, 4) else []
        return MultiLabelExample("", (f"{'xy'[n % 2]} {n}",), tuple(labels))

    probs = probabilities(list(map(row, range(400))), "first_token", ("rare", "spam"))
    assert probs.shape == (400, 2, 2)
    np.testing.assert_allclose(probs[:, 0], 0.5)
    np.testing.assert_allclose(probs[:, 1, 0].reshape(-1, 2).mean(axis=0), [0.8, 0.2], atol=0.03)
