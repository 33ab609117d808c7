import errno
import os
import resource
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from debias_jax.errors import UserError
from debias_jax.storage import locks
from debias_jax.storage.files import no_more_open_than, write_text


@pytest.fixture
def public():
    """A folder that anyone may enter, which pytest's own are not, under the usual umask."""
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "output_mode"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o400, 0o600), (0o700, 0o644, 0o600)],
)
def test_outputs_are_as_private_as_the_most_private_input(
    public, folder_mode, file_mode, output_mode
):
    (public / "data").mkdir(folder_mode)
    (public / "data/train.xlsx").touch(file_mode)
    (public / "test.csv").touch()
    inputs = [public / "test.csv", f"{public}/data/train.xlsx::Sheet", "squad:dev", None]
    with no_more_open_than(inputs), ThreadPoolExecutor(1) as pool:
        pool.submit(write_text, public / "run/out", "").result()
    write_text(public / "later", "")
    assert (mode(public / "run/out"), mode(public / "later")) == (output_mode, 0o644)


@pytest.mark.parametrize("before", [0o600, 0o640, 0o444])
def test_a_replaced_output_keeps_its_mode(public, before):
    (public / "out").touch(before)
    write_text(public / "out", "new")
    assert (mode(public / "out"), (public / "out").read_text()) == (before, "new")


def test_a_limit_on_size_is_named_and_costs_nothing_that_was_saved(tmp_path):
    write_text(tmp_path / "out", "old")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, hard))
    try:
        with pytest.raises(UserError, match=r"out could not be written.*ulimit -f"):
            write_text(tmp_path / "out", "x" * 2_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_read_only_workdir_is_named_with_its_cause(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "")

    monkeypatch.setattr(Path, "mkdir", refuse)
    with (
        pytest.raises(UserError, match=r"run could not be written \(Read-only file system\)"),
        locks.lock(tmp_path / "run"),
    ):
        pass
