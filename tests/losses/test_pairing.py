"""Properties of the pairing loss."""

import jax
import numpy as np
import optax
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from debias_jax.losses import logit_pairing

SHAPE = 3, 4
scores = arrays(np.float32, SHAPE, elements=st.floats(-30, 30, width=32))
shifts = arrays(np.float32, (3, 1), elements=st.floats(-30, 30, width=32))


@given(scores, scores)
def test_it_is_symmetric_and_never_negative(first, second):
    loss = logit_pairing(first, second)
    assert (loss >= 0).all()
    np.testing.assert_allclose(loss, logit_pairing(second, first), rtol=1e-5)


@given(scores, shifts)
def test_it_is_zero_for_the_same_probabilities(logits, shift):
    np.testing.assert_allclose(logit_pairing(logits + shift, logits), 0, atol=1e-6)


@given(scores, scores)
def test_for_two_classes_it_is_hubers_loss_on_the_log_odds(logits, reference):
    expected = optax.huber_loss(np.diff(logits[:, :2]), np.diff(reference[:, :2]))[:, 0]
    np.testing.assert_allclose(logit_pairing(logits[:, :2], reference[:, :2]), expected, atol=1e-4)


@given(scores, scores, arrays(bool, SHAPE))
def test_masked_classes_count_for_nothing_even_at_minus_infinity(logits, reference, where):
    def total(logits):
        return logit_pairing(logits, np.where(where, reference, -np.inf), where=where).sum()

    value, gradient = jax.value_and_grad(total)(np.where(where, logits, -np.inf))
    gaps = [
        (a - b)[real] for a, b, real in zip(logits, reference, where, strict=True) if real.any()
    ]
    sizes = np.abs(np.concatenate([[], *(2 * (gap - gap.mean()) for gap in gaps)]))
    expected = np.where(sizes < 1, sizes**2 / 2, sizes - 0.5).sum() / 2
    np.testing.assert_allclose(value, expected, rtol=1e-4, atol=1e-4)
    assert np.isfinite(gradient).all()
    assert not gradient[~where].any()


@given(scores, scores)
def test_a_step_against_the_gradient_does_not_raise_it(logits, reference):
    gradient = jax.grad(lambda z: logit_pairing(z, reference).sum())(logits)
    before, after = (logit_pairing(z, reference) for z in (logits, logits - 0.1 * gradient))
    assert (after <= before + 1e-4).all()
