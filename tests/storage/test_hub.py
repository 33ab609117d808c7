"""Models from a loopback hub, through the hub's own client."""

import functools
import hashlib
import http.server
import json
import shutil
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from debias_jax.architectures.checkpoint import load_checkpoint
from debias_jax.architectures.transformer import ClassifierArchitecture
from debias_jax.architectures.vocabulary import knows
from debias_jax.errors import UserError
from debias_jax.parts import Corpus
from debias_jax.settings import TransformerSettings
from debias_jax.storage import hub, hub_conversion
from tests.tiny_models import bert_weights, edit, save_bert

NAME = "some/bert"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.requests.append(path)
        owner, model, action, revision, *file = [
            *path.removeprefix("/api/models").split("/"),
            "",
            "",
        ][1:]
        revisions = server.models.get(f"{owner}/{model}")
        if not revisions:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        commit = revision if revision in revisions else list(revisions)[-1]
        files = revisions[commit]
        if action == "tree":
            tree = [
                {"type": "file", "path": name, "size": len(body), "oid": sha1(body)}
                for name, body in files.items()
            ]
            return self.reply(200, json.dumps(tree).encode())
        if action != "resolve":
            siblings = [{"rfilename": name} for name in files]
            info = {"id": f"{owner}/{model}", "sha": commit, "siblings": siblings}
            return self.reply(200, json.dumps(info).encode())
        if server.is_gated:
            return self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        body = files[file[0]]
        is_cut = server.cuts_weights and file[0].endswith(".safetensors")
        return self.reply(200, body, {"X-Repo-Commit": commit, "ETag": sha1(body)}, is_cut)

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body, headers=(), is_cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:20] if is_cut else body)

    def log_message(self, *_):
        pass


class Hub(http.server.ThreadingHTTPServer):
    is_gated = cuts_weights = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.models = {}
        self.requests = []

    def push(self, folder, name=NAME):
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        commit = sha1(b"".join(files.values()))
        self.models.setdefault(name, {})[commit] = files
        return commit

    def go_offline(self):
        self.shutdown()
        self.server_close()

    @property
    def sent_weights(self):
        return any(path.endswith(".safetensors") for path in self.requests)


def sha1(body):
    return hashlib.sha1(body).hexdigest()


def only_to(allowed, connect=socket.create_connection):
    def create_connection(address, *args, **options):
        if tuple(address) != allowed:
            pytest.fail(f"A request for {address} would leave the loopback hub.")
        return connect(address, *args, **options)

    return create_connection


@pytest.fixture(autouse=True)
def remote(tmp_path, monkeypatch):
    with Hub() as server:
        url = f"http://127.0.0.1:{server.server_port}"
        options = {"endpoint": url, "cache_dir": tmp_path / "hub_cache", "token": False}
        download = functools.partial(huggingface_hub.snapshot_download, **options)
        monkeypatch.setattr("huggingface_hub.snapshot_download", download)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("socket.create_connection", only_to(server.server_address))
        huggingface_hub.close_session()  # Its open connections lead elsewhere.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
        huggingface_hub.close_session()


@pytest.fixture
def folder(tmp_path):
    return save_bert(tmp_path / "model")


def has_weights_of(seed, params):
    expected = bert_weights(seed=seed)["bert.embeddings.LayerNorm.bias"]
    return np.array_equal(params["encoder"]["norm"]["bias"], expected)


def test_a_new_revision_is_used_and_the_cache_serves_offline(remote, folder):
    for seed in (0, 1):
        commit = remote.push(save_bert(folder, seed=seed))
        checkpoint = load_checkpoint(NAME)
        assert has_weights_of(seed, checkpoint.params)
        assert checkpoint.origin == {"source": NAME, "commit": commit}
    remote.go_offline()
    assert has_weights_of(1, load_checkpoint(NAME).params)
    with pytest.raises(UserError, match="not in the cache, and the hub did not supply it"):
        load_checkpoint("some/other")


def test_a_run_keeps_the_commit_that_it_recorded(remote, folder):
    commit = remote.push(folder)
    architecture = ClassifierArchitecture(TransformerSettings(encoder=NAME))
    inputs = architecture.describe_inputs(None)
    assert inputs["transformer.encoder"]["commit"] == commit
    remote.push(save_bert(folder, seed=1))
    resumed = architecture.pinned(inputs)
    assert resumed.describe_inputs(None) == inputs != architecture.describe_inputs(None)
    assert has_weights_of(0, resumed.pretrained(Corpus({}, ()), load_checkpoint(NAME).featurizer))


