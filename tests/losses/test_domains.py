import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special, stats

from debias_jax.losses import domains

LOGITS = arrays(np.float32, (3, 4), elements=st.floats(-20, 20, width=32))
USE = arrays(np.float32, 4, elements=st.floats(0.125, 64, width=32))

importance = jax.jit(domains.importance_loss)
adversarial = jax.jit(jax.vmap(domains.adversarial_loss))
domain = jax.jit(jax.vmap(domains.domain_loss))


@given(USE, st.floats(0.1, 100))
def test_importance_is_the_squared_variation_whatever_the_scale_and_order(use, scale):
    expected = stats.variation(use.astype(float)) ** 2 if np.ptp(use) else 0
    assert importance(scale * use[::-1]) == pytest.approx(expected, abs=1e-5)


@given(USE)
def test_descending_the_importance_loss_favours_the_least_used_expert(use):
    gradient = jax.grad(importance)(use)
    assert gradient[use.argmin()] <= 1e-6
    assert gradient[use.argmax()] >= -1e-6


@given(LOGITS, st.floats(-9, 9))
def test_the_adversarial_loss_is_the_divergence_from_uniform(logits, shift):
    expected = special.rel_entr(0.25, special.softmax(logits.astype(float), axis=1)).sum(axis=1)
    assert_allclose(adversarial(logits + shift), expected, atol=1e-4)


@given(LOGITS, arrays(np.int32, 3, elements=st.integers(0, 3)))
def test_the_domain_loss_is_cross_entropy(logits, labels):
    expected = -special.log_softmax(logits.astype(float), axis=1)[np.arange(3), labels]
    assert_allclose(domain(logits, labels), expected, atol=1e-4)


@pytest.mark.parametrize("values", [[1e4, -1e4, 0.0], [0.0, 0.0, 0.0]])
def test_values_and_gradients_stay_finite(values):
    def total(x):
        return domains.adversarial_loss(x) + domains.domain_loss(x, 1) + importance(abs(x))

    value, gradient = jax.value_and_grad(total)(jax.numpy.array(values, "bfloat16"))
    assert np.isfinite(np.append(gradient, value).astype(float)).all()
