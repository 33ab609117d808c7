"""The loop, the checkpoints and prediction, on a model small enough to compile at once."""

import dataclasses
import functools
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from debias_jax.errors import Stopped, UserError
from debias_jax.methods.ensembles import learned_mixin
from debias_jax.methods.plain import plain
from debias_jax.models.dropout import Dropout
from debias_jax.models.outputs import ModelOutput
from debias_jax.parts import Targets
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.loop import Trainer
from debias_jax.training.monitor import History, Monitor
from debias_jax.training.objective import Objective
from debias_jax.training.ordering import TrainingOrder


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
        return tokens, Targets(gold, (np.zeros(gold.shape, np.float32),), np.ones_like(gold))


OBJECTIVE = Objective(Bag(), learned_mixin(0.1))


def make_trainer(data=None, devices=2):
    data = data or Points()
    order = TrainingOrder(data.lengths, 4, seed=0)
    return Trainer(
        OBJECTIVE, optax.adam(0.05), Devices(devices), data, order, steps=10, clip_norm=5
    )


shared_trainer = functools.cache(make_trainer)


def train(trainer, folder, on_checkpoint=lambda params: None, start=None):
    with Checkpoints(folder / "checkpoints") as checkpoints:
        state = checkpoints.restore(trainer.abstract_state) or trainer.initial_state(0, {})
        assert start in (None, state.step)
        history = History(folder / "curves.json", folder / "events", start=int(state.step))
        monitor = Monitor(history, start=int(state.step), log_every=2)
        state = trainer.run(
            state, checkpoints, monitor, checkpoint_every=3, on_checkpoint=on_checkpoint
        )
    return jax.device_get(state)


@functools.cache
def first_params():
    return jax.device_get(shared_trainer().initial_state(0, {}).params)


def saved_steps(folder):
    return sorted(path.name for path in (folder / "checkpoints").iterdir())


def interrupt(params):
    raise KeyboardInterrupt


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path):
    trainer = shared_trainer()
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(trainer, tmp_path / "broken", interrupt)
    resumed = train(trainer, tmp_path / "broken", start=6)
    assert resumed.step == 10
    chex.assert_trees_all_equal(resumed, train(trainer, tmp_path / "whole"))