def test_a_folders_hash_follows_the_files_that_count(folder):
    def sha256():
        return hub.find(str(folder)).sha256()

    first = sha256()
    (folder / "README.md").write_text("A model.")
    assert sha256() == first
    save_bert(folder, seed=1)
    assert sha256() != first


def test_one_command_asks_once(remote, folder):
    commit = remote.push(folder)
    with hub.resolving_once():
        hub.find(NAME)
        remote.push(save_bert(folder, seed=1))
        remote.requests.clear()
        assert (hub.find(NAME).commit, remote.requests) == (commit, [])


def test_a_failure_gives_its_cause(remote, folder, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(UserError, match="no such model"):
        load_checkpoint(NAME)
    remote.push(folder)
    remote.is_gated = True
    with pytest.raises(UserError, match="is a gated model"):
        load_checkpoint(NAME)
    remote.is_gated = False
    remote.cuts_weights = True
    with pytest.raises(UserError, match="download was cut off"):
        load_checkpoint(NAME)
    remote.cuts_weights = False
    assert has_weights_of(0, load_checkpoint(NAME).params)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, "gpt2 is not supported"),
        ({"hidden_act": "mish"}, "mish is not supported"),
        ({"architectures": ["BertForMaskedLM"]}, "neither a classifier nor a reader"),
        ({"problem_type": "regression"}, "regression"),
    ],
)
def test_a_model_is_refused_before_its_weights_are_downloaded(remote, folder, changes, cause):
    remote.push(save_bert(folder, **changes))
    with pytest.raises(UserError, match=cause):
        load_checkpoint(NAME)
    assert not remote.sent_weights


def test_asking_whether_an_encoder_knows_a_text_downloads_no_weights(remote, folder):
    remote.push(folder)
    assert knows(NAME, ["No."])
    assert not remote.sent_weights


def test_a_gathered_adapter_and_its_sharded_base_run_offline(remote, folder, tmp_path):
    (folder / "model.safetensors").rename(folder / "part.safetensors")
    index = dict.fromkeys(bert_weights(), "part.safetensors")
    edit(folder / "model.safetensors.index.json", weight_map=index)
    base_commit = remote.push(folder)
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    edit(adapter / "adapter_config.json", peft_type="LORA", base_model_name_or_path=NAME)
    head = {"base_model.model.classifier.bias": np.array([1, 2], np.float32)}
    save_file(head, adapter / "adapter_model.safetensors")
    remote.push(adapter, "some/adapter")
    online = hub.find("some/adapter")
    assert online.origin()["base"] == {"source": NAME, "commit": base_commit}
    sha256 = online.sha256()

    data_dir = tmp_path / "data"
    hub.gather("some/adapter", None, data_dir)
    remote.go_offline()
    shutil.rmtree(tmp_path / "hub_cache")
    checkpoint = load_checkpoint("some/adapter", data_dir)
    assert has_weights_of(0, checkpoint.params)
    assert checkpoint.params["output"]["bias"].tolist() == [1, 2]
    assert checkpoint.origin["sha256"] == sha256
    assert knows(NAME, ["No."], data_dir)


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    """The commands that are started, as in a new process with an empty cache."""
    started, popen = [], subprocess.Popen
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub_cache"))
    monkeypatch.setattr(hub_conversion, "_started", {})
    monkeypatch.delitem(sys.modules, "transformers", raising=False)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or popen(*a, **k))
    return started


def test_a_model_that_is_read_ahead_is_converted_once_and_the_hub_is_not_asked(
    remote, folder, conversions
):
    remote.push(folder)
    for unknown in (NAME, "generated:vectors:32", "~nobody_at_all/model"):
        hub.read_ahead(unknown, None)
    assert not conversions
    assert not remote.requests
    files = hub.find(NAME)
    remote.requests.clear()
    hub.read_ahead(NAME, None)
    assert len(conversions) == 1
    assert files.config["model_type"] == "bert"
    hub.read_ahead(NAME, None)
    assert len(conversions) == 1
    assert not remote.requests


def test_a_model_that_changes_after_it_was_read_ahead_is_read_again(folder, conversions):
    hub.read_ahead(str(folder), None)
    (ahead,) = hub_conversion._started.values()
    ahead.communicate()
    edit(folder / "config.json", hidden_dropout_prob=0.35)
    assert hub.find(str(folder)).config["hidden_dropout_prob"] == 0.35
