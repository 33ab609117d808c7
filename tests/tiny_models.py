"""Tiny checkpoints of each encoder family, and their logits here and in PyTorch."""

import json

import jax
import numpy as np
import transformers  # Once it is imported, no subprocess is started to read a config.
from safetensors.numpy import save_file

from debias_jax.models import pretrained
from debias_jax.models.family import EncoderConfig, Head
from debias_jax.tasks.classification import ClassificationTask

SIZES = {"vocab_size": 30, "max_position_embeddings": 24, "num_hidden_layers": 2}
SIZES |= {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}
DEBERTA_V3 = {"relative_attention": True, "position_biased_input": False, "share_att_key": True}
DEBERTA_V3 |= {"pos_att_type": "p2c|c2p", "norm_rel_ebd": "layer_norm", "position_buckets": 6}
MODERNBERT = {"local_attention": 6, "pad_token_id": 0, "local_rope_theta": 50.0}
MODERNBERT |= {"num_hidden_layers": 3, "global_attn_every_n_layers": 2}
BIASES = dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True)
TINY = {
    "bert": ("bert", {}),
    "distilbert": ("distilbert", {"hidden_dim": 12}),
    "roberta": ("roberta", {"type_vocab_size": 1}),
    "xlm-roberta": ("xlm-roberta", {"type_vocab_size": 1, "pad_token_id": 2}),
    "deberta-v3": ("deberta-v2", DEBERTA_V3 | {"max_relative_positions": 12}),
    "modernbert": ("modernbert", MODERNBERT),
    "modernbert-mean": ("modernbert", MODERNBERT | BIASES | {"classifier_pooling": "mean"}),
}

BERT = EncoderConfig("bert", 9, 16, 2, layers=1, width=4, heads=2, inner_width=6)
CLASSIFIER = Head("SequenceClassification", 2)


def bert_weights(head=CLASSIFIER, seed=0):
    normal = np.random.default_rng(seed).standard_normal
    names = pretrained.weight_names(BERT, head)
    return {name: normal(shape, np.float32) for _, name, shape in names}


def save_bert(folder, head=CLASSIFIER, seed=0, **changes):
    """A one-layer BERT, written without PyTorch."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "bert", "architectures": [f"BertFor{head.purpose}"]}
    config |= {"vocab_size": 9, "max_position_embeddings": 16, "num_hidden_layers": 1}
    config |= {"hidden_size": 4, "num_attention_heads": 2, "intermediate_size": 6}
    (folder / "config.json").write_text("{}")
    edit(folder / "config.json", **config | {"num_labels": head.outputs} | changes)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nno\nyes\n.\n##s\n")
    save_file(bert_weights(head, seed), folder / "model.safetensors")
    return folder


def edit(file, **changes):
    """Sets keys in a JSON file, and deletes those that are set to None."""
    written = (json.loads(file.read_text()) if file.exists() else {}) | changes
    file.write_text(json.dumps({key: value for key, value in written.items() if value is not None}))


def torch_model(model_type, options, head, seed=0):
    """A `transformers` model with large weights and biases, so that every term matters."""
    import torch

    config = transformers.AutoConfig.for_model(
        model_type, **{"num_labels": head.outputs} | SIZES | options
    )
    model = getattr(transformers, f"AutoModelFor{head.purpose}").from_config(config).eval()
    torch.manual_seed(seed)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def our_logits(checkpoint, rows):
    """A checkpoint's logits for some texts or pairs, and the mask of their tokens."""
    texts = checkpoint.featurizer.encode(rows)
    inputs = texts.collate(np.arange(len(rows)), texts.extent(np.arange(len(rows))))
    task = ClassificationTask(labels=checkpoint.labels)
    module = checkpoint.architecture.module(task, checkpoint.featurizer)
    output = jax.jit(module.apply)({"params": checkpoint.params}, inputs)
    return np.asarray(output.logits), inputs.mask


def their_logits(model, tokenizer, row):
    """PyTorch's logits for one text or pair, tokenized as a pipeline does it."""
    inputs = tokenizer(*row, truncation=True, return_tensors="pt")
    return np.squeeze([logits.detach().numpy()[0] for logits in model(**inputs).values()])
