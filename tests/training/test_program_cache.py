from pathlib import Path

import jax
import pytest

from debias_jax.storage.files import folder_at
from debias_jax.training import compiling, hosts

DEFAULT = "/own/cache"


@pytest.mark.parametrize(
    ("platform", "count", "workdir", "variable", "expected"),
    [
        ("gpu", 1, "/run", None, DEFAULT),
        ("tpu", 1, "gs://bucket/run", None, "gs://bucket/run/compiled"),
        ("gpu", 2, "/run", None, "/run/compiled"),
        ("gpu", 2, "/run", "/on/each/host", "/run/compiled"),
        ("tpu", 2, "gs://bucket/run", "gs://bucket/all", "gs://bucket/all"),
        ("cpu", 1, "gs://bucket/run", None, DEFAULT),
        ("cpu", 2, "/run", None, None),
        ("cpu", 2, "/run", "/on/each/host", None),
    ],
)
def test_several_hosts_share_a_cache_or_have_none(
    platform, count, workdir, variable, expected, monkeypatch, request
):
    before = jax.config.jax_compilation_cache_dir
    request.addfinalizer(lambda: compiling._switch(jax_compilation_cache_dir=before))
    monkeypatch.setattr(hosts, "count", lambda: count)
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    if variable:
        monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", variable)
        jax.config.update("jax_compilation_cache_dir", variable)
    compiling.use_default_cache(Path(DEFAULT))
    outside = jax.config.jax_compilation_cache_dir
    with compiling.use_run_cache(folder_at(workdir), platform):
        # A sweep's run starts the devices again, and names a folder of its own.
        compiling.use_default_cache(Path(DEFAULT))
        with compiling.use_run_cache(folder_at(workdir) / "cell", platform):
            assert jax.config.jax_compilation_cache_dir == expected
    assert jax.config.jax_compilation_cache_dir == outside
