"""What a first run on accelerators depends on, with stand-ins for JAX's calls to them."""

import threading
import types

import jax
import numpy as np
import pytest
from jax.experimental import multihost_utils, topologies

from debias_jax.training import hosts
from debias_jax.training.topologies import Topology

DETAIL = " at a place that is far along the line" * 10 + "; the last words"
NO_DRIVER = "INTERNAL: NCCL operation ncclCommInitRank failed: unhandled cuda error" + DETAIL
NO_PEER = "INTERNAL: NCCL operation failed: remote process exited or a network error" + DETAIL


@pytest.mark.parametrize(
    ("name", "configuration"),
    [("v4:2x2x1", "megacore"), ("v5p:2x2x1", "megacore"), ("v5e:2x2", None), ("v6e:2x2", None)],
)
def test_a_slice_is_described_with_the_devices_that_a_real_one_has(
    monkeypatch, name, configuration
):
    asked = {}

    def describe(_name, _platform, **options):
        asked.update(options)
        return types.SimpleNamespace(devices=jax.devices())

    monkeypatch.setenv("TPU_SKIP_MDS_QUERY", "1")
    monkeypatch.setattr(topologies, "get_topology_desc", describe)
    Topology.named(name).devices()
    assert asked.get("chip_config_name") == configuration


@pytest.mark.parametrize(
    ("error", "collectives", "is_lost"),
    [(NO_DRIVER, 0, False), (NO_PEER, 0, False), (NO_DRIVER, 1, False), (NO_PEER, 1, True)],
    ids=["broken at the start", "never reached", "broken later", "lost"],
)
def test_only_a_host_that_had_answered_is_called_lost(
    monkeypatch, caplog, error, collectives, is_lost
):
    statuses = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: None)
    monkeypatch.setattr(multihost_utils, "process_allgather", lambda array: np.stack([array] * 2))
    monkeypatch.setattr(hosts, "count", lambda: 2)
    monkeypatch.setattr(hosts, "_have_communicated", threading.Event())
    monkeypatch.setattr(hosts.os, "_exit", statuses.append)
    with hosts.joined("127.0.0.1:1", 2, 0):
        for _ in range(collectives):
            hosts.on_primary(lambda: None)
        raise jax.errors.JaxRuntimeError(error)
    assert (statuses, "Another host was lost" in caplog.text) == ([1], is_lost)
    assert error in caplog.text
