"""A checkpoint runs as `transformers` runs it, or is refused with the cause."""

import json
import random
import sys

import chex
import jax
import numpy as np
import pytest
import transformers
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from debias_jax.architectures.checkpoint import load_checkpoint
from debias_jax.architectures.partly_frozen import PartlyFrozenModel
from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.transformer import ClassifierArchitecture, ReaderArchitecture
from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError
from debias_jax.models.family import Head
from debias_jax.models.pretrained import READER_HEAD
from debias_jax.parts import Corpus
from debias_jax.settings import ReaderSettings, TransformerSettings
from debias_jax.storage import hub
from debias_jax.tasks.classification import ClassificationTask
from tests.tiny_models import (
    TINY,
    bert_weights,
    edit,
    our_logits,
    save_bert,
    their_logits,
    torch_model,
)

TEXTS = ["a b", "A c [SEP] d", "ab zed b", "a b c d " * 9 + "d d a", "c " * 400 + "a b d"]
SPECIAL = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
ONES = np.ones(4, np.float32)


@pytest.fixture
def folder(tmp_path):
    return save_bert(tmp_path / "model")


def random_tokenizer(draw, padding_id):
    """A word-piece, byte-level or word-level tokenizer, with random settings."""
    tokens = ["[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdA", "##b", "Ġ", "Ġa", "Ġb"]
    tokens.insert(padding_id, "[PAD]")
    ids = {token: number for number, token in enumerate(tokens)}
    settings = SPECIAL | {
        "model_max_length": draw.choice([11, 20]),
        "truncation_side": draw.choice(["left", "right"]),
        "padding_side": draw.choice(["left", "right"]),
        "split_special_tokens": draw.random() < 0.4,
    }
    if draw.random() < 0.5:
        segments = draw.choice([[], ["token_type_ids"]])
        settings["model_input_names"] = ["input_ids", *segments, "attention_mask"]
    kind, flag = draw.choice(["pieces", "bytes", "words"]), draw.random() < 0.5
    if kind == "pieces":
        return transformers.BertTokenizer(ids, do_lower_case=flag, **settings)
    if kind == "bytes":
        ends = {"bos_token": "[CLS]", "eos_token": "[SEP]"}
        merges = [("Ġ", "a"), ("Ġ", "b")]
        return transformers.RobertaTokenizer(ids, merges, add_prefix_space=flag, **settings | ends)
    backend = Tokenizer(models.WordLevel(ids, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.BertProcessing(*((t, ids[t]) for t in ("[SEP]", "[CLS]")))
    backend.enable_truncation(5)
    backend.enable_padding(length=30)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **settings)


def assert_agrees(checkpoint, folder, rows, logits, mask):
    import torch

    purpose = "QuestionAnswering" if checkpoint.is_reader else "SequenceClassification"
    auto_class = getattr(transformers, f"AutoModelFor{purpose}")
    model = auto_class.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if getattr(model.config, "type_vocab_size", 0) == 1:  # PyTorch fails on a second token type.
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    for row, ours, real in zip(rows, logits, mask, strict=True):
        ours = ours[:, real] if checkpoint.is_reader else ours
        np.testing.assert_allclose(ours, their_logits(model, tokenizer, row), rtol=0, atol=1e-4)
    return model.config


@pytest.mark.torch
@pytest.mark.parametrize("seed", range(2 * len(TINY)))
def test_what_transformers_saves_gives_its_logits_and_so_does_the_export(seed, tmp_path):
    import torch

    draw = random.Random(seed)
    model_type, options = list(TINY.values())[seed // 2]
    labels = () if seed % 2 else tuple(draw.sample("abcdefghijkl", draw.choice([1, 2, 3, 12])))
    head = Head("SequenceClassification", len(labels)) if labels else READER_HEAD
    if labels:
        options = options | {"id2label": dict(enumerate(labels))}
    model = torch_model(model_type, options, head, seed)
    model.to(draw.choice([torch.float32, torch.float16, torch.bfloat16, torch.float64]))
    saved, export = tmp_path / "saved", tmp_path / "export"
    model.save_pretrained(saved, max_shard_size=draw.choice(["1KB", "1GB"]))
    tokenizer = random_tokenizer(draw, model.config.pad_token_id)
    tokenizer.add_tokens(draw.choice([[], ["zed"]]))
    tokenizer.save_pretrained(saved)
    is_paired = not labels or draw.random() < 0.6
    rows = [(text, draw.choice(TEXTS[:4])) if is_paired else (text,) for text in TEXTS]

    checkpoint = load_checkpoint(str(saved))
    assert checkpoint.labels == labels
    logits, mask = our_logits(checkpoint, rows)
    assert_agrees(checkpoint, saved, rows, logits, mask)

    class Task(ClassificationTask):
        is_multi_label = len(labels) in (1, 12)

    checkpoint.featurizer.save(tmp_path / "assets")
    featurizer = TokenFeaturizer.load(tmp_path / "assets")
    checkpoint.architecture.export(checkpoint.params, Task(labels=labels), featurizer, export)
    config = assert_agrees(checkpoint, export, rows, logits, mask)
    assert featurizer.encode(rows).lengths[:, 0].tolist() == mask.sum(axis=1).tolist()
    if labels:
        assert config.problem_type.startswith("multi" if Task.is_multi_label else "single")
    assert not any(str(tmp_path) in file.read_text("utf-8") for file in export.glob("*.json"))


@pytest.mark.torch
@pytest.mark.parametrize(
    ("family", "beside", "options"),
    [
        ("bert", True, {}),
        ("bert", False, {"use_dora": True, "bias": "all", "fan_in_fan_out": True}),
        ("roberta", False, {"use_rslora": True, "target_modules": ["word_embeddings", "key"]}),
        ("distilbert", False, {"target_modules": ["q_lin", "lin1"], "lora_bias": True}),
        ("bert", False, {"rank_pattern": {"query": 3}, "alpha_pattern": {r"1\..*value": 1}}),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_gives_pefts_logits(family, beside, options, tmp_path):
    import peft
    import torch

    base = tmp_path / "base"
    adapter = base if beside else tmp_path / "adapter"
    model = torch_model(*TINY[family], Head("SequenceClassification", 3))
    tokenizer = random_tokenizer(random.Random(0), model.config.pad_token_id)
    tokenizer.save_pretrained(base)
    if beside or family != "bert":
        model.save_pretrained(base)
    else:
        model.bert.config.num_labels = 2
        model.bert.save_pretrained(base)
    model.name_or_path = str(base)
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", r=2, **options)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(adapter, save_embedding_layers=family == "roberta")

    checkpoint = load_checkpoint(str(adapter))
    rows = [(text,) for text in TEXTS]
    expected = [their_logits(model, tokenizer, row) for row in rows]
    np.testing.assert_allclose(our_logits(checkpoint, rows)[0], expected, rtol=0, atol=1e-4)
    start = ClassifierArchitecture(checkpoint.architecture.options).pretrained(
        Corpus({}, ()), checkpoint.featurizer
    )
    chex.assert_trees_all_equal(start["encoder"], checkpoint.params["encoder"])


@pytest.mark.parametrize(
    ("changes", "module", "cause"),
    [
        ({"peft_type": "IA3"}, "pooler.dense", "peft_type=IA3"),
        ({"init_lora_weights": "pissa"}, "pooler.dense", "init_lora_weights=pissa"),
        ({"layer_replication": [[0, 1], [0, 1]]}, "pooler.dense", "layer_replication"),
        ({}, "encoder.layer.7.output.dense", "layer.7.output.dense do not fit"),
        ({}, "encoder.layer.0.output.dense", "layer.0.output.dense do not fit"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused(folder, changes, module, cause):
    edit(folder / "adapter_config.json", **{"peft_type": "LORA"} | changes)
    name = f"base_model.model.bert.{module}"
    tensors = {f"{name}.lora_A.weight": ONES[None], f"{name}.lora_B.weight": ONES[:, None]}
    save_file(tensors, folder / "adapter_model.safetensors")
    with pytest.raises(UserError, match=cause):
        load_checkpoint(str(folder))


def test_only_the_weights_file_that_transformers_reads_counts(folder):
    def bias():
        return load_checkpoint(str(folder)).params["output"]["bias"].tolist()

    first, second = (bert_weights(seed=seed) for seed in (0, 1))
    save_file(second, folder / "model_1.safetensors")
    index = dict.fromkeys(second, "model_1.safetensors")
    edit(folder / "model.safetensors.index.json", weight_map=index)
    assert bias() == first["classifier.bias"].tolist()
    edit(folder / "config.json", transformers_weights="model_1.safetensors")
    assert bias() == second["classifier.bias"].tolist()
    edit(folder / "config.json", transformers_weights=None)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert bias() == second["classifier.bias"].tolist()
    (folder / "model_1.safetensors").unlink()
    with pytest.raises(UserError, match=r"there is no model_1\.safetensors"):
        bias()
    (folder / "model.safetensors.index.json").unlink()
    with pytest.raises(UserError, match=r"\.bin file are not read"):
        bias()


def test_old_names_and_harmless_leftovers_make_no_difference(tmp_path):
    folder = save_bert(tmp_path, READER_HEAD, architectures=None)
    expected = load_checkpoint(str(folder))
    weights = {
        name.removeprefix("bert.").replace("m.weight", "m.gamma").replace("m.bias", "m.beta"): array
        for name, array in bert_weights(READER_HEAD).items()
    }
    weights |= dict.fromkeys(["pooler.dense.bias", "cls.predictions.bias"], ONES)
    save_file(weights | {"embeddings.position_ids": np.arange(16)}, folder / "model.safetensors")
    assert expected.is_reader
    chex.assert_trees_all_equal(load_checkpoint(str(folder)).params, expected.params)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"project.weight": ONES}, r"lacks: project\.weight"),
        ({"bert.encoder.layer.1.output.dense.bias": ONES}, r"lacks: bert\.encoder\.layer\.1"),
        ({"bert.pooler.dense.weight": np.ones((4, 4), np.int8)}, "quantised"),
        ({"bert.pooler.dense.bias": None}, r"pooler\.dense\.bias is missing"),
        ({"bert.pooler.dense.bias": ONES[:3]}, r"pooler\.dense\.bias has shape"),
    ],
)
def test_weights_of_another_model_are_refused(folder, changes, cause):
    weights = {name: w for name, w in (bert_weights() | changes).items() if w is not None}
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(UserError, match=cause):
        load_checkpoint(str(folder))


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config", {"model_type": None}, "no key model_type"),
        ("config", {"model_type": "unheard_of"}, "architecture unheard_of is not supported"),
        ("config", {"hidden_size": "wide"}, "cannot read its config.json.*hidden_size"),
        ("config", {"is_causal": True}, "is_causal=True is not supported"),
        ("config", {"architectures": ["MeanBertForSequenceClassification"]}, "from MeanBert"),
        ("config", {"auto_map": {"AutoModelForSequenceClassification": "a.B"}}, "code of its own"),
        ("config", {"quantization_config": {"load_in_8bit": True}}, "quantised"),
        ("config", {"id2label": {"0": "same", "1": "same"}}, "repeats a name"),
        ("config", {"transformers_weights": "../model.safetensors"}, "outside the model's folder"),
        ("tokenizer", {"model": 3}, "cannot read its tokenizer"),
        ("tokenizer_config", {"auto_map": {"AutoTokenizer": ["a.B", None]}}, "code"),
        (
            "tokenizer_config",
            {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "basic"},
            "BertJapaneseTokenizer exists only as Python code",
        ),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(folder, file, changes, cause):
    edit(folder / f"{file}.json", **changes)
    with pytest.raises(UserError, match=cause):
        load_checkpoint(str(folder))


@pytest.mark.parametrize(
    ("outputs", "problem", "activation"),
    [
        (1, None, "sigmoid"),
        (2, None, None),
        (2, "single_label_classification", "softmax"),
        (2, "multi_label_classification", "sigmoid"),
    ],
)
def test_the_activation_is_what_the_config_determines(tmp_path, outputs, problem, activation):
    save_bert(tmp_path, Head("SequenceClassification", outputs), problem_type=problem)
    assert load_checkpoint(str(tmp_path)).activation == activation


def test_the_token_limit_is_the_models_and_cut_rows_are_counted(folder, monkeypatch):
    edit(folder / "config.json", max_position_embeddings=700)
    monkeypatch.delitem(sys.modules, "transformers")  # As in a command, which starts a subprocess.
    texts = TokenFeaturizer.for_model(hub.find(str(folder))).encode(
        [("no " * 600,), ("no " * 800,)]
    )
    assert (texts.lengths[:, 0].tolist(), texts.truncated) == ([602, 700], 1)


def test_an_added_token_with_no_embedding_is_refused_only_where_it_occurs(folder):
    (folder / "added_tokens.json").write_text(json.dumps({"maybe": 9}))
    featurizer = load_checkpoint(str(folder)).featurizer
    assert featurizer.encode([("No.", "Yes")]).ids[0].tolist() == [2, 5, 7, 3, 6, 3]
    with pytest.raises(UserError, match="token maybe"):
        featurizer.encode([("maybe",)])


def test_lower_casing_a_cased_vocabulary_brings_a_warning_whose_remedy_works(folder, caplog):
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nbath\nBath\n")
    load_checkpoint(str(folder))
    assert '{"do_lower_case": false}' in caplog.text
    caplog.clear()
    edit(folder / "tokenizer_config.json", do_lower_case=False)
    assert load_checkpoint(str(folder)).featurizer.tokenizer.encode("Bath").tokens[1] == "Bath"
    assert not caplog.text


@pytest.mark.parametrize(("outputs", "trained_layers"), [(2, None), (2, 1), (1, None)])
def test_a_kept_head_gives_the_originals_answers(tmp_path, outputs, trained_layers):
    name = str(save_bert(tmp_path, Head("SequenceClassification", outputs)))
    rows = [("no yes .",), ("yes",)]
    expected, _ = our_logits(load_checkpoint(name), rows)

    options = TransformerSettings(
        encoder=name, max_tokens=16, keep_head=True, trained_layers=trained_layers
    )
    architecture = ClassifierArchitecture(options)
    task = ClassificationTask(labels=architecture.kept_labels(None))
    corpus = Corpus({"train": Split("rows", [TextExample("", row) for row in rows])}, task.labels)
    featurizer = architecture.new_featurizer(corpus)
    model = PartlyFrozenModel(architecture, task, featurizer, corpus)
    inputs = model.inputs(task.encode(corpus.train, featurizer)).texts.collate(np.arange(2), (5,))
    found = jax.jit(model.module.apply)({"params": model.pretrained()}, inputs).logits
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_a_head_is_kept_only_for_its_own_task(tmp_path):
    checkpoint = load_checkpoint(str(save_bert(tmp_path, READER_HEAD)))
    options = TransformerSettings(encoder=str(tmp_path), keep_head=True)
    reader = ReaderArchitecture(options, ReaderSettings())
    start = reader.pretrained(Corpus({}, ()), checkpoint.featurizer)
    chex.assert_trees_all_equal(start, checkpoint.params)
    corpus = Corpus({}, ("a", "b", "c"))
    with pytest.raises(UserError, match="is a reader"):
        ClassifierArchitecture(options).pretrained(corpus, checkpoint.featurizer)
