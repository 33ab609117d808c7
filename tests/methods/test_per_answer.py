import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from debias_jax.errors import UserError
from debias_jax.methods.per_answer import per_answer
from debias_jax.parts import ModelOutput, Targets
from debias_jax.training.objective import Batch, Objective
from tests.methods.built_in import METHODS

# One row with two labels, of which only the first applies. The bias gives each 0.8.
GOLD = np.array([[[True, False], [False, True]]])
TARGETS = Targets(GOLD, (np.log(np.float32([[[0.8, 0.2], [0.8, 0.2]]])),), np.ones_like(GOLD))
BATCH = Batch(jnp.zeros((1, 1)), TARGETS, np.ones(1, bool))


class Undecided(nn.Module):
    labels: int = 2

    @nn.compact
    def __call__(self, inputs):
        return ModelOutput(nn.Dense(self.labels)(inputs), inputs)


def against_zero(logits):
    return jnp.stack([logits, jnp.zeros_like(logits)], axis=-1)


def start(method, labels=2):
    objective = Objective(Undecided(labels), method, adapt_logits=against_zero)
    ((params, _),) = jax.jit(objective.init)(BATCH.inputs, TARGETS, key=jax.random.key(0))
    return objective, params


GATED_ODDS = 4 ** np.log(2)  # A new gate is softplus(0).


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("none", 2 * np.log(2)),
        ("reweight", 2 * np.log(2)),
        ("debiased_focal", (0.2**2 + 0.8**2) * np.log(2)),
        ("bias_product", -np.log(0.8 * 0.2)),
        ("learned_mixin", -np.log(GATED_ODDS / (1 + GATED_ODDS) ** 2)),
        ("learned_mixin_h", -np.log(GATED_ODDS / (1 + GATED_ODDS) ** 2)),
    ],
)
def test_each_label_is_judged_by_its_own_gold_class(name, loss):
    method = per_answer(METHODS[name], smooth_bias=False)
    objective, params = start(method)
    sums, _ = jax.jit(objective.sums, static_argnums=0)(
        method, params, (), BATCH, key=jax.random.key(0)
    )
    assert sums["loss"].mean == pytest.approx(loss, abs=1e-5)
    assert "smoothing" not in params


def test_reweighting_weighs_each_label_by_the_bias_error_on_it():
    terms = per_answer(METHODS["reweight"]).loss({}, (), ModelOutput(jnp.zeros((1, 2, 2))), TARGETS)
    np.testing.assert_allclose(terms.weight, [[0.2, 0.8]], atol=1e-6)


def test_predictions_have_the_adapted_shape_and_a_refusal_names_the_modules():
    objective, params = start(per_answer(METHODS["bias_product"]))
    assert "smoothing" in params
    np.testing.assert_allclose(
        np.exp(objective.predict(params, BATCH)["log_probs"]), np.full((1, 2, 2), 0.5)
    )
    with pytest.raises(UserError, match=r"shape \[1, 3\]\. Expected logits of shape \[1, 2\] "):
        start(METHODS["none"], labels=3)
