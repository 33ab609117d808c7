import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from debias_jax.losses.ensembles import bound_gate

VALUES = arrays(np.float32, 5, elements=st.floats(-1e4, 1e4, width=32, allow_subnormal=False))
LIMIT = st.floats(1e-3, 1e3)


@given(VALUES, LIMIT)
def test_a_bounded_gate_keeps_its_order_and_is_under_the_limit_and_its_free_value(logits, limit):
    logits = jnp.sort(logits)
    gates = jax.nn.softplus(bound_gate(logits, limit))
    assert (gates <= np.minimum(jax.nn.softplus(logits), limit) * (1 + 1e-5)).all()
    assert (np.diff(gates) >= -1e-6 * limit).all()


@given(LIMIT)
def test_a_bounded_gate_can_still_close_and_can_reach_its_limit(limit):
    closed, wide_open = bound_gate(jnp.array([-30.0, 1e5]), limit)
    assert closed == pytest.approx(-30)
    assert jax.nn.softplus(wide_open) == pytest.approx(limit, rel=1e-5)


@given(VALUES, st.floats(0.1, 20))
def test_the_bounds_gradient_fades_past_the_limit_and_is_finite(logits, limit):
    gradient = jax.grad(lambda own: bound_gate(own, limit).sum())(jnp.asarray(logits))
    assert_allclose(gradient, jax.nn.sigmoid(np.log(np.expm1(limit)) - logits), atol=1e-4)
