import gc
import http.server
import importlib.util
import json
import logging
import os
import shutil
import threading
from pathlib import Path

import jax
import pytest
import threadpoolctl
from hypothesis import HealthCheck, settings

# The tests' models are tiny, so compiling them costs far more than running them.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
)
# Idle OpenMP and BLAS threads spin, on a core that the other worker needs.
os.environ.setdefault("OMP_NUM_THREADS", "1")
threadpoolctl.threadpool_limits(1)
jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS", "cpu"))
jax.config.update("jax_num_cpu_devices", 4)
jax.devices()  # Fixes that count, which the first run of a recurrent model would otherwise change.

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

DATA_DIR = os.environ.get("DEBIAS_DATA_DIR")


def pytest_collection_modifyitems(items):
    """The longest file goes first, so that neither worker is left waiting for the other."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


def pytest_runtest_setup(item):
    """Skips what is slow, or needs something from outside. In CI, its absence is a failure."""
    needs = {
        "data": (DATA_DIR, "needs real data: set DEBIAS_DATA_DIR"),
        "hub": (os.environ.get("DEBIAS_TEST_HUB"), "needs the hub: set DEBIAS_TEST_HUB=1"),
        "torch": (importlib.util.find_spec("torch"), "needs PyTorch: install the torch extra"),
        "browser": (shutil.which("chromium"), "needs chromium on the PATH"),
        "slow": (os.environ.get("DEBIAS_TEST_ALL"), "takes minutes: set DEBIAS_TEST_ALL=1"),
    }
    for marker, (present, reason) in needs.items():
        if item.get_closest_marker(marker) and not present:
            (pytest.fail if os.environ.get("DEBIAS_TEST_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEBIAS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("DEBIAS_DATA_DIR", raising=False)
        yield


@pytest.fixture(scope="module", autouse=True)
def _released_programs():
    """A compiled program holds hundreds of memory maps, and Linux allows a process 65,530."""
    yield
    jax.clear_caches()
    gc.collect()


@pytest.fixture(scope="session")
def data_dir():
    return Path(DATA_DIR).resolve()


@pytest.fixture
def cli(capsys):
    """Runs the program, and returns its exit status, standard output and standard error."""
    from debias_jax.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def _default_logging():
    """Undoes the program's logging set-up, so that `caplog` sees every test's messages."""
    logger = logging.getLogger("debias_jax")
    logger.handlers, logger.propagate = [], True


@pytest.fixture
def classifier(tmp_path):
    """A folder with a tiny `run` and its `export`, which read the column `text`."""
    shutil.unpack_archive(Path(__file__).parent / "stored/format_1.zip", tmp_path / "classifier")
    return tmp_path / "classifier"


@pytest.fixture
def write_squad(tmp_path):
    """Writes `(id, question, passage, [(text, start), ...])` rows in SQuAD's layout."""

    def write(rows, name="squad.json"):
        paragraphs = [
            {
                "context": passage,
                "qas": [
                    {
                        "id": row_id,
                        "question": question,
                        "answers": [{"text": t, "answer_start": s} for t, s in answers],
                    }
                ],
            }
            for row_id, question, passage, answers in rows
        ]
        (tmp_path / name).write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
        return tmp_path / name

    return write


@pytest.fixture
def server(monkeypatch):
    """A loopback server. Each request joins `requests`, and takes the next of `replies`.

    A reply is a status, a body, a stated length and perhaps headers, or a function that gives them.
    """
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self)
            reply = httpd.replies.pop(0)
            status, body, length, *headers = reply() if callable(reply) else reply
            self.send_response(status)
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.replies, httpd.url = [], f"http://127.0.0.1:{httpd.server_port}"
        httpd.requests = []
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()
