import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from debias_jax.errors import UserError
from debias_jax.methods.plain import with_plain_loss
from debias_jax.models.outputs import States
from debias_jax.parts import ModelOutput, Targets
from debias_jax.parts.method import ENSEMBLE
from tests.methods import built_in
from tests.methods.built_in import METHODS

# p = (0.5, 0.5), b = (0.8, 0.2), g = 2, and a padded third class.
LOGITS = jnp.array([[0.0, 0.0, 9.0]])
TARGETS = Targets(
    gold=jnp.array([[True, False, False]]),
    biases=(jnp.log(jnp.array([[0.8, 0.2, 1.0]])),),
    where=jnp.array([[True, True, False]]),
)
ENTROPY = -(16 / 17 * np.log(16 / 17) + 1 / 17 * np.log(1 / 17))


def arguments(logits, gates):
    """With each gate held at the given value."""
    bias = jnp.log(jnp.expm1(jnp.asarray(gates)))
    params = {"gate": {"output": {"kernel": jnp.zeros((1, len(bias))), "bias": bias}}}
    return params, ModelOutput(logits, jnp.zeros((1, 1)))


def terms(name, logits=LOGITS, targets=TARGETS, gates=(2.0,)):
    params, output = arguments(logits, gates)
    return METHODS[name].loss(params, (), output, targets)


