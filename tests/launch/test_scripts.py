"""The cluster scripts, against stand-in programs that only record how they were called."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"
ARGUMENTS = ["--config=squad_adv", "--workdir=gs://bucket/run", "--config.data.dev=it's $(a) file"]
TPU = ["tpu.sh", "--name=slice", "--zone=here"]

STAND_IN = """#!{python} -S
import json, pathlib, sys
folder, name = pathlib.Path(sys.argv[0]).parent, pathlib.Path(sys.argv[0]).name
with (folder / "calls").open("a") as calls:
    print(json.dumps([name, *sys.argv[1:]]), file=calls)
if name == "sbatch":
    (folder / "job").write_text(sys.stdin.read())
kind = "list" if "list" in sys.argv else "train" if "--config" in str(sys.argv) else ""
replies = json.loads((folder / "replies").read_text())
reply = replies[kind].pop(0) if kind else 0
(folder / "replies").write_text(json.dumps(replies))
print(reply) if isinstance(reply, str) else sys.exit(reply)
"""


@pytest.fixture
def launch(tmp_path):
    for name in ("gcloud", "sbatch", "srun", "scontrol"):
        (tmp_path / name).write_text(STAND_IN.format(python=sys.executable))
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DEBIAS_TPU_PAUSE": "0", "SLURM_JOB_ID": "7"}

    def run(script, *flags, **replies):
        (tmp_path / "replies").write_text(json.dumps(replies))
        (tmp_path / "calls").write_text("")
        command = ["bash", LAUNCH / script, *flags, "--", *ARGUMENTS]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done, [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return run


def verbs(calls):
    return [call[4] for call in calls if call[4] != "list"]


def test_a_preempted_slice_is_made_again_and_the_run_resumed(launch):
    done, calls = launch(*TPU, list=["", "PREEMPTED", "PREEMPTED", ""], train=[255, 0])
    attempt = ["create", "scp", "ssh", "ssh"]
    assert (done.returncode, verbs(calls)) == (0, [*attempt, "delete", *attempt])
    assert "--worker=all" in calls[-1]
    remote = next(flag for flag in calls[-1] if flag.startswith("--command="))
    assert shlex.split(remote)[4:] == [*ARGUMENTS, "--detect_cluster"]


def test_a_ready_slice_is_reused_and_a_real_failure_is_not_retried(launch):
    done, calls = launch(*TPU, list=["READY", "READY"], train=[2])
    assert (done.returncode, verbs(calls)) == (1, ["scp", "ssh", "ssh"])


@pytest.mark.parametrize(("command", "shown"), [(TPU, "tpu-vm create"), (["slurm.sh"], "srun")])
def test_a_dry_run_calls_nothing(launch, command, shown):
    done, calls = launch(*command, "--dry-run")
    assert (done.returncode, calls) == (0, [])
    assert shown in done.stdout


@pytest.mark.parametrize(("status", "then"), [(143, [["scontrol", "requeue", "7"]]), (2, [])])
def test_a_slurm_job_queues_itself_again_only_after_a_signal(launch, tmp_path, status, then):
    _, (submitted,) = launch("slurm.sh", "--nodes=2", "--gpus=4", "--partition=big")
    assert {"--nodes=2", "--ntasks-per-node=4", "--partition=big"} <= set(submitted)
    done, (started, *rest) = launch(tmp_path / "job", train=[status])
    assert started[3:] == [*ARGUMENTS, "--detect_cluster"]
    assert (done.returncode, rest) == (status, then)
