"""Properties of the four combinators, each checked under jit and vmap."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special

from debias_jax import losses

ROWS, CLASSES = 3, 5
OPEN = np.log(np.e - 1)  # softplus(OPEN) is 1.
SHUT = -200.0


@pytest.fixture(autouse=True)
def _no_rank_promotion():
    with jax.numpy_rank_promotion("raise"):
        yield


class Case(NamedTuple):
    logits: np.ndarray
    bias: np.ndarray
    gate: np.ndarray
    where: np.ndarray
    labels: np.ndarray


def floats(shape, limit):
    return arrays(np.float32, shape, elements=st.floats(-limit, limit, width=32))


@st.composite
def cases(draw):
    where = draw(arrays(bool, (ROWS, CLASSES)))
    labels = draw(arrays(np.int32, ROWS, elements=st.integers(0, CLASSES - 1)))
    where[np.arange(ROWS), labels] = True
    shape = ROWS, CLASSES
    return Case(
        draw(floats(shape, 20)), draw(floats(shape, 20)), draw(floats(ROWS, 4)), where, labels
    )


def combine(logits, bias, gate, where, labels):
    return {
        "product": losses.bias_product(logits, bias, where=where),
        "mixin": losses.learned_mixin(logits, bias, gate, where=where),
        "entropy": losses.entropy_penalty(bias, gate, where=where),
        "weight": losses.reweight(jnp.where(where, bias, -jnp.inf), labels),
    }


def total(logits, bias, gate, where, labels):
    out = combine(logits, bias, gate, where, labels)
    picked = jnp.take_along_axis(out["product"] + out["mixin"], labels[:, None], axis=1)
    return jnp.sum(out["entropy"] + out["weight"] - picked[:, 0])


run = jax.jit(combine)
run_by_row = jax.jit(jax.vmap(combine))
gradients = jax.jit(jax.grad(total, argnums=(0, 1, 2)))


def equations(logits, bias, gate, where, labels):
    """Sections 3.2.3 to 3.2.5 and 4.1, in float64."""

    def log_softmax(scores):
        return special.log_softmax(np.where(where, scores.astype(np.float64), -np.inf), axis=-1)

    log_p, log_b = log_softmax(logits), log_softmax(bias)
    g = np.log1p(np.exp(gate.astype(np.float64)))[:, None]
    return {
        "product": log_softmax(log_p + log_b),
        "mixin": log_softmax(log_p + g * log_b),
        "entropy": special.entr(np.exp(log_softmax(g * log_b))).sum(axis=-1),
        "weight": 1 - np.exp(log_b[np.arange(ROWS), labels]),
    }


def assert_same(actual, expected, where):
    for name, values in expected.items():
        real = where if np.ndim(values) == 2 else slice(None)
        assert_allclose(
            np.asarray(actual[name])[real], np.asarray(values)[real], rtol=1e-5, atol=1e-4
        )


@pytest.mark.parametrize("transformed", [run, run_by_row], ids=["jit", "vmap"])
@given(case=cases())
def test_values_agree_with_the_equations(transformed, case):
    assert_same(transformed(*case), equations(*case), case.where)


@given(cases(), st.integers(0, 2), st.integers(0, 99))
def test_gradients_agree_with_the_equations(case, argument, seed):
    direction = np.random.default_rng(seed).normal(size=case[argument].shape)

    def along(distance):
        moved = list(case)
        moved[argument] = case[argument] + distance * direction
        out = equations(*moved)
        picked = (out["product"] + out["mixin"])[np.arange(ROWS), case.labels]
        return np.sum(out["entropy"] + out["weight"] - picked)

    slope = np.sum(gradients(*case)[argument] * direction)
    assert_allclose(slope, (along(1e-6) - along(-1e-6)) / 2e-6, rtol=1e-3, atol=2e-3)


@given(cases())
def test_ensembles_are_normalised_over_the_real_classes(case):
    for name in ("product", "mixin"):
        probs = np.exp(run(*case)[name])
        assert_allclose(probs.sum(axis=-1), 1, atol=1e-5)
        assert not probs[~case.where].any()


@given(cases(), floats((ROWS, 1), 30), floats((ROWS, 1), 30))
def test_shifting_changes_nothing(case, shift, bias_shift):
    shifted = case._replace(logits=case.logits + shift, bias=case.bias + bias_shift)
    assert_same(run(*shifted), run(*case), case.where)


@given(cases(), st.permutations(range(CLASSES)))
def test_permuting_classes_permutes_the_result(case, order):
    labels = np.argsort(order)[case.labels].astype(np.int32)
    permuted = Case(
        case.logits[:, order], case.bias[:, order], case.gate, case.where[:, order], labels
    )
    expected = {k: v[:, np.array(order)] if v.ndim == 2 else v for k, v in run(*case).items()}
    assert_same(run(*permuted), expected, permuted.where)


@given(cases(), st.sampled_from([0.0, 1e4, -np.inf, np.inf, np.nan]))
def test_padding_changes_neither_values_nor_gradients(case, junk):
    def pad(array, value):
        return np.pad(array, ((0, 0), (0, 2)), constant_values=value)

    padded = case._replace(
        logits=pad(case.logits, junk), bias=pad(case.bias, junk), where=pad(case.where, False)
    )
    trimmed = {k: v[:, :CLASSES] if v.ndim == 2 else v for k, v in run(*padded).items()}
    assert_same(trimmed, run(*case), case.where)
    for with_padding, without in zip(gradients(*padded), gradients(*case), strict=True):
        assert_allclose(with_padding, pad(without, 0) if without.ndim == 2 else without, atol=1e-4)


@given(cases())
def test_a_uniform_bias_gives_the_plain_model(case):
    uniform = case._replace(bias=np.zeros_like(case.bias))
    plain = jax.nn.log_softmax(case.logits, where=case.where)
    assert_same(run(*uniform), {"product": plain, "mixin": plain}, case.where)


@given(cases())
def test_an_open_gate_gives_the_product_and_a_shut_one_the_plain_model(case):
    opened = run(*case._replace(gate=np.full(ROWS, OPEN, np.float32)))
    assert_same(opened, {"mixin": opened["product"]}, case.where)
    shut = run(*case._replace(gate=np.full(ROWS, SHUT, np.float32)))
    assert_same(shut, {"mixin": jax.nn.log_softmax(case.logits, where=case.where)}, case.where)


@given(cases(), floats(ROWS, 10))
def test_the_entropy_never_rises_with_the_gate(case, rise):
    higher = case._replace(gate=case.gate + np.abs(rise))
    assert (run(*higher)["entropy"] <= run(*case)["entropy"] + 1e-5).all()


def extremes(values, shape=(ROWS, CLASSES)):
    return arrays(np.float32, shape, elements=st.sampled_from(values))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@given(
    case=cases(),
    logits=extremes([-1e4, 0.0, 1e4]),
    bias=extremes([-np.inf, -1e4, 0.0]),
    gate=extremes([-1e4, 0.0, 1e4], ROWS),
)
def test_values_and_gradients_stay_finite(dtype, case, logits, bias, gate):
    case.where[0] = False
    arguments = *(jnp.asarray(a, dtype) for a in (logits, bias, gate)), case.where, case.labels
    values = run(*arguments)
    assert all(value.dtype == jnp.float32 for value in values.values())
    for array in jax.tree.leaves((values, gradients(*arguments))):
        assert jnp.isfinite(array).all()


def test_the_bias_is_floored_at_minus_eighty():
    ensemble = losses.bias_product(jnp.zeros(2), jnp.array([0, -jnp.inf]))
    assert_allclose(ensemble, [0, -80])


def test_a_nan_logit_is_not_hidden():
    assert jnp.isnan(jax.jit(losses.bias_product)(jnp.array([jnp.nan, 0]), jnp.zeros(2))).all()


def test_spans_share_one_gate_per_example():
    logits, bias = np.random.default_rng(0).normal(size=(2, 2, 2, 4))
    gate = np.array([SHUT, OPEN])
    expected = [jax.nn.log_softmax(logits[0]), losses.bias_product(logits[1], bias[1])]
    for shaped in (gate, gate[:, None]):
        assert_allclose(losses.learned_mixin(logits, bias, shaped), expected, atol=1e-5)


def test_reweight_sums_a_mask_of_gold_classes():
    weight = losses.reweight(np.log([[0.5, 0.3, 0.2]]), np.array([[True, False, True]]))
    assert_allclose(weight, [0.3], rtol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: losses.bias_product(np.zeros((2, 3)), np.zeros((2, 4))),
        lambda: losses.learned_mixin(np.zeros((2, 3)), np.zeros((2, 3)), np.zeros((2, 3))),
        lambda: losses.reweight(np.zeros((2, 3)), np.zeros((2, 3), int)),
    ],
)
def test_shapes_that_do_not_fit_are_refused(call):
    with pytest.raises(ValueError, match="must"):
        call()
