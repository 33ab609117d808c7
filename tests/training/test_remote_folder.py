"""A run's folder at a gs:// address, with a local directory in place of the bucket.

Orbax reaches a bucket through TensorStore, which has no such stand-in, so it is left out.
"""

import functools

import fsspec
import jax
import numpy as np
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.config import load_settings
from debias_jax.data.word_vectors import GeneratedVectors
from debias_jax.errors import UserError
from debias_jax.runs.run_folder import RunFolder
from debias_jax.storage import locks
from debias_jax.storage.files import folder_at
from debias_jax.training import compiling
from debias_jax.training.monitor import History


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """One for all the tests, since epath keeps the file system that it first gets."""
    root = tmp_path_factory.mktemp("remote")

    class Bucket(DirFileSystem):
        protocol = "gs", "gcs"

        def _join(self, path):
            return super()._join(path.removeprefix("gs://"))

        def ls(self, path, **options):
            """As gcsfs does, it answers from fsspec's cache of listings."""
            listing = self.dircache.get(path) or super().ls(path, **options)
            self.dircache[path] = listing
            return listing

    def stand_in(*_, **__):
        return Bucket(str(root), LocalFileSystem(auto_mkdir=True))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fsspec, "filesystem", stand_in)
        yield root / "bucket"


def test_a_runs_files_go_to_the_bucket_and_come_back(bucket):
    folder, settings = RunFolder(folder_at("gs://bucket/run")), load_settings("quickstart")
    with locks.lock(folder.path):
        folder.check_settings(settings)
        WordFeaturizer(GeneratedVectors(3), 5).save(folder.assets)
        folder.start(settings)
        history = History(folder.curves, folder.events, start=0)
        history.add(1, {"train/loss": 0.5})
        history.save()
        folder.write_outcomes("dev", {"score": [1.0]})
        folder.finish({"dev": {"accuracy": 100}}, {})
    assert folder.settings() == settings
    assert folder.outcomes("dev") == {"score": [1.0]}
    assert WordFeaturizer.load(folder.assets, 5, False).vectors == GeneratedVectors(3)
    assert RunFolder(bucket / "run").metrics() == folder.metrics() == {"dev": {"accuracy": 100}}
    assert b"train/loss" in next((bucket / "run/tensorboard").iterdir()).read_bytes()


def test_a_host_sees_the_checkpoint_that_another_wrote_since_it_last_looked(bucket):
    checkpoints = folder_at("gs://bucket/baseline/checkpoints")
    for step in ("100", "200"):
        (bucket / "baseline/checkpoints" / step).mkdir(parents=True)
        assert max(path.name for path in checkpoints.iterdir()) == step


def test_the_next_machine_finds_the_compiled_step_in_the_bucket(bucket, monkeypatch, request):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    least, events = "jax_persistent_cache_min_compile_time_secs", []
    request.addfinalizer(functools.partial(jax.config.update, least, getattr(jax.config, least)))
    jax.config.update(least, 0)
    jax.monitoring.register_event_listener(listener := lambda event, **_: events.append(event))
    request.addfinalizer(lambda: jax.monitoring.unregister_event_listener(listener))
    for hits in (0, 1):
        with compiling.use_run_cache(folder_at("gs://bucket/preempted"), "tpu"):
            assert jax.jit(lambda value: 3 * value)(np.int32(2)) == 6
        assert events.count("/jax/compilation_cache/cache_hits") == hits
    assert any((bucket / "preempted/compiled").iterdir())


def test_a_busy_folder_is_refused_and_an_abandoned_one_is_taken(bucket, monkeypatch):
    monkeypatch.setattr(locks, "_RENEW_SECONDS", 0.01)
    monkeypatch.setattr(locks, "_MISSED_RENEWALS", 100)
    for folder in (folder_at("gs://bucket/run"), bucket / "local"):
        with locks.lock(folder), pytest.raises(UserError, match="in use"), locks.lock(folder):
            pass
    (bucket / "run/.lease").write_text("left by a killed run")
    with locks.lock(folder_at("gs://bucket/run")):
        assert (bucket / "run/.lease").read_text() != "left by a killed run"
