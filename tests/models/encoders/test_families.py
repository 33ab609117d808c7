"""Each family against `transformers`: logits and gradients."""

import dataclasses
import functools
import json
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from debias_jax.architectures.partly_frozen import PartlyFrozenModel, with_frozen
from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.transformer import ClassifierArchitecture
from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError
from debias_jax.models import encoders, pretrained
from debias_jax.models.encoders.deberta_v2 import DebertaConfig, distance_rows
from debias_jax.models.family import model_types
from debias_jax.models.transformer import (
    Encoder,
    TokenInputs,
    TransformerClassifier,
    TransformerReader,
)
from debias_jax.parts import Corpus
from debias_jax.settings import TransformerSettings
from debias_jax.storage import hub
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.training.setup import optimizer
from tests.tiny_models import SIZES, TINY, torch_model

PAST_THE_WINDOW = (
    "The ferry left the harbour at seven, half an hour late, because a lorry full of apples had "
    "stalled on the ramp. Most passengers went straight to the café, whose owner has worked this "
    "route since 1990. She says that winter crossings are the best: nobody hurries, the soup sells "
    "out, and regulars bring their own mugs. Near the lighthouse the wind turned north, so the "
    "captain slowed down and asked everyone to stay inside. Two children counted seals through a "
    "salty window while their father mended a bicycle chain. By noon the island was in sight, grey "
    "and low, with smoke rising from a single chimney behind the old customs house."
)
LABELS = ("bad", "good", "so-so")
CLASSIFIER, READER = pretrained.Head("SequenceClassification", 3), pretrained.READER_HEAD


def their_logits(model, inputs):
    import torch

    ids, segments, mask = (torch.as_tensor(array).long() for array in inputs)
    types = {"token_type_ids": segments} if getattr(model.config, "type_vocab_size", 0) > 1 else {}
    logits = list(model(ids, attention_mask=mask, **types).values())
    return logits[0] if len(logits) == 1 else torch.stack(logits, axis=1)


def compare(theirs, config, head, inputs):
    """Asserts equal logits and gradients."""
    import torch

    weights = {name: tensor.numpy() for name, tensor in theirs.state_dict().items()}
    params = pretrained.convert_weights(weights, config, "theirs", head)
    model = TransformerClassifier(Encoder(config, first_only=True), head.outputs)
    real = np.ones((len(inputs.mask), head.outputs), bool)
    if head == READER:
        model, real = TransformerReader(Encoder(config)), np.stack([inputs.mask] * 2, axis=1)
    direction = real * np.random.default_rng(0).normal(size=real.shape).astype(np.float32)

    def project(params, inputs):
        logits = model.apply({"params": params}, inputs).logits
        return jnp.sum(logits * direction), logits

    grads, logits = jax.jit(jax.grad(project, has_aux=True))(params, inputs)
    expected = their_logits(theirs, inputs)
    (expected * torch.as_tensor(direction)).sum().backward()
    difference = np.abs(logits - expected.detach().numpy())[real].max()

    grads, parameters = flatten_dict(grads, sep="/"), dict(theirs.named_parameters())
    names = pretrained.weight_names(config, head)
    assert {name for _, name, _ in names} == set(parameters)
    errors = {}
    for ours, name, _ in names:
        if not ours.endswith("key/bias"):  # Its true gradient is zero, so both sides hold rounding.
            wanted = parameters[name].grad.numpy()
            error = np.asarray(grads[ours]) - (wanted.T if ours.endswith("kernel") else wanted)
            errors[ours] = np.linalg.norm(error) / np.linalg.norm(wanted)
    print(f"{head.purpose}: logits {difference:.0e}, gradients {max(errors.values()):.0e}")
    assert difference < 1e-4
    assert not {name: error for name, error in errors.items() if not error < 1e-3}


def check_tiny_model(model_type, options, head):
    theirs = torch_model(model_type, options, head)
    random, mask = np.random.default_rng(0), np.arange(20) < np.array([[20], [9], [2]])
    inputs = TokenInputs(
        random.integers(3, 30, mask.shape), random.integers(2, size=mask.shape), mask
    )
    config = pretrained.encoder_config(theirs.config.to_dict(), model_type)
    compare(theirs, config, head, inputs)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("family", "head"),
    [*((family, CLASSIFIER) for family in TINY), ("bert", READER), ("modernbert", READER)],
    ids=lambda value: getattr(value, "purpose", value),
)
def test_random_weights_give_pytorchs_logits_and_gradients(family, head):
    check_tiny_model(*TINY[family], head)


def test_every_family_is_tested():
    assert {model_type for model_type, _ in TINY.values()} == set(model_types())


