import json
import shutil

import chex
import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

import debias_jax
from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.vocabulary import knows
from debias_jax.errors import UserError
from debias_jax.models.pretrained import convert_weights, weight_names
from debias_jax.models.transformer import Encoder, EncoderConfig, TransformerClassifier
from debias_jax.storage import hub

CONFIG = EncoderConfig("bert", 9, 16, 2, layers=1, width=4, heads=2, inner_width=6)


def checkpoint():
    random = np.random.default_rng(0)
    names = weight_names(CONFIG)
    return {
        name.removeprefix("bert."): random.normal(size=shape).astype(np.float32)
        for _, name, shape in names
    }


def test_the_prefix_and_the_old_names_make_no_difference():
    old = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in checkpoint().items()
    }
    chex.assert_trees_all_equal(
        convert_weights(old, CONFIG, "x"), convert_weights(checkpoint(), CONFIG, "x")
    )


@pytest.mark.parametrize("replacement", [{}, {"encoder.layer.0.output.dense.bias": np.zeros(3)}])
def test_a_missing_or_misshapen_weight_is_named(replacement):
    weights = checkpoint()
    del weights["encoder.layer.0.output.dense.bias"]
    with pytest.raises(UserError, match=r"encoder\.layer\.0\.output\.dense\.bias"):
        convert_weights(weights | replacement, CONFIG, "x")


@pytest.fixture
def folder(tmp_path):
    sizes = {"vocab_size": 9, "max_position_embeddings": 16, "num_hidden_layers": 1}
    sizes |= {"hidden_size": 4, "num_attention_heads": 2, "intermediate_size": 6}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"} | sizes))
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nno\nyes\n.\n##s\n")
    save_file(checkpoint(), tmp_path / "model.safetensors")
    return tmp_path


def test_a_folder_loads_without_the_hub(folder):
    featurizer = TokenFeaturizer.for_encoder(str(folder), 16, ())
    inputs = featurizer.encode([("No.", "Yes")]).collate(np.array([0]), (7,))
    assert featurizer.config == CONFIG
    assert inputs.ids.tolist() == [[2, 5, 7, 3, 6, 3, 0]]
    assert inputs.segments.tolist() == [[0, 0, 0, 0, 1, 1, 0]]
    shapes = jax.eval_shape(
        TransformerClassifier(Encoder(CONFIG), 3).init, jax.random.key(0), inputs
    )
    del shapes["params"]["output"], shapes["params"]["pooler"]
    params = convert_weights(hub.load_weights(folder), CONFIG, "x")
    chex.assert_trees_all_equal_shapes(params, shapes["params"])


@pytest.mark.parametrize("architecture", ["gpt2", "unheard_of"])
def test_an_unsupported_architecture_is_named(folder, architecture):
    (folder / "config.json").write_text(json.dumps({"model_type": architecture}))
    with pytest.raises(UserError, match=f"architecture {architecture} is not supported"):
        TokenFeaturizer.for_encoder(str(folder), 16, ())


def edit(file, **changes):
    written = (json.loads(file.read_text()) if file.exists() else {}) | changes
    file.write_text(json.dumps({key: value for key, value in written.items() if value is not None}))


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": None}, "no key model_type"),
        ("config.json", {"hidden_size": "wide"}, "cannot read its config.json.*hidden_size"),
        ("tokenizer.json", {"model": 3}, "cannot read its tokenizer"),
        (
            "tokenizer_config.json",
            {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "basic"},
            "BertJapaneseTokenizer exists only as Python code",
        ),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(folder, file, changes, cause):
    edit(folder / file, **changes)
    with pytest.raises(UserError, match=cause):
        TokenFeaturizer.for_encoder(str(folder), 16, ())


def test_lower_casing_a_cased_vocabulary_brings_a_warning_whose_remedy_works(folder, caplog):
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nbath\nBath\n")
    hub.load_tokenizer(folder)
    assert '{"do_lower_case": false}' in caplog.text
    caplog.clear()
    edit(folder / "tokenizer_config.json", do_lower_case=False)
    assert hub.load_tokenizer(folder).encode("Bath").tokens[1] == "Bath"
    assert not caplog.text


@pytest.fixture
def cached(folder, tmp_path_factory, monkeypatch):
    """The local cache of a stand-in for the hub, which serves `folder` under any name."""
    cached = tmp_path_factory.mktemp("hub")

    def snapshot_download(name, allow_patterns, local_files_only=False):
        for pattern in () if local_files_only else allow_patterns:
            for file in folder.glob(pattern):
                shutil.copy(file, cached)
        return str(cached)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return cached


def test_a_cache_without_the_tokenizer_is_completed(folder, cached):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(folder / name, cached)
    assert TokenFeaturizer.for_encoder("some/bert", 16, ()).tokenizer.token_to_id("yes") == 6


@pytest.mark.parametrize("changes", [{"model_type": "gpt2"}, {"hidden_act": "mish"}])
def test_an_unsupported_model_is_refused_before_its_weights_are_downloaded(folder, cached, changes):
    edit(folder / "config.json", **changes)
    with pytest.raises(UserError, match="not supported"):
        TokenFeaturizer.for_encoder("some/model", 16, ())
    assert [file.name for file in cached.iterdir()] == ["config.json"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, "not supported"),
        ({"architectures": ["BertForMaskedLM"]}, "neither a classifier nor a reader"),
        ({"architectures": ["BertForSequenceClassification"], "num_labels": 1}, "regression"),
    ],
)
def test_load_refuses_a_model_before_its_weights_are_downloaded(folder, cached, changes, cause):
    edit(folder / "config.json", **changes)
    with pytest.raises(UserError, match=cause):
        debias_jax.load("some/model")
    assert [file.name for file in cached.iterdir()] == ["config.json"]


def test_a_reader_whose_config_names_no_class_is_known_by_its_weights(folder, cached):
    head = {"qa_outputs.weight": np.ones((2, 4), "f"), "qa_outputs.bias": np.ones(2, "f")}
    save_file(checkpoint() | head, folder / "model.safetensors")
    assert debias_jax.load("some/reader").labels == ()


def test_asking_whether_an_encoder_knows_a_text_downloads_no_weights(cached):
    assert knows("some/bert", ["No."])
    assert not (cached / "model.safetensors").exists()
