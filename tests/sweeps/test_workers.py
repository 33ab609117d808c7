"""Real worker processes, with tasks that need no JAX, and their shares of a stand-in machine."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from debias_jax.errors import UserError
from debias_jax.sweeps import workers
from debias_jax.sweeps.workers import Share

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="pins processes to cores")

CHORES = """
import contextlib, logging, os, pathlib, sys, time
from debias_jax.errors import Stopped
from debias_jax.sweeps import workers
from debias_jax.training.process import deferred_signals

def session():
    return contextlib.nullcontext(do)

def do(task):
    if task == "fail":
        raise MemoryError
    if task == "die":
        os.kill(os.getpid(), 9)
    if isinstance(task, tuple):
        while not all(path.exists() for path in task):
            time.sleep(0.01)
    if isinstance(task, pathlib.Path):
        train(task)
    seen = os.getpid(), os.environ.get("SHARE"), *os.sched_getaffinity(0)
    logging.getLogger("debias_jax.chores").warning(" ".join(map(str, seen)))

def train(path):
    with deferred_signals() as received:
        path.write_text("begun")
        while not received():
            time.sleep(0.01)
        time.sleep(0.3)
        path.write_text("saved")
        raise Stopped(received(), saved=True)

if __name__ == "__main__":
    tasks = {name: pathlib.Path(name) for name in "abc"}
    try:
        list(workers.run_tasks(session, tasks, [workers.Share(os.sched_getaffinity(0), {})] * 2))
    except Stopped as stop:
        sys.exit(128 + stop.signal)
"""


@pytest.fixture
def chores(tmp_path, monkeypatch):
    (tmp_path / "chores.py").write_text(CHORES)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("chores")
    del sys.modules["chores"]


def remarks(caplog):
    return {m.split(":")[0]: tuple(m.split()[1:]) for m in caplog.messages}


def test_an_idle_share_is_used_for_the_tasks_that_succeeded_while_the_last_one_runs(
    chores, tmp_path
):
    tasks = {"last": (tmp_path / "a", tmp_path / "b"), "a": "", "failed": "fail", "b": ""}
    shares, ended, seen = [Share(os.sched_getaffinity(0), {})] * 2, [], {}

    def when_idle(name):
        seen[name] = list(ended)
        (tmp_path / name).touch()

    for name, _ in workers.run_tasks(chores.session, tasks, shares, when_idle):
        ended.append(name)
    assert seen == {"a": ["a", "failed", "b"], "b": ["a", "failed", "b"]}


def test_a_worker_outlives_a_failure_and_is_replaced_only_if_it_dies(chores, caplog):
    core = min(os.sched_getaffinity(0))
    tasks = {name: name for name in ("first", "fail", "second", "die", "third")}
    causes = dict(workers.run_tasks(chores.session, tasks, [Share([core], {"SHARE": "x"})]))
    assert (causes.pop("fail"), "killed" in causes.pop("die")) == ("MemoryError", True)
    assert causes == dict.fromkeys(["first", "second", "third"])
    first, second, third = remarks(caplog).values()
    assert first == second != third
    assert first[1:] == third[1:] == ("x", str(core))


def test_each_worker_has_its_own_share_and_the_parent_keeps_its_own(chores, caplog):
    cores = os.sched_getaffinity(0)
    shares = [Share([min(cores)], {"SHARE": "x"}), Share([max(cores)], {"SHARE": "y"})]
    list(workers.run_tasks(chores.session, {"a": "", "b": ""}, shares))
    seen = {name: words[1:] for name, words in remarks(caplog).items()}
    assert seen == {"a": ("x", str(min(cores))), "b": ("y", str(max(cores)))}
    assert (os.sched_getaffinity(0), "SHARE" in os.environ) == (cores, False)


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.kill, signal.SIGTERM, 143),
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGKILL, -9),
    ],
)
def test_workers_save_and_exit_however_the_parent_is_stopped(
    chores, tmp_path, send, number, status
):
    parent = subprocess.Popen(
        [sys.executable, chores.__file__],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    while not ((tmp_path / "a").exists() and (tmp_path / "b").exists()):
        assert parent.poll() is None, parent.stderr.read()
        time.sleep(0.01)
    send(parent.pid, number)
    try:
        # The workers hold the pipe too, so it closes only when they are all gone.
        _, errors = parent.communicate(timeout=60)
    except subprocess.TimeoutExpired:
        os.killpg(parent.pid, signal.SIGKILL)
        raise
    assert (parent.returncode, errors) == (status, b"")
    assert [path.read_text() for path in tmp_path.glob("?")] == ["saved", "saved"]


@pytest.fixture
def machine(monkeypatch):
    def set_up(cores, platform, devices):
        monkeypatch.setattr(workers.process, "cores", lambda: list(range(cores)))
        monkeypatch.setattr(workers, "_ask_jax", lambda: (platform, devices))
        monkeypatch.setattr(workers.Path, "glob", lambda *_: range(devices))

    return set_up


def test_workers_get_equal_shares_of_the_cores_and_the_visible_gpus(machine, monkeypatch):
    machine(7, "gpu", 5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,3,GPU-a,1,0")
    assert workers.divide_machine(2) == [
        Share([0, 1, 2], {"CUDA_VISIBLE_DEVICES": "7,3"}),
        Share([3, 4, 5], {"CUDA_VISIBLE_DEVICES": "GPU-a,1"}),
    ]


@pytest.mark.parametrize(
    ("jobs", "last", "bounds"), [(2, "4,5,6,7", "2,2,1"), (3, "4,5", "1,2,1"), (8, "7", "1,1,1")]
)
def test_a_worker_gets_a_block_of_tpu_chips(machine, jobs, last, bounds):
    machine(8, "tpu", 8)
    variables = workers.divide_machine(jobs)[-1].environment
    assert (variables["TPU_VISIBLE_CHIPS"], variables["TPU_CHIPS_PER_PROCESS_BOUNDS"]) == (
        last,
        bounds,
    )


@pytest.mark.parametrize(("hardware", "kind"), [((2, "cpu", 1), "core"), ((8, "gpu", 2), "GPU")])
def test_more_jobs_than_the_machine_can_part_are_refused(machine, monkeypatch, hardware, kind):
    machine(*hardware)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(UserError, match=f"needs a {kind} for each job.* --jobs=2 or fewer"):
        workers.divide_machine(3)
