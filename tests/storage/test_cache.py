import json
import os
import shutil
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from debias_jax.data import region_store
from debias_jax.errors import UserError
from debias_jax.storage import cache


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A cache with room for two of `get`'s entries."""
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("DEBIAS_CACHE_GB", "0.000025")
    return tmp_path / "cache"


def get(content, value, size=10_000):
    """The value that is cached for this content, which is `value` if there was none."""
    return cache.cached("test", content, lambda: {"x": np.full(size, value, np.uint8)})["x"][0]


def age_entries():
    for entry in cache.entries():
        os.utime(entry.path, (entry.last_used - 60,) * 2)


def test_the_cache_is_keyed_by_content_and_survives_damage(root):
    assert [get("a", 1), get("a", 2), get("b", 3)] == [1, 1, 3]
    for path in root.glob("test/*.npz"):
        path.write_bytes(path.read_bytes()[:40])
    assert get("a", 4) == 4


def test_the_least_recently_used_entry_is_evicted():
    for content in "abac":
        get(content, 1)
        age_entries()
    assert [get("a", 2), get("c", 2), get("b", 2)] == [1, 1, 2]
    assert sum(entry.size for entry in cache.entries()) <= 25_000


def test_what_can_never_fit_evicts_nothing():
    assert [get("a", 1), get("b", 1, 30_000), get("b", 2, 30_000), get("a", 2)] == [1, 1, 2, 1]


def test_an_entry_in_use_is_not_evicted():
    get("a", 1)
    with cache.in_use(cache.entries()[0].path):
        assert not cache.has_room(20_000)
    assert cache.has_room(20_000)
    assert not cache.entries()


def test_a_data_set_is_built_once_and_never_evicted():
    for value in (b"1", b"2"):
        with cache.data_set(
            "regions", "a", lambda f, v=value: (f / "x").write_bytes(v * 99_999)
        ) as folder:
            assert (folder / "x").read_bytes()[:1] == b"1"
        assert cache.has_room(25_000)


def test_the_disk_is_left_room(monkeypatch):
    disk = types.SimpleNamespace(total=1_000_000, free=105_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    assert (cache.has_room(5_000), cache.has_room(5_001)) == (True, False)


def test_the_cache_is_private_even_if_it_was_not(root):
    (root / "test").mkdir(0o755, parents=True)
    (root / "test" / f"{'0' * 32}.npz").touch(0o644)
    root.chmod(0o755)
    get("a", 1)
    assert {path.stat().st_mode & 0o777 for path in (root, *root.rglob("*"))} == {0o700, 0o600}


def test_a_bypassed_cache_gains_nothing_from_any_thread(root):
    with cache.bypassed(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(get, "a", 1).result() == 1
        assert region_store.load("generated:regions", None).features[0].any()
    assert not root.exists()


def test_clearing_leaves_a_users_files(cli, root):
    get("a", 1)
    root.chmod(0o755)
    theirs = [root / "notes.txt", root / "test/notes.txt", root / "runs" / ("0" * 32)]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    get("b", 1)
    shown = {"path": str(root), "size_gb": 2.1e-5, "data_sets_gb": 0, "bound_gb": 2.5e-5}
    assert json.loads(cli("cache")[1]) == shown
    assert json.loads(cli("cache", "--clear")[1]) == shown | {"size_gb": 0, "cleared_gb": 2.1e-5}
    assert all(path.exists() for path in theirs)
    assert root.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("bound", ["lots", "-1", "nan"])
def test_a_bound_that_is_no_size_is_refused(cli, monkeypatch, bound):
    monkeypatch.setenv("DEBIAS_CACHE_GB", bound)
    status, _, error = cli("cache")
    assert (status, "DEBIAS_CACHE_GB" in error) == (2, True)


def test_only_data_sets_need_a_cache_that_can_be_written(root, caplog):
    root.touch()  # Permissions would not hold the superuser back.
    assert [get("a", 1), get("a", 2)] == [1, 2]
    assert caplog.text.count("DEBIAS_CACHE_DIR") == 1
    with pytest.raises(UserError, match="Set DEBIAS_CACHE_DIR"):
        region_store.load("generated:regions", None)
