"""Real processes: several hosts on loopback, signals, and kill -9.

A process takes seconds to start, so a run that needs none of its own runs in this one, which has
four devices. DEBIAS_TEST_KILLS sets how often the last test kills its run.
"""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import chex
import numpy as np
import pytest

from debias_jax.cli.main import main
from debias_jax.training.checkpoints import Checkpoints

pytestmark = pytest.mark.slow

MAIN = Path(__file__).parents[2] / "launch/main.py"
HUNG_SECONDS = 400
SHORT = ["--config.runtime.log_every=1", "--config.runtime.max_shapes=1"]
CLASSIFIER = [
    "--config=hans_bert:demo",
    "--config.data.hans=None",
    "--config.transformer.dropout=0",
    "--config.train.epochs=None",
    "--config.train.schedule=constant",
    "--config.train.warmup=0",
    *SHORT,
]
SIX_STEPS = ["--config.train.steps=6", "--config.runtime.checkpoint_every=3"]
READER = [
    "--config=squad_adv:demo",
    "--config.data.add_sent=None",
    "--config.train.max_examples=200",
    "--config.bidaf.dropout=0",
    *SHORT,
]


@pytest.fixture
def start(tmp_path):
    """Starts the program. Whatever is still running after the test is killed."""
    started = []

    def start(*flags, workdir, hosts=1, devices=1):
        command = [sys.executable, MAIN, *flags, f"--workdir={tmp_path / workdir}"]
        command.append(f"--config.runtime.cpu_devices={devices}")
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            cluster = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", f"--hosts={hosts}"]
        environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
        for index in range(hosts):
            joining = [*cluster, f"--host_index={index}"] if hosts > 1 else []
            log = tmp_path / f"{len(started)}.log"
            with log.open("w") as stream:
                process = subprocess.Popen(
                    command + joining, env=environment, stdout=stream, stderr=stream
                )
            process.log = log
            started.append(process)
        return started[-hosts:]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def run_here(cli, tmp_path):
    """Runs the program in this process. Returns its standard error."""

    def run(*flags, workdir, status=0):
        ended, _, error = cli(*flags, f"--workdir={tmp_path / workdir}")
        assert ended == status, error
        return error

    return run


def finish(processes, status=0):
    for process in processes:
        assert process.wait(HUNG_SECONDS) == status, process.log.read_text()


def wait_for(condition, processes):
    deadline = time.monotonic() + HUNG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, processes[0].log.read_text()
        assert all(process.poll() is None for process in processes), processes[0].log.read_text()
        time.sleep(0.002)


def kill_while(condition, process):
    """Freezes the process to look again, so that the condition holds at the moment of its death."""
    while True:
        wait_for(condition, [process])
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if condition():
            break
        process.send_signal(signal.SIGCONT)
    process.kill()
    finish([process], -signal.SIGKILL)


def load(path):
    return json.loads(path.read_text())


def newest_step(folder):
    names = [path.name for path in folder.glob("checkpoints/*")]
    return max((int(name) for name in names if name.isdigit()), default=0)


def losses(folder):
    return load(folder / "curves.json")["train/loss"]


def test_two_hosts_train_and_score_as_one_does(start, run_here, tmp_path):
    flags = *READER, "--config.method=reweight", "--config.train.steps=6"
    flags += ("--config.train.batch_size=30",)
    finish(hosts := start(*flags, workdir="two", hosts=2, devices=2))
    run_here(*flags, workdir="one")
    assert len(losses(tmp_path / "two")) == 6
    np.testing.assert_allclose(
        losses(tmp_path / "one"), losses(tmp_path / "two"), atol=1e-4, rtol=0
    )
    assert ["report.html" in host.log.read_text() for host in hosts] == [True, False]

    shutil.copytree(tmp_path / "two", tmp_path / "again")
    (tmp_path / "again/metrics.json").unlink()
    run_here(*flags, workdir="again")
    again, first = (load(tmp_path / name / "metrics.json") for name in ("again", "two"))
    chex.assert_trees_all_close(again, first, atol=0.01)


