import functools
from types import SimpleNamespace

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import special

from debias_jax.methods.ensembles import bias_product
from debias_jax.methods.groups import group_balanced, group_dro, jtt
from debias_jax.methods.last_layer import refit
from debias_jax.methods.plain import with_plain_loss
from debias_jax.parts import Encoded, ModelOutput, Targets, TrainingData
from debias_jax.training.batching import PaddedBatcher
from debias_jax.training.devices import Devices
from debias_jax.training.objective import Objective
from debias_jax.training.shapes import ShapeBudget
from debias_jax.training.step import gradient

CELLS = np.array([0, 0, 0, 0, 1, 2, 2, 3, 0])
"""On four devices, no shard has every cell, and one has no row."""
CLASSES, ROWS = CELLS % 2, np.arange(len(CELLS))
FEATURES, BIAS = np.random.default_rng(0).normal(size=(2, len(CELLS), 2)).astype(np.float32)
METHODS = {
    "group_balanced": group_balanced(),
    "group_dro": group_dro(step_size=0.5),
    "jtt": jtt(),
    "plain_weight": with_plain_loss(bias_product(), 0.5),
}


class Linear(nn.Module):
    @nn.compact
    def __call__(self, inputs, train):
        return ModelOutput(nn.Dense(2)(inputs), inputs)


def prepared(method):
    """The first pass always answers class 0."""
    texts = SimpleNamespace(
        lengths=np.ones((len(ROWS), 1), int),
        extent=lambda rows: (1,),
        collate=lambda rows, shape: FEATURES[rows],
    )

    def targets(rows, shape):
        gold = np.eye(2, dtype=bool)[CLASSES[rows]]
        return Targets(gold, (BIAS[rows],), np.ones_like(gold))

    stage = SimpleNamespace(log_probs=lambda: np.log([[0.9, 0.1]] * len(ROWS)))
    data = TrainingData(ROWS, Encoded(texts, targets), lambda _: stage, CLASSES, CELLS, None)
    return method.prepare(data)


def batch(method, *layout):
    return PaddedBatcher(prepared(method), [ROWS], layout, ShapeBudget(1))(ROWS)


@functools.cache
def differentiate(name, *layout):
    method = METHODS[name]
    objective = Objective(Linear(), method)
    ((params, state),) = objective.init(*batch(method)[:2], key=jax.random.key(0))
    function = functools.partial(gradient, objective, method, list(params))

    def step(params, rows):
        grads, means, _ = function(params, state, rows, key=jax.random.key(0))
        return grads, method.objective(state, means)[0], method.update(state, means)

    layer = params["model"]["Dense_0"]
    losses = -special.log_softmax(FEATURES @ layer["kernel"] + layer["bias"], axis=1)[ROWS, CLASSES]
    return losses, *jax.device_get(
        Devices(layout[0]).map_step(step)(params, batch(method, *layout))
    )


@pytest.mark.parametrize("name", METHODS)
def test_the_gradient_and_the_state_do_not_depend_on_how_a_batch_is_cut(name):
    whole = differentiate(name, 1, 1)
    for layout in ((4, 1), (2, 2)):
        chex.assert_trees_all_close(differentiate(name, *layout), whole, atol=1e-6)


def test_group_balanced_is_the_mean_over_cells():
    losses, _, value, _ = differentiate("group_balanced", 4, 1)
    assert value == pytest.approx(np.mean(np.bincount(CELLS, losses) / np.bincount(CELLS)))


def test_group_dro_draws_the_cells_evenly_and_favours_the_worst():
    losses, _, value, log_weights = differentiate("group_dro", 4, 1)
    by_cell = np.bincount(CELLS, losses) / np.bincount(CELLS)
    assert np.exp(log_weights) == pytest.approx(special.softmax(0.5 * by_cell), abs=1e-6)
    assert value == pytest.approx(np.exp(log_weights) @ by_cell)
    assert np.bincount(CELLS, prepared(METHODS["group_dro"]).sampling_weights) == pytest.approx(
        [1] * 4
    )


def test_jtt_counts_the_first_passs_errors_four_times():
    losses, _, value, _ = differentiate("jtt", 4, 1)
    assert value == pytest.approx(np.average(losses, weights=1 + 3 * CLASSES))


def test_a_refitted_layer_ignores_a_feature_that_only_the_large_cells_support():
    random = np.random.default_rng(0)
    cells = np.repeat(np.arange(4), [900, 60, 60, 900])
    classes, groups = np.divmod(cells, 2)
    features = 5 + 3 * np.c_[random.normal(2 * classes), groups]
    kernel, bias = refit(features, classes, cells, penalty=0.01, subsamples=5)
    right = (features @ kernel + bias).argmax(axis=1) == classes
    assert (np.bincount(cells, right) / np.bincount(cells)).min() > 0.75
