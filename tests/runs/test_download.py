import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from debias_jax.config import load_settings
from debias_jax.data.catalogue import CATALOGUE, Download
from debias_jax.models.pretrained import weight_names
from debias_jax.models.transformer import EncoderConfig
from debias_jax.runs.download import required_files
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.train import train

MINI_LM = "hub:sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def _only_loopback(server, monkeypatch, tmp_path):
    """The catalogue's files come from `server`, and the hub's from the folder `snapshot`."""
    for name, entry in CATALOGUE.items():
        wanted = Download(f"{server.url}/{name}", entry.download.filename)
        monkeypatch.setitem(CATALOGUE, name, entry._replace(download=wanted))

    def snapshot_download(name, **_):
        return (tmp_path / "snapshot").resolve(strict=True)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def snapshot(tmp_path):
    """A tiny tagger as the hub's cache has it: a folder of links."""
    blobs, links = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    sizes = {"vocab_size": 7, "max_position_embeddings": 512, "num_hidden_layers": 1}
    sizes |= {"hidden_size": 4, "num_attention_heads": 2, "intermediate_size": 6}
    described = {"model_type": "bert", "id2label": {"0": "O", "1": "B-LOC"}}
    (blobs / "config.json").write_text(json.dumps(described | sizes))
    (blobs / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nin\noslo\n")
    config = EncoderConfig("bert", 7, 512, 2, layers=1, width=4, heads=2, inner_width=6)
    shapes = {name: shape for _, name, shape in weight_names(config)}
    shapes |= {"classifier.weight": (2, 4), "classifier.bias": (2,)}
    normal = np.random.default_rng(0).standard_normal
    save_file({k: normal(v, np.float32) for k, v in shapes.items()}, blobs / "model.safetensors")
    links.mkdir()
    for blob in blobs.iterdir():
        (links / blob.name).symlink_to(blob)
    return links


@pytest.mark.parametrize(
    "keys",
    [{"bias": "position"}, {"model": "transformer", "bias": "ner"}],
    ids=["vectors", "encoder and tagger"],
)
def test_a_moved_folder_is_all_that_a_run_needs(cli, server, snapshot, write_squad, tmp_path, keys):
    rows = [(str(n), "Where is it?", f"Ship {n} is in Oslo.", [("Oslo", 13)]) for n in range(8)]
    (tmp_path / "mine").mkdir()
    body = write_squad(rows, "mine/train-v1.1.json").read_bytes()
    server.replies = [(200, body, None)] * 3
    keys = keys | {"train.holdout": "0", "train.batch_size": "4"}
    flags = [
        "download",
        "--config=squad_adv:small",
        *(f"--config.{k}={v}" for k, v in keys.items()),
    ]
    assert cli(*flags, f"--output={tmp_path}/made", f"--data_dir={tmp_path}/mine")[0] == 0
    assert len(server.requests) == 3

    moved = (tmp_path / "made").rename(tmp_path / "moved")
    for folder in (snapshot, tmp_path / "blobs", tmp_path / "mine"):
        shutil.rmtree(folder)
    assert cli(*flags, f"--output={moved}")[0] == 0
    prepared = Preparer(moved).prepare(load_settings("squad_adv:small", keys))
    assert bool(prepared.model.pretrained()) == ("model" in keys)
    assert prepared.encoded.keys() == {"train", "dev", "add_sent", "add_one_sent"}
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("config", "keys", "beyond_the_data"),
    [
        ("hans_bert", {}, ["hub:google-bert/bert-base-uncased", "fasttext:crawl"]),
        ("triviaqa_cp:small", {}, [MINI_LM, "hub:dslim/bert-base-NER", "trec:train"]),
        (
            "robust_qa",
            {"train.only_unsolved": "True"},
            ["hub:distilbert/distilbert-base-uncased", MINI_LM],
        ),
        (
            "vqa_cp",
            {"data.train": __file__},
            ["glove:6b", "bottom_up:trainval", "vqa:question_types"],
        ),
        ("triviaqa_cp:demo", {}, ["generated:vectors:32"]),
    ],
)
def test_a_config_needs_what_its_parts_read(config, keys, beyond_the_data):
    settings = load_settings(config, keys)
    data = {source.partition("[")[0] for source in settings.sources}
    assert set(required_files(settings)) == data | set(beyond_the_data)


def test_a_config_needs_what_its_stages_read(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from debias_jax import parts\n"
        "stage = parts.Stage('teacher', {'transformer.encoder': 'some/teacher'})\n"
        "taught = parts.Method.of(lambda z, t: t.cross_entropy(z), stages=(stage,))\n"
    )
    settings = load_settings("hans_bert", {"method": f"{tmp_path}/mine.py:taught"})
    assert "hub:some/teacher" in required_files(settings)


def test_a_users_own_file_is_named_and_a_misspelt_source_is_refused(cli, write_squad, tmp_path):
    flags = "download", "--config=squad_adv:demo", f"--output={tmp_path}/made"
    status, _, error = cli(*flags, f"--config.data.dev={write_squad([])}")
    assert (status, "squad.json is not read from a data directory" in error) == (0, True)
    status, _, error = cli(*flags, "--config.data.dev=squad:devv")
    assert (status, "Did you mean squad:dev" in error) == (2, True)


@pytest.mark.slow
def test_a_resumed_run_does_not_fetch_the_vectors_that_it_holds(server, tmp_path):
    vectors = tmp_path / "crawl-300d-2M.vec"
    vectors.write_text("2 2\nthe 1 0\na 0 1\n")
    keys = {"words.vectors": "fasttext:crawl", "train.steps": 1, "method": "none"}
    settings, folder = load_settings("hans_coattention:demo", keys), RunFolder(tmp_path / "run")
    first = Preparer(tmp_path)
    train(settings, folder.path, first)
    before = first.prepare(settings).biases["train"][0].values
    vectors.unlink()
    shutil.rmtree(tmp_path / "cache")
    server.replies = [(404, b"", None)]
    resumed = Preparer(tmp_path).prepare(settings, folder)
    assert "train" in resumed.encoded
    np.testing.assert_array_equal(before, resumed.biases["train"][0].values)
