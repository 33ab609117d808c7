"""A user's NNX module: as a class, from `examples/own_nnx_model.py`, and as an instance."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import debias_jax
from debias_jax.cli.main import main
from debias_jax.errors import UserError
from debias_jax.methods.plain import plain
from debias_jax.parts import Targets
from debias_jax.training.objective import COLLECTIONS, Batch, Objective

EXAMPLE = Path(__file__).parents[2] / "examples/own_nnx_model.py"
SHORT = "train.steps=100", "train.learning_rate=0.02", "runtime.checkpoint_every=50"
FLAGS = f"--config={EXAMPLE}", *(f"--config.{key}" for key in [*SHORT, "with_baseline=False"])


def load(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nnx") / "run"
    assert main([*FLAGS, f"--workdir={folder}"]) == 0
    return folder


@pytest.mark.slow
def test_the_example_learns_the_task_and_not_the_shortcut(run):
    dev, ood = (load(run / "metrics.json")[split]["accuracy"] for split in ("dev", "ood"))
    assert ood > max(60, dev - 5)  # The shortcut alone scores 80 and 33.


def test_a_resumed_run_repeats_an_unbroken_ones_dropout_and_statistics(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "metrics.json").unlink()
    shutil.rmtree(copy / "checkpoints/100")
    assert "Resuming after step 50" in cli(*FLAGS, f"--workdir={copy}")[2]
    assert load(copy / "curves.json") == load(run / "curves.json")
    assert load(copy / "metrics.json") == load(run / "metrics.json")


def test_an_export_predicts_as_its_run_does(cli, run, tmp_path):
    texts = ["0 About the boat: the size is superb.", "2 About the clock: the size is awful."]
    assert cli("export", f"--workdir={run}", f"--output={tmp_path}", "--trust_code")[0] == 0
    first, second = debias_jax.load(tmp_path, trust_code=True).probabilities(texts)
    assert [first, second] == debias_jax.load(run, trust_code=True).probabilities(texts)
    assert max(first, key=first.get) != max(second, key=second.get)


def test_a_missing_option_is_refused(cli, tmp_path):
    config = tmp_path / "config.py"
    config.write_text(EXAMPLE.read_text().replace('{"width": 32}', "{}"))
    status, _, error = cli(f"--config={config}", f"--workdir={tmp_path}/run")
    assert (status, "'width'" in error) == (2, True)


class Stack(nnx.Module):
    def __init__(self, rngs):
        self.norm = nnx.BatchNorm(2, momentum=0.75, rngs=rngs)
        self.layers = nnx.List(
            [nnx.Linear(2, 2, use_bias=False, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)]
        )

    def __call__(self, inputs, train):
        assert train != self.norm.use_running_average
        return self.layers[1](self.layers[0](self.norm(inputs)))


def test_an_instance_keeps_its_values_and_has_a_mode_for_training():
    module = Stack(nnx.Rngs(0))
    inputs = jnp.arange(32.0).reshape(16, 2)
    gold = np.broadcast_to([True, False], (16, 2))
    batch = Batch(inputs, Targets(gold, (), np.ones_like(gold)), np.ones(16, bool))
    objective = Objective(module, plain())
    ((params, _),) = jax.jit(objective.init)(inputs, batch.targets, key=jax.random.key(0))
    expected = jax.nn.log_softmax(inputs @ module.layers[0].kernel[...])
    found = jax.jit(objective.predict)(params, batch)["log_probs"]
    np.testing.assert_allclose(found, expected, atol=1e-3)

    @jax.jit
    def train(seed):
        return objective.sums(objective.method, params, (), batch, key=jax.random.key(seed))

    first, again, other = (train(seed)[0]["loss"].total for seed in (1, 1, 2))
    assert first == again != other
    np.testing.assert_allclose(params[COLLECTIONS]["state"]["norm"]["mean"], [0, 0])
    np.testing.assert_allclose(train(1)[1]["state"]["norm"]["mean"], [15 / 4, 16 / 4])
    with pytest.raises(UserError, match="Expected an instance of a Flax module"):
        Objective(Stack, plain()).predict(params, batch)
