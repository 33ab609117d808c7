"""A machine's shares, with stand-ins for its cores and accelerators."""

import pytest

from debias_jax.errors import UserError
from debias_jax.sweeps import shares


@pytest.fixture
def machine(monkeypatch):
    def set_up(cores, platform, devices):
        monkeypatch.setattr(shares.machine, "cores", lambda: list(range(cores)))
        monkeypatch.setattr(shares, "_ask_jax", lambda: (platform, devices))
        monkeypatch.setattr(shares.Path, "glob", lambda *_: range(devices))

    return set_up


def test_workers_get_equal_shares_of_the_cores_and_the_visible_gpus(machine, monkeypatch):
    machine(7, "gpu", 5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,3,GPU-a,1,0")
    assert shares.divide_machine(2) == [
        shares.Share([0, 1, 2], {"CUDA_VISIBLE_DEVICES": "7,3"}),
        shares.Share([3, 4, 5], {"CUDA_VISIBLE_DEVICES": "GPU-a,1"}),
    ]


@pytest.mark.parametrize(
    ("jobs", "last", "bounds"), [(2, "4,5,6,7", "2,2,1"), (3, "4,5", "1,2,1"), (8, "7", "1,1,1")]
)
def test_a_worker_gets_a_block_of_tpu_chips(machine, jobs, last, bounds):
    machine(8, "tpu", 8)
    own = shares.divide_machine(jobs)[-1].environment
    assert (own["TPU_VISIBLE_CHIPS"], own["TPU_CHIPS_PER_PROCESS_BOUNDS"]) == (last, bounds)


@pytest.mark.parametrize(("hardware", "kind"), [((2, "cpu", 1), "core"), ((8, "gpu", 2), "GPU")])
def test_more_jobs_than_the_machine_can_part_are_refused(machine, monkeypatch, hardware, kind):
    machine(*hardware)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(UserError, match=f"needs a {kind} for each job.* --jobs=2 or fewer"):
        shares.divide_machine(3)
