import json
import os
import sys
import types

import jax
import pytest
from jax.experimental import topologies

from debias_jax.config import load_settings
from debias_jax.runs import compile
from debias_jax.runs import compile as compiling
from debias_jax.training.devices import Devices
from debias_jax.training.topologies import Topology

TINY = "--config=hans_bert:demo", "--config.train.max_examples=64", "--config.data.hans=None"


def test_it_measures_training_and_prediction_and_writes_no_run(cli, tmp_path, monkeypatch):
    """This method needs a teacher, which is not trained."""
    monkeypatch.chdir(tmp_path)
    flags = "--topology=cpu:2", "--config.method=confidence_regularization", "--output=sizes.json"
    status, out, _ = cli("compile", *TINY, *flags)
    record = json.loads(out)
    assert (status, record["fits"], record["devices"], record["stand_ins"]) == (0, True, 2, {})
    assert [path.name for path in tmp_path.iterdir()] == ["sizes.json"]
    assert json.loads((tmp_path / "sizes.json").read_text()) == record
    training, prediction = record["shapes"]
    assert (training["step"], prediction["splits"]) == ("training", ["dev"])
    assert training["flops"] > prediction["flops"] > 0
    assert training["argument_bytes"] > 2 * prediction["argument_bytes"]  # Adam's two moments.
    assert record["bytes_per_device"] >= training["bytes_per_device"] > training["argument_bytes"]
    assert 0 < record["padding"]["train"] < 0.5


@pytest.mark.parametrize("refused", [False, True])
def test_a_run_that_does_not_fit_exits_with_1(cli, monkeypatch, refused):
    """A TPU's compiler refuses a program that is too large, and a CPU's only measures it."""

    def measure(lowered, measure=compiling._measure):
        def refuse():
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in hbm")

        if refused:
            return measure(types.SimpleNamespace(compile=refuse))
        return {"bytes_per_device": 2**50, "argument_bytes": 0}

    monkeypatch.setattr(compiling, "_measure", measure)
    status, out, error = cli("compile", *TINY, "--topology=cpu:1")
    assert (status, json.loads(out)["fits"]) == (1, False)
    assert "train.accumulation" in error


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--topology=v5e", "names no slice"),
        ("--topology=cpu:0", "names no slice"),
        ("--topology=cpu:64", "started with 4"),
        ("--topology=v5e:2x4", 'pip install "jax[tpu]"'),
        (f"--output={__file__}", "would be replaced"),
    ],
)
def test_mistakes_are_explained(cli, monkeypatch, flag, message):
    monkeypatch.setitem(sys.modules, "libtpu", None)
    monkeypatch.delenv("TPU_LIBRARY_PATH", raising=False)
    flags = [flag] if flag.startswith("--topology") else ["--topology=cpu:1", flag]
    status, _, error = cli("compile", *TINY, *flags)
    assert status == 2
    assert message in " ".join(error.split())


def test_a_slice_is_described_without_asking_a_cloud(monkeypatch):
    def describe(name, platform):
        assert (name, platform, os.environ["TPU_SKIP_MDS_QUERY"]) == ("v5e:2x2", "tpu", "1")
        return types.SimpleNamespace(devices=jax.devices())

    monkeypatch.setenv("TPU_SKIP_MDS_QUERY", "0")
    monkeypatch.setattr(topologies, "get_topology_desc", describe)
    topology = Topology.named("v5e:2x2")
    assert topology.bytes_per_device(topology.devices()) == 16 * 2**30


def test_only_what_is_absent_is_stood_in_for(tmp_path):
    (tmp_path / "dev-v1.1.json").touch()
    keys = compile.stand_in_keys(load_settings("squad_adv"), tmp_path)
    assert keys.keys() == {"data.train", "data.add_sent", "data.add_one_sent", "words.vectors"}
    assert compile.stand_in_keys(load_settings("vqa_cp:demo"), tmp_path) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "lengths"),
    [("triviaqa_cp", [60, 400]), ("vqa_cp", [14])],
)
def test_a_papers_config_is_planned_with_no_file_at_hand(config, lengths):
    settings = load_settings(config, {"train.steps": 200})
    settings = settings.with_keys(compile.stand_in_keys(settings, None))
    training = next(compile.workloads_of(compile.untrained_run(settings, Devices(), None)))
    assert max(list(shape["lengths"]) for shape in training.shapes()) == lengths
