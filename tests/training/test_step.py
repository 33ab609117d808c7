import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.data.examples import Answer, QAExample
from debias_jax.data.word_vectors import GeneratedVectors
from debias_jax.models.bidaf import BiDAF
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.models.word_embedder import WordEmbedder
from debias_jax.ragged import Ragged
from debias_jax.tasks.spans import SpanTask
from debias_jax.training.batching import PaddedBatcher
from debias_jax.training.devices import Devices
from debias_jax.training.objective import Objective
from debias_jax.training.shapes import ShapeBudget
from debias_jax.training.step import gradient, initial_state, train_step
from tests.methods.built_in import METHODS

LENGTHS = [9, 2, 5, 12, 3]
"""On four devices, the shards hold 2, 2, 1 and 0 real rows, of unequal lengths."""
ROWS = np.arange(len(LENGTHS))


class Reader(nn.Module):
    """It compiles many times as fast as BiDAF."""

    @nn.compact
    def __call__(self, inputs):
        ids = inputs[0][1]
        states = nn.tanh(nn.Dense(3)(inputs.vectors[ids]))
        return ModelOutput(nn.Dense(2)(states).swapaxes(1, 2), (States(states, ids > 0),))


MODEL = Reader()
BIDAF = BiDAF(WordEmbedder(char_filters=3), 3, 6, dropout=0.0)


@pytest.fixture(scope="module")
def data():
    examples = [
        QAExample(
            str(n),
            "which " * (n % 3 + 1) + "w1",
            " ".join(f"w{i}" for i in range(n)),
            (Answer("w1", 3),),
        )
        for n in LENGTHS
    ]
    bias = np.random.default_rng(0).normal(0, 2, (sum(LENGTHS), 2)).astype(np.float32)
    featurizer = WordFeaturizer(GeneratedVectors(4), 5)
    return SpanTask().encode(examples, featurizer, [Ragged.from_lengths(bias, LENGTHS)])


def batch(data, *layout):
    return PaddedBatcher(data, [ROWS], layout, ShapeBudget(1))(ROWS)


@pytest.fixture(scope="module")
def start(data):
    @functools.cache
    def first_params(model):
        """Random values, since an initialiser takes longer to compile than a step."""
        init = Objective(model, METHODS["learned_mixin"]).init
        ((shapes, _),) = jax.eval_shape(init, *batch(data)[:2], key=jax.random.key(0))
        random = np.random.default_rng(0)
        return jax.tree.map(lambda leaf: np.float32(random.normal(0, 0.4, leaf.shape)), shapes)

    return first_params


@pytest.fixture(scope="module")
def params(start):
    return start(MODEL)


@pytest.fixture(scope="module")
def differentiate(data, start):
    @functools.cache
    def run(name, devices, accumulation=1, dtype="float32", model=MODEL):
        method = METHODS[name]
        params = start(model)
        objective = Objective(model, method, dtype)
        function = functools.partial(gradient, objective, method, list(params))
        mapped = Devices(devices).map_step(
            lambda params, rows: function(params, (), rows, key=jax.random.key(0))[:2]
        )
        taught = data.with_teacher([np.full((2, n), -np.log(n)) for n in LENGTHS])
        rows = taught if method.stages else data
        return jax.device_get(mapped(params, batch(rows, devices, accumulation)))

    return run


@pytest.mark.parametrize("method", METHODS)
def test_one_device_and_four_give_the_same_loss_and_gradients(differentiate, method):
    assert len(Devices(4)) == 4
    chex.assert_trees_all_close(
        differentiate(method, 4), differentiate(method, 1), atol=1e-5, rtol=0
    )


def test_accumulation_gives_the_whole_batch_gradient(differentiate):
    chex.assert_trees_all_close(
        differentiate("reweight", 2, 2), differentiate("reweight", 1), atol=1e-5
    )


def test_reweighting_is_the_weighted_mean_over_the_whole_batch(differentiate, data, params):
    whole = batch(data)
    log_probs = jax.jit(Objective(MODEL, METHODS["none"]).predict)(params, whole)["log_probs"]
    gold, (bias,), where, *_ = whole.targets
    weights = 1 - np.asarray(jax.nn.softmax(bias, where=where))[gold]
    expected = np.average(-log_probs[gold], weights=weights)
    assert differentiate("reweight", 4)[1]["loss"] == pytest.approx(expected, rel=1e-5)


def test_the_gradient_reaches_every_parameter_and_the_gate(differentiate):
    grads, _ = differentiate("learned_mixin_h", 4, model=BIDAF)
    leaves = flatten_dict(grads, sep="/")
    unmoved = {name for name, grad in leaves.items() if np.abs(grad).max() < 1e-6}
    assert "gate/output/kernel" in leaves
    assert unmoved == {"model/output/bias"}  # A softmax over tokens cannot see a shift.


def test_bfloat16_is_close_to_float32_and_keeps_float32_gradients(differentiate):
    grads, report = differentiate("learned_mixin_h", 1, dtype="bfloat16", model=BIDAF)
    exact_grads, exact = differentiate("learned_mixin_h", 4, model=BIDAF)
    assert report["loss"] != exact["loss"]
    assert report["loss"] == pytest.approx(exact["loss"], rel=0.02)
    assert optax.tree.norm(optax.tree.sub(grads, exact_grads)) < 0.1 * optax.tree.norm(exact_grads)
    chex.assert_trees_all_equal_dtypes(grads, exact_grads)


def test_a_step_clips_as_optax_does_and_donates_its_state(differentiate, data, params):
    devices, optimizer = Devices(1), optax.sgd(1.0)
    objective = Objective(MODEL, METHODS["learned_mixin_h"])
    step = functools.partial(
        train_step,
        objective=objective,
        optimizer=optimizer,
        trainable=[list(params)],
        clip_norm=0.01,
    )
    copies = jax.tree.map(jnp.array, params)
    state = devices.replicate(initial_state([(copies, ())], optimizer, jnp.int32(0)))
    after, report = devices.map_step(step)(state, batch(data, 1, 1))

    clipped, _ = optax.clip_by_global_norm(0.01).update(
        differentiate("learned_mixin_h", 1)[0], None
    )
    assert report["gradient_norm"] > 0.01
    assert after.step == 1
    chex.assert_trees_all_close(after.params, optax.tree.sub(params, clipped), atol=1e-6)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(state.params))
