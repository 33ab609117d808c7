import numpy as np
import pytest
from scipy import special

from debias_jax.shortcuts.logistic import logistic_regression


@pytest.mark.parametrize("penalty", [0.01, 5.0])
def test_the_penalty_weighs_the_l2_term_against_the_summed_loss(penalty):
    features, classes = np.array([[-2.0], [-1.0], [1.0], [3.0]]), np.array([0, 1, 0, 1])
    model = logistic_regression(penalty, tol=1e-10).fit(features, classes)
    errors = classes - special.expit(model.decision_function(features))
    np.testing.assert_allclose(errors @ features, penalty * model.coef_[0], rtol=1e-3)
