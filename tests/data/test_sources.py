import gzip
import hashlib
import socket
import zipfile

import pytest

from debias_jax.data import sources
from debias_jax.data.catalogue import CATALOGUE, Download, Entry
from debias_jax.errors import UserError
from debias_jax.storage import downloads

BODY = b'{"data": []}'
GOOD = (200, BODY, None)


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """No test here can reach past loopback: every catalogue address is replaced by a dead port."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for name, entry in CATALOGUE.items():
            url = f"http://127.0.0.1:{unused.getsockname()[1]}/{entry.download.filename}"
            monkeypatch.setitem(
                CATALOGUE, name, entry._replace(download=entry.download._replace(url=url))
            )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr(downloads, "_RETRIES", 0)
        yield tmp_path / "cache"


def offer(monkeypatch, server, replies, sha256=None):
    server.replies = list(replies)
    entry = Entry(Download(server.url + "/set", "set.json", sha256), ("sets",), ("set.json",))
    monkeypatch.setitem(CATALOGUE, "test:set", entry)


def test_a_download_is_checked_reused_and_cleared(cli, monkeypatch, server):
    offer(monkeypatch, server, [GOOD], hashlib.sha256(BODY).hexdigest())
    for _ in range(2):
        assert sources.locate("test:set", None).path.read_bytes() == BODY
    assert len(server.requests) == 1
    assert cli("cache", "--clear")[0] == 0
    assert sources.is_missing("test:set", None)


@pytest.mark.parametrize(
    ("replies", "sha256", "cause"),
    [
        ([(200, b"\n<!DOCTYPE html><p>Sign in", None)], None, "a web page"),
        ([(403, b"no", None)], None, "answered 403"),
        ([(500, b"no", None)], None, "answered 500"),
        ([GOOD], "0" * 64, "SHA-256"),
        ([GOOD], "0" * 32, "MD5"),
    ],
)
def test_a_bad_download_leaves_nothing(monkeypatch, server, cache_dir, replies, sha256, cause):
    offer(monkeypatch, server, [*replies, GOOD], sha256)
    with pytest.raises(UserError, match=cause):
        sources.locate("test:set", None)
    assert server.replies == [GOOD]
    assert not [path for path in cache_dir.rglob("*") if path.is_file() and path.stat().st_size]


def test_with_no_network_the_error_lists_every_missing_file(cli, tmp_path):
    (tmp_path / "dev-v1.1.json").write_bytes(BODY)
    status, _, error = cli(
        "--config=squad_adv", f"--data_dir={tmp_path}", f"--workdir={tmp_path}/run"
    )
    assert status == 2
    assert f"put them in {tmp_path}" in error
    for name in ("train-v1.1.json", "sample1k-HCVerifyAll.json", "crawl-300d-2M.vec.zip"):
        assert f"{name} from http://" in error
    assert "dev-v1.1.json" not in error


def test_files_whose_host_is_dead_are_asked_for_before_any_download(server, monkeypatch, tmp_path):
    offer(monkeypatch, server, [GOOD])
    (tmp_path / "vqacp_v2_test_questions.json").write_bytes(BODY)
    with pytest.raises(UserError, match="bring your own copy") as error:
        sources.fetch_missing(["test:set", "vqa_cp:test", "bottom_up:trainval"], tmp_path)
    listed = [line.split()[0] for line in str(error.value).splitlines()[1:]]
    assert listed == ["vqa/trainval_36.zip", "vqa/vqacp_v2_test_annotations.json"]
    assert not server.requests


def test_the_data_directory_is_searched_in_known_places_only(tmp_path):
    for folder in ("formats", "mnli"):
        (tmp_path / folder).mkdir()
    (tmp_path / "formats/multinli_1.0_dev_matched.jsonl").write_bytes(b"a sample")
    (tmp_path / "mnli/multinli_1.0_dev_matched.jsonl.gz").write_bytes(gzip.compress(BODY))
    assert sources.locate("mnli:dev", tmp_path).sha256() == hashlib.sha256(BODY).hexdigest()


def test_each_split_finds_its_member_of_the_official_archive(tmp_path):
    path = tmp_path / "multinli_1.0.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("dev_mismatched", "dev_matched", "train"):
            archive.writestr(f"__MACOSX/multinli_1.0/multinli_1.0_{name}.jsonl", "junk")
            archive.writestr(f"multinli_1.0/multinli_1.0_{name}.jsonl", f'"{name}"')
    assert sources.locate("mnli:dev", tmp_path).read_json() == "dev_matched"
    assert sources.locate(str(path), None, like="mnli:train").read_json() == "train"
    member = f"{path}::multinli_1.0_dev_mismatched.jsonl"
    assert sources.locate(member, None).read_json() == "dev_mismatched"
    with pytest.raises(UserError, match="say which of its files"):
        sources.locate(str(path), None)


def test_a_misspelt_catalogue_name_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean squad:train"):
        sources.locate("squad:trian", None)
