"""Real encoders with each plain head, exported and loaded in PyTorch."""

import shutil

import jax
import numpy as np
import pytest

from debias_jax.config import load_settings
from debias_jax.data.examples import QAExample, Split, TextExample
from debias_jax.parts import Corpus
from debias_jax.runs.resolve import resolve

PAIRS = [("Who owns the café?", "Ada has owned it since 1990."), ("No.", "Yes")]
LABELS = ("bad", "good", "so-so")


@pytest.mark.hub
@pytest.mark.torch
@pytest.mark.parametrize(
    ("config", "encoder"),
    [
        ("hans_bert", "google/bert_uncased_L-2_H-128_A-2"),
        ("squad_adv", "distilbert/distilbert-base-uncased"),
        ("hans_bert", "distilbert/distilroberta-base"),
        ("squad_adv", "answerdotai/ModernBERT-base"),
        ("squad_adv", "FacebookAI/xlm-roberta-base"),
    ],
)
def test_an_export_gives_the_same_logits_in_pytorch(config, encoder, tmp_path):
    import transformers

    keys = {"model": "transformer", "transformer.encoder": encoder, "transformer.max_tokens": 384}
    settings, reads = load_settings(config, keys), config == "squad_adv"
    examples = [QAExample("", *pair) if reads else TextExample("", pair) for pair in PAIRS]
    corpus = Corpus({"train": Split("pairs", examples)}, () if reads else LABELS)
    components = resolve(settings).with_labels(corpus.labels, 2)
    task, featurizer = components.task, components.architecture.new_featurizer(corpus)
    model, rows = components.architecture.module(task, featurizer), np.arange(len(PAIRS))
    texts = task.encode(examples, featurizer).texts
    inputs = texts.collate(rows, texts.extent(rows))

    draw = np.random.default_rng(0)
    shapes = jax.eval_shape(model.init, jax.random.key(0), inputs)["params"]
    del shapes["encoder"]
    params = jax.tree.map(lambda leaf: draw.normal(0, 0.02, leaf.shape).astype(np.float32), shapes)
    params |= components.architecture.pretrained(corpus, featurizer)
    assert components.architecture.export(params, task, featurizer, tmp_path)
    ours = jax.jit(model.apply)({"params": params}, inputs).logits

    purpose = "QuestionAnswering" if reads else "SequenceClassification"
    theirs = getattr(transformers, f"AutoModelFor{purpose}").from_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    batch = tokenizer(*map(list, zip(*PAIRS, strict=True)), padding=True, return_tensors="pt")
    outputs = [logits.detach().numpy() for logits in theirs(**batch).values()]
    shutil.rmtree(tmp_path)  # It can hold a gigabyte.
    if reads:
        difference = np.abs(ours - np.stack(outputs, axis=1)).max(axis=1)[inputs.mask].max()
    else:
        difference = np.abs(ours - outputs[0]).max()
        assert tuple(theirs.config.id2label.values()) == LABELS
    print(f"{purpose}: logits {difference:.0e}")
    assert difference < 1e-4