@pytest.mark.parametrize(("method", "gold"), [("bias_product", 0.8), ("learned_mixin", 16 / 17)])
def test_an_ensemble_measures_the_distribution_that_it_trains(method, gold):
    measures = METHODS[method].measure(*arguments(LOGITS, (2.0,)), TARGETS)
    assert np.exp(measures[ENSEMBLE][0]) == pytest.approx([gold, 1 - gold, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("method", "probability", "weight"),
    [
        ("none", 0.5, 1),
        ("reweight", 0.5, 0.2),
        ("bias_product", 0.8, 1),
        ("learned_mixin", 16 / 17, 1),
        ("learned_mixin_h", 16 / 17, 1),
        ("debiased_focal", 0.5**0.04, 1),
    ],
)
def test_terms_worked_by_hand(method, probability, weight):
    assert np.hstack(terms(method)[:2]) == pytest.approx([-np.log(probability), weight], abs=1e-5)


@pytest.mark.parametrize(("method", "weight"), [("learned_mixin", 0), ("learned_mixin_h", 0.5)])
def test_the_entropy_penalty_has_its_weight(method, weight):
    found = terms(method)
    value, _ = METHODS[method].objective((), {"loss": found.loss, **found.statistics})
    assert value[0] == pytest.approx(-np.log(16 / 17) + weight * ENTROPY, abs=1e-5)


def mixin(name, **keys):
    keys = {f"gate.{key}": value for key, value in keys.items()}
    return built_in.method(name, **keys)


@pytest.mark.parametrize("name", ["learned_mixin", "learned_mixin_h"])
def test_a_limit_holds_in_the_loss_the_penalty_and_the_reported_gate(name):
    method, (params, output) = mixin(name, limit=2), arguments(LOGITS, (40.0,))
    found, measures = (
        method.loss(params, (), output, TARGETS),
        method.measure(params, output, TARGETS),
    )
    found = found.loss, found.statistics["penalty"], measures["gate"]
    assert np.hstack(found) == pytest.approx([-np.log(16 / 17), ENTROPY, 2], abs=1e-5)


@pytest.mark.parametrize("reads", ["hidden", "tokens"])
def test_a_gates_gradient_reaches_only_what_it_reads_and_no_padding(reads):
    def output(hidden, tokens):
        return ModelOutput(LOGITS, hidden, tokens=States(tokens, jnp.array([[True, False]])))

    def loss(*states):
        return method.loss(params, (), output(*states), TARGETS).loss.sum()

    method, tokens = mixin("learned_mixin", reads=reads), jnp.linspace(-1, 1, 6).reshape(1, 2, 3)
    params, _ = jax.jit(method.init)(output(tokens[:, 0], tokens), TARGETS, jax.random.key(0))
    of_hidden, of_tokens = jax.jit(jax.grad(loss, (0, 1)))(tokens[:, 0], tokens)
    reached = [bool(part.any()) for part in (of_hidden, of_tokens[0, 0], of_tokens[0, 1])]
    assert reached == [reads == "hidden", reads == "tokens", False]


def test_a_model_with_no_token_states_is_refused_a_gate_that_reads_them():
    output = ModelOutput(LOGITS, jnp.zeros((1, 1)))
    with pytest.raises(UserError, match=r"Set gate\.reads=hidden"):
        mixin("learned_mixin", reads="tokens").init(output, TARGETS, jax.random.key(0))


def test_a_teacher_is_flattened_where_the_bias_is_sure():
    logits, teacher = jnp.log(jnp.array([[0.75, 0.25, 9.0]])), jnp.array([[32 / 33, 1 / 33, 0]])
    loss = terms("confidence_regularization", logits, TARGETS._replace(soft=teacher)).loss
    # To the power 1 - 0.8, odds of 32 become odds of 2.
    assert loss[0] == pytest.approx(-(2 * np.log(0.75) + np.log(0.25)) / 3)


def test_several_biases_multiply_under_their_own_gates_and_average_as_weights():
    second = jnp.log(jnp.array([[0.4, 0.6, 1.0]]))
    both = {"targets": TARGETS._replace(biases=(*TARGETS.biases, second)), "gates": (2.0, 1.0)}
    assert terms("reweight", **both).weight[0] == pytest.approx(0.4)
    assert np.exp(-terms("bias_product", **both).loss[0]) == pytest.approx(0.32 / 0.44)
    mixed = terms("learned_mixin_h", **both)
    entropy = -(0.4 * np.log(0.4) + 0.6 * np.log(0.6))
    assert np.exp(-mixed.loss[0]) == pytest.approx(0.256 / 0.28)
    assert mixed.statistics["penalty"][0] == pytest.approx(ENTROPY + entropy, abs=1e-5)


def test_two_classes_with_a_soft_target_are_binary_cross_entropy():
    logits, scores = np.array([[1.5, -0.5]], np.float32), np.array([[0.3, 1.0]], np.float32)
    bias = np.array([[0.25, 0.0]], np.float32)

    def two(values):
        return jnp.stack([values, 1 - values], axis=-1)

    gold = np.broadcast_to([True, False], (1, 2, 2))
    targets = Targets(gold, (jnp.log(two(bias)),), np.ones_like(gold), two(scores))
    found = terms("reweight", jnp.stack([logits, 0 * logits], -1), targets)
    np.testing.assert_allclose(found.loss, optax.sigmoid_binary_cross_entropy(logits, scores), 1e-5)
    np.testing.assert_allclose(found.weight, 1 - bias)


def test_plain_weight_adds_the_main_models_own_loss_to_an_ensemble_alone():
    output = ModelOutput(LOGITS, jnp.zeros((1, 1)))
    product, plain = (with_plain_loss(METHODS[name], 3) for name in ("bias_product", "none"))
    assert product.loss({}, (), output, TARGETS).loss[0] == pytest.approx(-np.log(0.8 * 0.5**3))
    assert plain.loss({}, (), output, TARGETS).loss[0] == pytest.approx(-np.log(0.5))


def test_several_gold_classes_are_pooled():
    targets = Targets(jnp.array([[True, True, False]]), (), jnp.ones((1, 3), bool))
    assert terms("none", jnp.zeros((1, 3)), targets).loss[0] == pytest.approx(-np.log(2 / 3))


@pytest.mark.parametrize("method", METHODS)
def test_a_row_of_padding_has_no_loss_and_no_gradient(method):
    nothing = jnp.zeros((1, 3), bool)
    soft = jnp.zeros((1, 3)) if method == "confidence_regularization" else None
    targets = Targets(nothing, (jnp.full((1, 3), -jnp.inf),), nothing, soft)

    def total(logits, gates):
        found = terms(method, logits, targets, gates)
        return jnp.sum(found.weight * (found.loss + found.statistics.get("penalty", 0)))

    value, grads = jax.value_and_grad(total, (0, 1))(LOGITS, jnp.array([2.0]))
    assert value == 0
    assert not any(grad.any() for grad in grads)
