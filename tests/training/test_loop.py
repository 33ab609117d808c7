"""The loop, the checkpoints and prediction, on a model small enough to compile at once."""

import contextlib
import dataclasses

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from debias_jax.errors import UserError
from debias_jax.losses.methods import METHODS, Targets
from debias_jax.models.dropout import Dropout
from debias_jax.models.outputs import ModelOutput
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.loop import Trainer
from debias_jax.training.monitor import Monitor
from debias_jax.training.objective import Objective
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.step import StepReport


class Bag(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        hidden = Dropout(0.3)(nn.Dense(8)(tokens.sum(axis=1)))
        return ModelOutput(nn.Dense(2)(hidden), hidden)


@dataclasses.dataclass
class Points:
    values: np.ndarray = dataclasses.field(
        default_factory=lambda: np.random.default_rng(0).normal(size=(37, 3)).astype(np.float32)
    )
    lengths: np.ndarray = dataclasses.field(default_factory=lambda: np.arange(37)[:, None] % 9 + 1)

    def extent(self, rows):
        return (int(self.lengths[rows].max()),)

    def collate(self, rows, shape):
        tokens = np.zeros((len(rows), *shape, 3), np.float32)
        tokens[:, 0] = self.values[rows]
        gold = (self.values[rows, :1] > 0) == np.array([False, True])
        return tokens, Targets(gold, np.zeros(gold.shape, np.float32), np.ones_like(gold))


OBJECTIVE = Objective(Bag(), METHODS["learned_mixin_h"], 0.1)


def make_trainer(data=None, devices=2):
    data = data or Points()
    order = TrainingOrder(data.lengths, 4, seed=0)
    return Trainer(
        OBJECTIVE, optax.adam(0.05), Devices(devices), data, order, steps=10, clip_norm=5
    )


def train(trainer, folder, on_checkpoint=lambda params: None):
    with Checkpoints(folder / "checkpoints") as checkpoints:
        resumed = checkpoints.latest_step is not None
        state = (
            checkpoints.restore(trainer.abstract_state) if resumed else trainer.initial_state(0, {})
        )
        monitor = Monitor(folder / "events", start=int(state.step), log_every=2, gated=True)
        with contextlib.closing(monitor):
            state = trainer.run(
                state, checkpoints, monitor, checkpoint_every=3, on_checkpoint=on_checkpoint
            )
    return jax.device_get(state)


def interrupt(params):
    raise KeyboardInterrupt


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path):
    trainer = make_trainer()
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(trainer, tmp_path / "broken", interrupt)
    resumed = train(trainer, tmp_path / "broken")
    assert resumed.step == 10
    chex.assert_trees_all_equal(resumed, train(trainer, tmp_path / "whole"))


def test_a_run_resumes_on_another_number_of_devices(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(make_trainer(devices=4), tmp_path, interrupt)
    assert train(make_trainer(devices=1), tmp_path).step == 10


def test_a_non_finite_loss_names_its_step_and_keeps_the_last_good_checkpoint(tmp_path):
    data = Points()
    trainer = make_trainer(data)
    data.values[trainer.order(5)[0]] = np.nan
    with pytest.raises(UserError, match="stopped at step 6: the loss is nan"):
        train(trainer, tmp_path)
    with Checkpoints(tmp_path / "checkpoints", read_only=True) as checkpoints:
        assert checkpoints.latest_step == 3
        chex.assert_tree_all_finite(checkpoints.params())


def test_each_shape_is_traced_once(tmp_path):
    traced = []

    class Counted(Objective):
        def loss(self, params, batch, *, key):
            traced.append(batch.inputs.shape)
            return super().loss(params, batch, key=key)

    trainer = dataclasses.replace(make_trainer(), objective=Counted(Bag(), METHODS["none"]))
    trainer.batcher.buckets.shapes[:] = [(4,), (9,)]
    train(trainer, tmp_path)
    assert sorted(traced) == [(2, 4, 3), (2, 9, 3)]


@pytest.mark.parametrize(("devices", "batch_size"), [(1, 1), (1, 64), (3, 5), (4, 2)])
def test_prediction_returns_every_row_once_and_in_order(devices, batch_size):
    data = Points()
    params = OBJECTIVE.init(data.values[:, None], key=jax.random.key(0))
    outputs = Predictor(OBJECTIVE, Devices(devices), batch_size, 2)(params, data)
    expected = jax.nn.log_softmax(
        Bag().apply({"params": params["model"]}, data.values[:, None]).logits
    )
    np.testing.assert_allclose(outputs["log_probs"], expected, atol=1e-5)
    np.testing.assert_allclose(outputs["penalty"], np.full(37, np.log(2)), atol=1e-5)


@pytest.mark.parametrize(("gate", "warnings"), [(0.001, 1), (0.5, 0)])
def test_the_gate_is_logged_and_its_collapse_is_reported_once(tmp_path, caplog, gate, warnings):
    with contextlib.closing(Monitor(tmp_path, start=0, log_every=2, gated=True)) as monitor:
        for _ in range(6):
            monitor.add(StepReport(1.0, 0.5, gate, 1.0))
        monitor.catch_up()
    assert caplog.text.count("gate has collapsed") == warnings
    events = next(tmp_path.iterdir()).read_bytes()
    assert events.count(b"train/gate") == events.count(b"train/penalty") == 3
