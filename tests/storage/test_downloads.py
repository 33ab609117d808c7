import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from debias_jax.storage import downloads
from debias_jax.storage.downloads import DownloadError, download

HALF = 1 << 20
BODY = b"[" + random.Random(0).randbytes(2 * HALF - 1)
SHA256 = hashlib.sha256(BODY).hexdigest()
CUT_OFF = 200, BODY[:HALF], len(BODY), {"ETag": '"1"'}


def rest(body=BODY):
    stated = f"bytes {HALF}-{len(body) - 1}/{len(body)}"
    return 206, body[HALF:], None, {"ETag": '"1"', "Content-Range": stated}


@pytest.fixture
def fetch(server, tmp_path):
    """Downloads from these replies, and returns the file's bytes."""

    def run(*replies, checksum=None):
        server.replies = list(replies)
        download(f"{server.url}/set", tmp_path / "set.json", checksum)
        assert [path.name for path in tmp_path.iterdir()] == ["set.json"]
        return (tmp_path / "set.json").read_bytes()

    return run


@pytest.fixture
def interrupted(fetch, monkeypatch):
    """Half of the file, which an earlier command fetched."""
    monkeypatch.setattr(downloads, "_RETRIES", 0)
    with pytest.raises(DownloadError, match="cut off"):
        fetch(CUT_OFF)


def test_a_download_that_is_cut_off_goes_on(fetch):
    assert fetch(CUT_OFF, rest()) == BODY


@pytest.mark.usefixtures("interrupted")
def test_a_later_command_goes_on_where_one_stopped(fetch, server):
    assert fetch((200, BODY, None), rest(), checksum=SHA256) == BODY
    assert server.requests[-1].headers["Range"] == f"bytes={HALF}-"


@pytest.mark.usefixtures("interrupted")
def test_a_later_command_starts_again_if_there_is_no_checksum(fetch, server):
    assert fetch((200, b"[another version]", None)) == b"[another version]"
    assert server.requests[-1].headers["Range"] is None


@pytest.mark.usefixtures("interrupted")
def test_a_rest_that_does_not_fit_is_thrown_away(fetch):
    with pytest.raises(DownloadError, match="SHA-256"):
        fetch((200, BODY, None), rest(BODY[::-1]), checksum=SHA256)
    assert fetch((200, BODY, None), checksum=SHA256) == BODY


def test_two_commands_fetch_a_file_once(server, tmp_path, monkeypatch):
    one_waits = threading.Event()
    monkeypatch.setattr("debias_jax.storage.locks._log.info", lambda *_: one_waits.set())
    server.replies = [lambda: one_waits.wait(60) and (200, BODY, None)] * 2
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(download, [server.url] * 2, [tmp_path / "set.json"] * 2))
    assert len(server.requests) == 1
    assert (tmp_path / "set.json").read_bytes() == BODY
