"""Real worker processes, with tasks that need no JAX."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from debias_jax.sweeps import workers
from debias_jax.sweeps.shares import Share

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="pins processes to cores")

CHORES = """
import contextlib, logging, os, pathlib, sys, time
from debias_jax.errors import Stopped
from debias_jax.runs import pool, shares
from debias_jax.training.process import deferred_signals

def session():
    return contextlib.nullcontext(do)

def do(task):
    if task == "fail":
        raise MemoryError
    if task == "die":
        os.kill(os.getpid(), 9)
    if isinstance(task, pathlib.Path):
        train(task)
    own = os.getpid(), os.environ.get("OWN"), *os.sched_getaffinity(0)
    logging.getLogger("debias_jax.chores").warning(" ".join(map(str, own)))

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
        list(workers.run_tasks(session, tasks, [shares.Share(os.sched_getaffinity(0), {})] * 2))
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


def test_a_worker_outlives_a_failure_and_is_replaced_only_if_it_dies(chores, caplog):
    core = min(os.sched_getaffinity(0))
    tasks = {name: name for name in ("first", "fail", "second", "die", "third")}
    causes = dict(workers.run_tasks(chores.session, tasks, [Share([core], {"OWN": "x"})]))
    assert (causes.pop("fail"), "killed" in causes.pop("die")) == ("MemoryError", True)
    assert causes == dict.fromkeys(["first", "second", "third"])
    first, second, third = remarks(caplog).values()
    assert first == second != third
    assert first[1:] == third[1:] == ("x", str(core))


def test_each_worker_has_its_own_share_and_the_parent_keeps_its_own(chores, caplog):
    cores = os.sched_getaffinity(0)
    shares = [Share([min(cores)], {"OWN": "x"}), Share([max(cores)], {"OWN": "y"})]
    list(workers.run_tasks(chores.session, {"a": "", "b": ""}, shares))
    seen = {name: own[1:] for name, own in remarks(caplog).items()}
    assert seen == {"a": ("x", str(min(cores))), "b": ("y", str(max(cores)))}
    assert (os.sched_getaffinity(0), "OWN" in os.environ) == (cores, False)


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