@pytest.fixture(scope="module")
def on_four_devices(tmp_path_factory):
    """The folder of a classifier that was trained in one go."""
    folder = tmp_path_factory.mktemp("four")
    assert main([*CLASSIFIER, *SIX_STEPS, f"--workdir={folder}"]) == 0
    return folder


def test_a_run_from_four_devices_resumes_on_two_and_predicts_on_one(
    start, on_four_devices, tmp_path
):
    shutil.copytree(on_four_devices, tmp_path / "two")
    shutil.rmtree(tmp_path / "two/checkpoints/6")
    (tmp_path / "two/metrics.json").unlink()
    finish(resumed := start(*CLASSIFIER, *SIX_STEPS, workdir="two", devices=2))
    assert "Resuming after step 3" in resumed[0].log.read_text()
    # Without dropout, equal losses mean equal examples.
    np.testing.assert_allclose(losses(on_four_devices), losses(tmp_path / "two"), atol=1e-5, rtol=0)

    moved = shutil.move(tmp_path / "two", tmp_path / "moved")
    program = "import jax, debias_jax.cli.main as cli; cli.main(); print(jax.device_count())"
    command = [sys.executable, "-c", program, "eval", f"--workdir={moved}"]
    *scores, devices = subprocess.check_output(command, cwd=MAIN.parents[1], text=True).splitlines()
    assert devices == "1"
    chex.assert_trees_all_close(
        json.loads("".join(scores)), load(moved / "metrics.json"), atol=0.01
    )


def test_hosts_stop_together_and_outlive_none_of_their_number(
    start, run_here, on_four_devices, tmp_path
):
    flags = *CLASSIFIER, "--config.train.steps=2000", "--config.runtime.checkpoint_every=10"
    folder = tmp_path / "run"
    hosts = start(*flags, workdir="run", hosts=2, devices=2)
    wait_for(lambda: newest_step(folder), hosts)
    hosts[1].kill()
    assert hosts[0].wait(120) != 0

    saved = newest_step(folder)
    hosts = start(*flags, workdir="run", hosts=2, devices=2)
    wait_for(lambda: newest_step(folder) > saved, hosts)
    assert "in use by another run" in run_here(*flags, workdir="run", status=2)
    hosts[1].terminate()
    finish(hosts, 128 + signal.SIGTERM)
    assert all(f"Resuming after step {saved}" in host.log.read_text() for host in hosts)
    assert losses(folder)[-1][0] == newest_step(folder)
    np.testing.assert_allclose(losses(folder)[:6], losses(on_four_devices), atol=1e-4, rtol=0)


def test_a_run_killed_again_and_again_ends_bit_for_bit_as_one_that_was_not(
    start, run_here, tmp_path, monkeypatch
):
    kills = int(os.environ.get("DEBIAS_TEST_KILLS", "3"))
    flags = "--config=hans_bert:demo", "--config.data.hans=None", *SHORT
    flags += "--config.runtime.checkpoint_every=20", "--config.train.epochs=None"
    flags += (f"--config.train.steps={60 * kills}",)
    folder = tmp_path / "killed"
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cold"))

    def preprocessing():
        return "examples from" in process.log.read_text() and newest_step(folder) == saved

    def saving():
        return newest_step(folder) > saved and any(folder.glob("checkpoints/*tmp*"))

    def training():
        return newest_step(folder) > saved and not any(folder.glob("checkpoints/*tmp*"))

    for moment in itertools.islice(itertools.cycle([preprocessing, saving, training]), kills):
        saved = newest_step(folder)
        (process,) = start(*flags, workdir="killed", devices=4)
        kill_while(moment, process)
    assert 0 < newest_step(folder) < 60 * kills
    run_here(*flags, workdir="killed")
    run_here(*flags, workdir="whole")

    def params(name):
        with Checkpoints(tmp_path / name / "checkpoints", read_only=True) as checkpoints:
            return checkpoints.params()

    chex.assert_trees_all_equal(params("killed"), params("whole"))
    assert load(folder / "curves.json") == load(tmp_path / "whole/curves.json")
