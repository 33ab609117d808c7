"""`launch/slurm.sh`, against stand-ins for Slurm's programs that keep its documented rules."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from debias_jax.cli.main import parse

SCRIPT = Path(__file__).parents[2] / "launch/slurm.sh"
UNCHECKED = SCRIPT, "--python=true"
"""Python would take a second to check the arguments."""
CHECKED = SCRIPT, f"--python={sys.executable}"
TRAIN = ["--config=squad_adv", '--config.data.dev=it\'s $(a) `b` "c"\\\nEND\n* é']
SWEEP = ["sweep", *TRAIN]

STAND_IN = """#!{python} -S
import json, os, pathlib, sys
program, *flags = pathlib.Path(sys.argv[0]), *sys.argv[1:]
call = dict(name=program.name, flags=flags, cpus=os.environ.get("SRUN_CPUS_PER_TASK"))
if program.name == "sbatch":
    names = {{flag.partition("=")[0] for flag in flags}}
    memory = ["--mem", "--mem-per-cpu", "--mem-per-gpu"]
    for rivals in (memory, ["--cpus-per-task", "--cpus-per-gpu"]):
        if len(names.intersection(rivals)) > 1:
            sys.exit(f"sbatch: fatal: {{rivals}} are mutually exclusive.")
    if "--partition=unknown" in flags:
        sys.exit("sbatch: error: invalid partition specified")
    call["job"] = sys.stdin.read()
    print("7;cluster" if "--parsable" in flags else "Submitted batch job 7")
with (program.parent / "calls").open("a") as calls:
    print(json.dumps(call), file=calls)
sys.exit(int(os.environ.get("STATUS", 0)) if program.name == "srun" else 0)
"""


@pytest.fixture
def bash(tmp_path):
    """Returns the finished process, and the calls that Slurm accepted."""
    for name in ("sbatch", "srun", "scontrol"):
        (tmp_path / name).write_text(STAND_IN.format(python=sys.executable))
        (tmp_path / name).chmod(0o755)

    def run(*command, **variables):
        (tmp_path / "calls").write_text("")
        variables |= {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
        done = subprocess.run(["bash", *command], env=variables, capture_output=True, text=True)
        return done, [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return run


@pytest.mark.parametrize(("status", "then"), [(143, [["requeue", "7"]]), (2, [])])
def test_a_job_queues_itself_again_only_after_a_signal(bash, status, then):
    _, (submitted,) = bash(*UNCHECKED, "--nodes=2", "--gpus=4", "--partition=big", "--", *TRAIN)
    assert {"--nodes=2", "--ntasks-per-node=4", "--partition=big"} <= set(submitted["flags"])
    done, (started, *rest) = bash("-c", submitted["job"], STATUS=str(status))
    assert started["flags"][2:] == [*TRAIN, "--detect_cluster"]
    assert (done.returncode, [call["flags"] for call in rest]) == (status, then)


def test_it_asks_for_cpus_and_memory_and_hands_the_cpus_to_srun(bash):
    _, (submitted,) = bash(*UNCHECKED, "--gpus=2", "--", *TRAIN)
    assert {"--cpus-per-task=4", "--mem=64G"} <= set(submitted["flags"])
    _, (started,) = bash("-c", submitted["job"], SLURM_CPUS_PER_TASK="4")
    assert started["cpus"] == "4"


def test_the_users_own_requests_and_bare_flags_reach_sbatch(bash):
    requests = ["--mem-per-gpu=9G", "--exclusive", "--cpus-per-gpu=3", "--comment=a b"]
    done, calls = bash(*UNCHECKED, *requests, "--", *TRAIN)
    assert done.returncode == 0, done.stderr
    assert calls[0]["flags"][-4:] == requests


def test_a_sweep_is_an_array_of_shards_and_then_a_job_for_the_table(bash):
    _, (array, table) = bash(*UNCHECKED, "--shards=3", "--", *SWEEP)
    assert "--array=0-2" in array["flags"]
    assert table["flags"] == [*array["flags"][:-2], "--dependency=afterany:7"]
    place = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2"}
    _, (started, requeued) = bash("-c", array["job"], STATUS="143", **place)
    assert parse(started["flags"][2:]).keywords["shard"] == (2, 3)
    assert requeued["flags"] == ["requeue", "7_2"]
    assert bash("-c", table["job"])[1][0]["flags"][2:] == SWEEP


def test_a_sweep_with_jobs_is_one_process_with_all_the_gpus(bash):
    _, (submitted,) = bash(*UNCHECKED, "--gpus=4", "--", *SWEEP, "--jobs=4")
    assert {"--ntasks-per-node=1", "--gres=gpu:4", "--cpus-per-task=16"} <= set(submitted["flags"])
    assert "--detect_cluster" not in submitted["job"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shards=2", "--", *TRAIN], "divides a sweep"),
        (["--shards=0", "--", *SWEEP], "positive"),
        (["--shards=2", "--array=1-9", "--", *SWEEP], "not both"),
        (["--shards=2", "--partition=unknown", "--", *SWEEP], "invalid partition"),
        (["--nodes=2", "--", *SWEEP, "--jobs=2"], "one node"),
        (["--gpus", "--", *TRAIN], "no value"),
        (["--partition", "gpu", "--", *TRAIN], "--OPTION=VALUE"),
    ],
)
def test_a_mistake_submits_nothing(bash, flags, cause):
    done, calls = bash(*UNCHECKED, *flags)
    assert (done.returncode > 0, cause in done.stderr, calls) == (True, True, [])


def test_a_dry_run_submits_nothing(bash):
    done, calls = bash(*UNCHECKED, "--dry-run", "--shards=2", "--", *SWEEP)
    assert (done.returncode, calls, done.stdout.count("\nsrun ")) == (0, [], 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--config=squad_adv", "--config.train.epoch=2"], "train.epochs"),
        (["fit", "--train=a.csv", "--workdir=run", "--config.metod=jtt"], "metod is not a key"),
        (["predict", "--model=a", "--input=a.csv", "--output=b.csv"], "--detect_cluster"),
    ],
)
def test_a_command_that_would_be_refused_is_not_queued(bash, arguments, cause):
    done, calls = bash(*CHECKED, "--gpus=2", "--", *arguments)
    assert (done.returncode, calls) == (2, [])
    assert cause in done.stderr.splitlines()[0]


def test_fit_is_queued_for_several_gpus_with_flags_that_it_takes(bash):
    fit = "fit", "--train=a.csv", "--text=review", "--label=mood", "--workdir=run"
    _, (submitted,) = bash(*CHECKED, "--gpus=2", "--", *fit)
    _, (started,) = bash("-c", submitted["job"])
    assert parse(started["flags"][2:]).keywords["cluster"].detect_cluster


def test_nothing_is_queued_for_a_missing_interpreter(bash):
    done, calls = bash(SCRIPT, "--python=/no/such/python", "--", *TRAIN)
    assert (done.returncode, "give --python" in done.stderr, calls) == (2, True, [])