def save_encoder(family, folder):
    """A checkpoint with random weights, whose words are the letters."""
    model_type, options = TINY[family]
    (folder / "config.json").write_text(json.dumps({"model_type": model_type} | SIZES | options))
    names = pretrained.weight_names(pretrained.encoder_config(hub.find(str(folder)).config, family))
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.5, shape).astype(np.float32) for _, name, shape in names}
    save_file(weights, folder / "model.safetensors")
    pieces = ["[CLS]", "[PAD]", "[UNK]", "[SEP]", *"abcdefgh"]
    tokenizer = Tokenizer(models.WordLevel({p: at for at, p in enumerate(pieces)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')


@functools.partial(jax.jit, static_argnums=0)
def adam_step(loss, params):
    adam = optimizer("adam", optax.constant_schedule(0.1), weight_decay=0.01)
    updates, _ = adam.update(jax.grad(loss)(params), adam.init(params), params)
    return optax.apply_updates(params, updates)


@pytest.mark.parametrize(
    ("family", "layers"),
    [("roberta", 1), ("modernbert-mean", 1), ("deberta-v3", 1), ("deberta-v3", 9)],
)
def test_frozen_states_give_the_whole_models_logits(family, layers, tmp_path):
    save_encoder(family, tmp_path)
    options = TransformerSettings(encoder=str(tmp_path), max_tokens=16, trained_layers=layers)
    architecture, task = (
        ClassifierArchitecture(options),
        ClassificationTask(labels=LABELS, num_text_fields=2),
    )
    pairs = [("a b c d e f g h", "h g f a"), ("b", "c"), ("c a b", "d d")]
    corpus = Corpus({"train": Split("pairs", [TextExample("", pair) for pair in pairs])}, LABELS)
    featurizer, rows = architecture.new_featurizer(corpus), np.arange(len(pairs))
    trainable = PartlyFrozenModel(architecture, task, featurizer, corpus)
    encoded = task.encode(corpus.train, featurizer)
    pieces, states = (e.texts.collate(rows, (16,)) for e in (encoded, trainable.inputs(encoded)))

    @jax.jit
    def upper(params):
        return trainable.module.apply({"params": params}, states).logits

    random = np.random.default_rng(1)
    shapes = jax.eval_shape(trainable.module.init, jax.random.key(0), states)["params"]
    start = jax.tree.map(lambda leaf: random.normal(size=leaf.shape).astype(np.float32), shapes)
    trained = start | trainable.pretrained()
    if (family, layers) == ("deberta-v3", 1):  # Both halves read its table of distances.
        trained = adam_step(lambda params: upper(params)[:, 0].sum(), trained)
    expected = upper(trained)
    trainable.save(tmp_path / "assets")
    whole = jax.jit(architecture.module(task, featurizer).apply)
    found = whole({"params": with_frozen(trained, tmp_path / "assets")}, pieces).logits
    assert np.ptp(expected, axis=0).max() > 1e-3
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.torch
def test_the_manuals_recipe_adds_a_family_in_one_file(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/models.md").read_text("utf-8")
    name, code = re.search(r"encoders/(\w+)\.py`.*?```python\n(.*?)```", page, re.S).groups()
    with pytest.raises(UserError, match="not supported"):
        pretrained.encoder_config({"model_type": name}, "x")
    (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.setattr(encoders, "__path__", [*encoders.__path__, str(tmp_path)])
    check_tiny_model(name, {"embedding_size": 8}, CLASSIFIER)
    del sys.modules[f"{encoders.__name__}.{name}"]


@pytest.mark.torch
def test_debertas_real_buckets_are_pytorchs():
    import torch
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    distances, config = np.arange(-600, 600), DebertaConfig("deberta-v2", 9, 512, 0, 1, 4, 2, 6)
    buckets = make_log_bucket_position(torch.as_tensor(distances), 256, 512)
    assert distance_rows(distances, config).tolist() == (buckets + 256).clamp(0, 511).tolist()


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("roberta", "is_decoder", True),
        ("deberta-v3", "conv_kernel_size", 3),
        ("deberta-v3", "position_buckets", -1),
        ("deberta-v3", "share_att_key", False),
        ("modernbert", "layer_types", ["sliding_attention"] * 3),
        ("modernbert", "rope_scaling", {"rope_type": "linear", "factor": 2.0}),
    ],
)
def test_a_variant_that_is_not_implemented_is_refused(family, key, value, tmp_path):
    model_type, options = TINY[family]
    written = {"model_type": model_type} | SIZES | options | {key: value}
    (tmp_path / "config.json").write_text(json.dumps(written))
    with pytest.raises(UserError, match=f"{key[:5]}.* is not supported"):
        pretrained.encoder_config(hub.find(str(tmp_path)).config, "x")


@pytest.mark.hub
@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("google/bert_uncased_L-2_H-128_A-2", 2),
        ("distilbert/distilbert-base-uncased", 1),
        ("distilbert/distilroberta-base", 1),
        ("answerdotai/ModernBERT-base", 2),
    ],
)
def test_real_tokenizers_and_lower_layers_give_pytorchs_logits_and_gradients(name, layers):
    """The upper layers repeat the lower ones' code, so they would add only time."""
    import torch
    import transformers

    files = hub.find(name)
    featurizer = TokenFeaturizer.for_model(files)
    weights = files.weights()
    start = pretrained.initial_params(weights, featurizer.config, name, reader=False)
    pairs = [(PAST_THE_WINDOW, "Everyone likes the café."), ("No.", "Yes")]
    rows = np.arange(len(pairs))
    texts = featurizer.encode(pairs)
    inputs = texts.collate(rows, texts.extent(rows))
    assert inputs.mask.shape[1] > getattr(featurizer.config, "window", 0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder)
    assert [tokenizer(*pair)["input_ids"] for pair in pairs] == [
        texts.ids[r].tolist() for r in rows
    ]

    hub_config = transformers.AutoConfig.from_pretrained(files.folder, num_labels=3)
    if hasattr(hub_config, "layer_types"):
        hub_config.layer_types = hub_config.layer_types[:layers]
    hub_config.num_hidden_layers = layers
    torch.manual_seed(0)
    auto_class = transformers.AutoModelForSequenceClassification
    theirs = auto_class.from_pretrained(files.folder, config=hub_config).eval()
    table = theirs.get_input_embeddings().weight.detach().numpy()
    assert np.array_equal(start["encoder"]["pieces"]["embedding"], table)
    compare(theirs, dataclasses.replace(featurizer.config, layers=layers), CLASSIFIER, inputs)