def test_a_run_resumes_on_another_number_of_devices(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(shared_trainer(), tmp_path, interrupt)
    assert train(make_trainer(devices=1), tmp_path, start=3).step == 10


def test_a_non_finite_loss_names_its_step_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    trainer = shared_trainer()
    values = trainer.data.values.copy()
    values[trainer.order(5)[0]] = np.nan
    monkeypatch.setattr(trainer.data, "values", values)
    with pytest.raises(UserError, match="stopped at step 6: the loss is nan"):
        train(trainer, tmp_path)
    with Checkpoints(tmp_path / "checkpoints", read_only=True) as checkpoints:
        assert saved_steps(tmp_path) == ["3"]
        chex.assert_tree_all_finite(checkpoints.params())


def test_each_shape_is_traced_once(tmp_path):
    traced = []

    class Counted(Objective):
        def sums(self, method, params, state, batch, *, key):
            traced.append(batch.inputs.shape)
            return super().sums(method, params, state, batch, key=key)

    trainer = dataclasses.replace(make_trainer(), objective=Counted(Bag(), plain()))
    trainer.batcher.buckets.shapes[:] = [(4,), (9,)]
    train(trainer, tmp_path)
    assert sorted(traced) == [(2, 4, 3), (2, 9, 3)]


@pytest.mark.parametrize(("devices", "batch_size"), [(1, 64), (3, 5), (4, 2)])
def test_prediction_returns_every_row_once_and_in_order(devices, batch_size):
    data = Points()
    params = first_params()
    outputs = Predictor(OBJECTIVE.predict, Devices(devices), batch_size, 2)(params, data)
    expected = jax.nn.log_softmax(
        Bag().apply({"params": params["model"]}, data.values[:, None]).logits
    )
    np.testing.assert_allclose(outputs["log_probs"], expected, atol=1e-5)
    np.testing.assert_allclose(outputs["penalty"], np.full(37, np.log(2)), atol=1e-5)


def test_requests_get_a_splits_answers_and_the_weights_are_copied_once(monkeypatch):
    data = Points()
    params = first_params()
    expected = Predictor(OBJECTIVE.predict, Devices(1), 64, 1)(params, data)["log_probs"]
    predictor = Predictor.for_requests(OBJECTIVE.predict, 16, padding_limit=12)
    copies = []
    monkeypatch.setattr(predictor.devices, "replicate", lambda tree: copies.append(tree) or tree)
    for count in (1, 5, 37):
        found = predictor(dict(params), Points(data.values[:count], data.lengths[:count]))
        np.testing.assert_allclose(found["log_probs"], expected[:count], atol=1e-5)
    assert len(copies) == 1
    zeroed = predictor(jax.tree.map(np.zeros_like, params), data)
    np.testing.assert_allclose(np.exp(zeroed["log_probs"]), 0.5)


def with_a_long_row():
    data = Points()
    data.lengths[7] = 5_000
    return data


def test_a_long_row_is_predicted_apart_from_the_short_ones():
    data = with_a_long_row()
    params = first_params()
    predictor = Predictor(OBJECTIVE.predict, Devices(1), 64, 1)
    groups, batcher = predictor.plan(params, data)
    assert [batcher(rows).inputs.shape[1:3] for rows in groups] == [(36, 9), (1, 5_000)]
    expected = predictor(params, Points())["log_probs"]
    np.testing.assert_allclose(predictor(params, data)["log_probs"], expected, atol=1e-5)


def test_a_batch_with_a_long_row_is_trained_on_a_row_at_a_time():
    batcher = make_trainer(with_a_long_row()).batcher
    batch = batcher(np.array([5, 6, 7]))
    assert batch.inputs.shape[:4] == (2, 2, 1, 5_000)
    assert batch.inputs[batch.mask][:, 0].tolist() == Points().values[5:8].tolist()
    assert batcher(np.arange(4)).inputs.shape[:3] == (2, 1, 2)
    assert batcher.shape(np.arange(4)) <= (9,)


@pytest.mark.parametrize(("gate", "warnings"), [(0.001, 1), (0.5, 0)])
def test_the_gate_is_logged_and_its_collapse_is_reported_once(tmp_path, caplog, gate, warnings):
    history = History(tmp_path / "curves.json", tmp_path / "events", start=0)
    monitor = Monitor(history, start=0, log_every=2, warning=OBJECTIVE.method.warning)
    for _ in range(6):
        monitor.add({"loss": 1.0, "penalty": 0.5, "gate": gate, "gradient_norm": 1.0})
    monitor.catch_up()
    assert caplog.text.count("gate has collapsed") == warnings
    curves = json.loads((tmp_path / "curves.json").read_text())
    assert curves["train/gate"] == [[2, gate], [4, gate], [6, gate]]

    events = EventAccumulator(str(tmp_path / "events")).Reload()
    points = [(event.step, event.value) for event in events.Scalars("train/penalty")]
    assert points == [(n, 0.5) for n in (2, 4, 6)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_next_step_and_stops(tmp_path, number):
    with pytest.raises(Stopped) as stop:
        train(shared_trainer(), tmp_path, lambda params: signal.raise_signal(number))
    assert stop.value.signal == number
    assert saved_steps(tmp_path) == ["3", "4"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_bits(path):
    content = bytearray(path.read_bytes())
    content[10:-10:7] = bytes(byte ^ 4 for byte in content[10:-10:7])
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut_short, flip_bits, Path.unlink])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, caplog, damage):
    trainer = shared_trainer()
    whole = train(trainer, tmp_path)
    for path in (tmp_path / "checkpoints/10/params").glob("**/d/*"):
        damage(path)
    chex.assert_trees_all_equal(train(trainer, tmp_path, start=9), whole)
    assert caplog.text.count("10 is damaged") == 1
    chex.assert_trees_all_equal(train(trainer, tmp_path), whole)
    assert caplog.text.count("is damaged") == 1


SAVE_MORE_THAN_FITS = """
import pathlib, resource, sys
import numpy as np
from debias_jax.training.checkpoints import Checkpoints
from debias_jax.training.step import TrainState

resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, 4_000_000))
params = {"noise": np.random.default_rng(0).random(10**6)}
with Checkpoints(pathlib.Path(sys.argv[1])) as checkpoints:
    checkpoints.save(TrainState(np.int32(4), np.int32(0), params, (), ()))
"""


def test_a_full_disk_is_explained_and_loses_nothing(tmp_path):
    trainer = shared_trainer()
    with pytest.raises(KeyboardInterrupt):
        train(trainer, tmp_path, interrupt)
    # Orbax's other writers outlive the one that fails, so the process must end before a resume.
    command = [sys.executable, "-c", SAVE_MORE_THAN_FITS, tmp_path / "checkpoints"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert re.search(r"UserError: .* could not be written \(File too large\)", ended.stderr)
    chex.assert_trees_all_equal(
        train(trainer, tmp_path, start=3), train(trainer, tmp_path / "whole")
    )
