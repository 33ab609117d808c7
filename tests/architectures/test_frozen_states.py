"""Frozen layers: their cached states, and their weights on disk."""

import dataclasses
import gc
import logging
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

from debias_jax.architectures.frozen_states import FrozenLayers
from debias_jax.architectures.partly_frozen import PartlyFrozenModel, with_frozen
from debias_jax.architectures.token_features import TokenTexts
from debias_jax.architectures.transformer import ClassifierArchitecture
from debias_jax.data.examples import Split, TextExample
from debias_jax.parts import Corpus
from debias_jax.ragged import Ragged
from debias_jax.settings import TransformerSettings
from debias_jax.tasks.classification import ClassificationTask

TASK = ClassificationTask(labels=("no", "yes"), num_text_fields=1)
CORPUS = Corpus({"train": Split("texts", [TextExample("", ("a b c d e f",))])}, TASK.labels)
OPTIONS = TransformerSettings(encoder="generated:encoder", max_tokens=24, trained_layers=1)
ARCHITECTURE = ClassifierArchitecture(OPTIONS)
FEATURIZER = ARCHITECTURE.new_featurizer(CORPUS)
ROWS = np.arange(200)


def texts(seed):
    """Their states take about 400 kB."""
    random = np.random.default_rng(seed)
    ids = Ragged.from_rows([random.integers(4, 10, n) for n in random.integers(8, 25, len(ROWS))])
    return TokenTexts(ids, ids.with_values(np.zeros(len(ids.values), np.int8)))


@pytest.fixture(scope="module")
def weights():
    inputs = texts(0).collate(ROWS[:1], (24,))
    init = ARCHITECTURE.module(TASK, FEATURIZER).init
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(init, jax.random.key(0), inputs)["params"]
    return jax.tree.map(lambda leaf: random.normal(size=leaf.shape).astype(np.float32), shapes)


@pytest.fixture
def layers(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cache"))
    lower, _ = ARCHITECTURE.split_frozen(TASK, FEATURIZER)
    return lambda: FrozenLayers(lower, weights, FEATURIZER.config)


def files(tmp_path):
    return sorted((tmp_path / "cache").rglob("*.states"))


def test_states_are_private_announced_and_found_again(layers, weights, tmp_path, caplog):
    caplog.set_level(logging.INFO, "debias_jax")
    found = layers()(texts(0)).collate(ROWS, (24,))
    assert "200 rows take 0.4 MB" in caplog.text
    lower, _ = ARCHITECTURE.split_frozen(TASK, FEATURIZER)
    expected = jax.jit(lower.apply)({"params": weights}, texts(0).collate(ROWS, (24,)))
    np.testing.assert_allclose(found.states[found.mask], expected.states[found.mask], atol=1e-4)
    (path,) = files(tmp_path)
    assert path.stat().st_mode & 0o077 == 0

    caplog.clear()
    chex.assert_trees_all_equal(layers()(texts(0)).collate(ROWS, (24,)), found)
    assert not caplog.text
    gc.collect()
    path.write_bytes(path.read_bytes()[:-100])
    chex.assert_trees_all_equal(layers()(texts(0)).collate(ROWS, (24,)), found)
    assert "is damaged" in caplog.text


def test_past_the_bound_or_with_no_cache_the_same_states_are_computed(
    layers, tmp_path, monkeypatch
):
    monkeypatch.setenv("DEBIAS_CACHE_GB", "0.0002")
    frozen = layers()
    partly = frozen(texts(0))
    assert 150_000 < sum(path.stat().st_size for path in files(tmp_path)) <= 200_000
    assert len(files(tmp_path)) <= 17

    (tmp_path / "a file").touch()
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "a file/cache"))
    uncached = layers()(texts(0))
    for rows in (ROWS[::-7], ROWS[:1]):
        chex.assert_trees_all_equal(partly.collate(rows, (24,)), uncached.collate(rows, (24,)))


def test_states_that_no_run_uses_make_room_for_new_ones(layers, tmp_path, monkeypatch):
    monkeypatch.setenv("DEBIAS_CACHE_GB", "0.0005")
    layers()(texts(0))
    gc.collect()
    assert all(states is not None for states in layers()(texts(1)).cached)
    assert sum(path.stat().st_size for path in files(tmp_path)) <= 500_000


@pytest.fixture
def model(weights, monkeypatch):
    """Each read of its pretrained weights joins `model.reads`."""

    def pretrained(self, corpus, featurizer):
        make.reads.append(1)
        return {"encoder": weights["encoder"]}

    def make(architecture=ARCHITECTURE):
        return PartlyFrozenModel(architecture, TASK, FEATURIZER, CORPUS)

    make.reads = []
    monkeypatch.setattr(ClassifierArchitecture, "pretrained", pretrained)
    return make


def test_runs_read_and_store_the_frozen_weights_once_and_each_stands_alone(
    model, weights, tmp_path
):
    shared = model()
    for run in ("baseline", "main"):
        trained = shared.pretrained()
        shared.save(tmp_path / run)
    assert len(model.reads) == 1
    assert "layer_0" not in trained["encoder"]
    dataclasses.replace(model(), assets=tmp_path / "main").save(tmp_path / "candidate")
    assert len({path.stat().st_ino for path in tmp_path.glob("*/frozen.safetensors")}) == 1

    shutil.rmtree(tmp_path / "baseline")
    moved = (tmp_path / "main").rename(tmp_path / "moved")
    chex.assert_trees_all_equal(with_frozen(trained, moved)["encoder"], weights["encoder"])


def test_a_disk_without_links_gets_a_copy(model, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("Invalid cross-device link")

    shared = model()
    shared.save(tmp_path / "first")
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    shared.save(tmp_path / "copy")
    first, copy = (tmp_path / run / "frozen.safetensors" for run in ("first", "copy"))
    assert first.stat().st_nlink == 1
    assert first.read_bytes() == copy.read_bytes()
