import typing

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from debias_jax.experiments.settings import MethodName
from debias_jax.losses.methods import METHODS, Targets

# p = (0.5, 0.5), b = (0.8, 0.2), g = 2, and a padded third class.
LOGITS = jnp.array([[0.0, 0.0, 9.0]])
TARGETS = Targets(
    gold=jnp.array([[True, False, False]]),
    bias_log_probs=jnp.log(jnp.array([[0.8, 0.2, 1.0]])),
    where=jnp.array([[True, True, False]]),
)
GATE = jnp.log(jnp.expm1(jnp.array([2.0])))
ENTROPY = -(16 / 17 * np.log(16 / 17) + 1 / 17 * np.log(1 / 17))


@pytest.mark.parametrize(
    ("method", "probability", "weight", "penalty"),
    [
        ("none", 0.5, 1, 0),
        ("reweight", 0.5, 0.2, 0),
        ("bias_product", 0.8, 1, 0),
        ("learned_mixin", 16 / 17, 1, 0),
        ("learned_mixin_h", 16 / 17, 1, ENTROPY),
    ],
)
def test_terms_worked_by_hand(method, probability, weight, penalty):
    terms = METHODS[method].terms(LOGITS, TARGETS, GATE)
    assert np.hstack(terms) == pytest.approx([-np.log(probability), weight, penalty], abs=1e-5)


def test_several_gold_classes_are_pooled():
    targets = Targets(jnp.array([[True, True, False]]), jnp.zeros((1, 3)), jnp.ones((1, 3), bool))
    loss = METHODS["none"].terms(jnp.zeros((1, 3)), targets, GATE).loss
    assert loss[0] == pytest.approx(-np.log(2 / 3))


@pytest.mark.parametrize("method", METHODS)
def test_a_row_of_padding_has_no_loss_and_no_gradient(method):
    nothing = jnp.zeros((1, 3), bool)
    targets = Targets(nothing, jnp.full((1, 3), -jnp.inf), nothing)

    def total(logits, gate):
        terms = METHODS[method].terms(logits, targets, gate)
        return jnp.sum(terms.weight * (terms.loss + terms.penalty))

    value, grads = jax.value_and_grad(total, (0, 1))(LOGITS, GATE)
    assert value == 0
    assert not any(grad.any() for grad in grads)


def test_configs_can_name_exactly_these_methods():
    assert list(METHODS) == list(typing.get_args(MethodName))
