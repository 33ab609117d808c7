"""`launch/tpu.sh` and its workers' script, against a stand-in for gcloud that acts out faults."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers need flock and setsid")

ROOT = Path(__file__).parents[2]
ARGUMENTS = ["--workdir=gs://bucket/run", '--config.data.dev=it\'s $(a) `b` "c"\\\n*  é', ""]

PROGRAMS = {
    "ssh-keygen": """
        [[ $1 != -y ]] || exec grep -q "no passphrase" "$CLOUD/key"
        test -e "$CLOUD/key" && echo '3072 SHA256:ours me@here (RSA)'""",
    "ssh-add": 'cat "$CLOUD/agent"',
    "python3": """
        [[ $1 != launch/check.py ]] || exit 0
        echo "$*" >>installs
        mkdir -p debias_jax_env/bin && cp "$CLOUD/bin/program" debias_jax_env/bin/debias-jax""",
    # Where `held` exists, a worker's first run lasts until the fault `release`.
    "program": """
        worker=$(basename "$(dirname "$PWD")")
        printf '%s\\0' "$@" >../arguments
        echo begun >>"$CLOUD/$worker.starts"
        printf 'state 0\\n'
        while [[ -e $CLOUD/held && ! -e $CLOUD/released && $(wc -l <"$CLOUD/$worker.starts") = 1 ]]
        do sleep 0.02; done
        cat data/* "$DEBIAS_DATA_DIR"/*
        echo "$worker ends"
        exit "$(cat "$CLOUD/$worker.status" 2>/dev/null || echo 0)"
    """,
}


class Cloud:
    def __init__(self, folder):
        self.folder = folder
        for name, code in PROGRAMS.items():
            self.write(f"bin/{name}", f"#!/usr/bin/env bash\n{code}\n").chmod(0o755)
        shutil.copy(Path(__file__).with_name("fake_gcloud.sh"), folder / "bin/gcloud")
        self.write("key")
        self.write("agent", "256 SHA256:other\n3072 SHA256:ours\n")
        # A checkout with nothing in it is quicker to send.
        shutil.copytree(ROOT / "launch", folder / "checkout/launch")
        for name in "LICENSE README.md pyproject.toml requirements.txt configs debias_jax".split():
            self.write(f"checkout/{name}")

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def read(self, name):
        return (self.folder / name).read_text()

    def launch(self, *flags, arguments=ARGUMENTS, checkout=None, **faults):
        self.write("calls")
        for verb, befalls in faults.items():
            self.write(f"faults/{verb}", "\n".join(befalls) + "\n")
        script = (checkout or self.folder / "checkout") / "launch/tpu.sh"
        path = os.environ["PATH"]
        variables = {"PATH": f"{self.folder}/bin:{path}", "HOME": self.folder, "CLOUD": self.folder}
        return subprocess.run(
            ["bash", script, "--name=slice", "--zone=here", *flags, "--", *arguments],
            env=variables | {"DEBIAS_TPU_PAUSE": "0.01"},
            capture_output=True,
            text=True,
            timeout=30,
        )

    def calls(self, *verbs):
        found = [line.split()[0] for line in self.read("calls").splitlines()]
        return [verb for verb in found if verb in verbs or not verbs]

    def starts(self):
        return [self.read(f"worker-{number}.starts").count("begun") for number in (0, 1)]


@pytest.fixture
def cloud(tmp_path):
    yield Cloud(tmp_path)
    (tmp_path / "released").touch()


def test_every_worker_gets_the_arguments_the_pinned_requirements_and_the_data(cloud):
    cloud.write("bucket/my data/rows.csv", "a row\n")
    done = cloud.launch("--data=gs://my data")
    assert done.returncode == 0, done.stderr
    for worker in ("worker-0", "worker-1"):
        assert cloud.read(f"{worker}/arguments").split("\0")[:-1] == [
            *ARGUMENTS,
            "--detect_cluster",
        ]
        pins = cloud.read(f"{worker}/installs").split("--constraint=")[1].split()[0]
        assert (cloud.folder / worker / pins).is_file()
        assert done.stdout.count(f"{worker} ends") == 1
    assert done.stdout.count("a row") == 4


@pytest.mark.parametrize("is_held", [True, False], ids=["still running", "already ended"])
def test_a_dropped_connection_starts_no_second_run(cloud, is_held):
    if is_held:
        cloud.write("held")
    done = cloud.launch(prepare=["drop"], start=["drop"], poll=["drop", "error", "", "release"])
    assert (done.returncode, cloud.starts()) == (0, [1, 1])


def test_a_worker_that_does_not_answer_is_not_taken_to_have_finished(cloud):
    cloud.write("worker-1.status", "2")
    assert cloud.launch(poll=["unreachable"] * 5).returncode == 1


def test_a_preempted_slice_is_made_again_and_the_run_resumed(cloud):
    cloud.write("held")
    done = cloud.launch(poll=["", "preempt"])
    assert (done.returncode, cloud.starts()) == (0, [2, 2])
    assert cloud.calls("create", "delete") == ["create", "delete", "create"]


@pytest.mark.parametrize("fault", ["reboot", "slow-reboot"])
def test_after_one_worker_reboots_all_start_again(cloud, fault):
    cloud.write("held")
    done = cloud.launch(poll=["", fault])
    assert (done.returncode, cloud.starts(), cloud.calls("create")) == (0, [2, 2], ["create"])


def test_a_failure_on_a_healthy_slice_is_not_retried_and_the_slice_is_reused(cloud):
    status = cloud.write("worker-0.status", "2")
    done = cloud.launch()
    assert (done.returncode, cloud.calls("start", "delete")) == (1, ["start"])
    assert "worker-0 ends" in done.stdout
    status.unlink()
    assert (cloud.launch().returncode, cloud.calls("create", "start")) == (0, ["start"])


def test_a_run_outlives_the_script_and_only_the_same_command_takes_it_up(cloud):
    cloud.write("held")
    done = cloud.launch(poll=["error"], list=["", "", *["error"] * 10])
    assert (done.returncode, "cannot list" in done.stderr) == (1, True)
    other = cloud.launch(arguments=["--workdir=gs://bucket/other"])
    assert (other.returncode, "another run" in other.stderr) == (1, True)
    assert (cloud.launch(poll=["release"]).returncode, cloud.starts()) == (0, [1, 1])


def test_failed_lists_and_waiting_spend_no_tries(cloud):
    done = cloud.launch("--tries=1", create=["full"] * 3, list=["error", "repairing", "error"])
    assert (done.returncode, cloud.calls("create")) == (0, ["create"] * 4)


def test_a_request_that_is_refused_does_spend_them(cloud):
    done = cloud.launch("--tries=2", create=["error"] * 3)
    assert (done.returncode, cloud.calls("create")) == (1, ["create"] * 2)


@pytest.mark.parametrize(("lacking", "remedy"), [("key", "ssh-keygen"), ("agent", "ssh-add")])
def test_nothing_is_created_without_the_key_in_the_agent(cloud, lacking, remedy):
    (cloud.folder / lacking).unlink()
    done = cloud.launch()
    assert (done.returncode, remedy in done.stderr, cloud.calls()) == (2, True, [])


@pytest.mark.parametrize(("kind", "status"), [("v5litepod-8", 0), ("v5litepod-16", 2)])
def test_only_one_host_can_do_without_the_agent(cloud, kind, status):
    cloud.write("key", "no passphrase")
    cloud.write("agent")
    assert cloud.launch(f"--type={kind}").returncode == status


def test_an_unknown_type_needs_an_image_only_to_be_created(cloud):
    done = cloud.launch("--type=v9-8")
    assert (done.returncode, "--version" in done.stderr, cloud.calls()) == (2, True, ["list"])
    assert cloud.launch("--type=v9-8", "--version=mine").returncode == 0
    assert cloud.launch("--type=v9-8").returncode == 0


@pytest.mark.parametrize(
    ("flags", "image"),
    [
        (["--type=v6e-16"], "v2-alpha-tpuv6e"),
        (["--type=v5p-8"], "v2-alpha-tpuv5"),
        ([], "v2-alpha-tpuv5-lite"),
        (["--type=v4-32"], "tpu-ubuntu2204-base"),
        (["--version=mine", "--type=v9-8"], "mine"),
    ],
)
def test_the_image_follows_the_type_and_a_dry_run_calls_nothing(cloud, flags, image):
    done = cloud.launch("--dry-run", *flags)
    assert (done.returncode, f" --version={image} " in done.stdout, cloud.calls()) == (0, True, [])


@pytest.mark.parametrize("flag", ["--data=here", "--type=v5litepod-16"])
def test_a_mistake_creates_nothing(cloud, flag):
    done = cloud.launch(flag, arguments=["sweep", "--jobs=4", *ARGUMENTS])
    assert (done.returncode, cloud.calls()) == (2, [])


def test_a_sweep_with_jobs_joins_no_cluster(cloud):
    done = cloud.launch("--dry-run", arguments=["sweep", "--jobs=8", *ARGUMENTS])
    assert (done.returncode, "--detect_cluster" in done.stdout) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--config=hans_bret"], "hans_bert"), (["fit", "--train=data/a.csv", "--tunes"], "--tunes")],
)
def test_nothing_is_created_for_a_command_that_would_be_refused(cloud, arguments, cause):
    arguments = [*arguments, "--workdir=gs://bucket/run"]
    done = cloud.launch(f"--python={sys.executable}", arguments=arguments, checkout=ROOT)
    assert (done.returncode, cloud.calls()) == (2, [])
    assert cause in done.stderr.splitlines()[0]


@pytest.mark.parametrize("arguments", [["fit", "--train=data/a.csv"], ["--config=data/mine.py"]])
def test_files_that_only_the_workers_have_pass_the_check(cloud, arguments):
    flags = f"--python={sys.executable}", "--dry-run", "--type=v5litepod-16"
    done = cloud.launch(*flags, arguments=[*arguments, "--workdir=gs://bucket/run"], checkout=ROOT)
    assert (done.returncode, "--detect_cluster" in done.stdout) == (0, True), done.stderr
