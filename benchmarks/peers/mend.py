"""Mends a trained classifier's top layers in a product with a column's bias.

It also scores the original, and trains a control. The frozen layers read each row once.
"""

import argparse
import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertTokenizer

from benchmarks.peers import classifier, loop, tables
from benchmarks.peers.fit import shortcut_evidence

_TRAINED_LAYERS = 2


class Top(nn.Module):
    """A copy of the layers that are trained, and of the head."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        parts = model.bert.encoder.layer[-_TRAINED_LAYERS:], model.bert.pooler, model.classifier
        self.layers, self.pooler, self.classifier = copy.deepcopy(parts)

    def forward(self, rows: list[Tensor]) -> Tensor:
        states = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        mask = loop.pad([np.ones(len(row), bool) for row in rows])[:, None, None]
        for layer in self.layers:
            states = layer(states, mask)
        return self.classifier(self.pooler(states))

    def put_into(self, model: Any) -> None:
        for index, layer in enumerate(self.layers, -_TRAINED_LAYERS):
            model.bert.encoder.layer[index] = layer
        model.bert.pooler, model.classifier = self.pooler, self.classifier


@torch.no_grad()
def frozen_states(model: Any, tokens: classifier.Tokens) -> list[Tensor]:
    found: dict[int, Tensor] = {}
    for rows in loop.by_length(np.arange(len(tokens.lengths)), tokens.lengths):
        batch = tokens.batch(rows)
        states = model.bert.embeddings(batch["input_ids"], batch["token_type_ids"])
        for layer in model.bert.encoder.layer[:-_TRAINED_LAYERS]:
            states = layer(states, batch["attention_mask"][:, None, None])
        found |= {row: own[: tokens.lengths[row]] for row, own in zip(rows, states, strict=True)}
    return [found[row] for row in range(len(found))]


@torch.inference_mode()
def accuracy(top: Top, states: list[Tensor], classes: np.ndarray) -> float:
    batches = loop.by_length(np.arange(len(states)), np.array([len(row) for row in states]))
    answers = torch.cat([top([states[row] for row in rows]).argmax(1) for rows in batches])
    return 100 * float(np.mean(answers.cpu().numpy() == classes[np.concatenate(batches)]))


def trained(
    top: Top, states: list[Tensor], classes: np.ndarray, bias: np.ndarray, rate: float
) -> Top:
    gold = torch.as_tensor(classes, device=loop.DEVICE)
    offsets = torch.as_tensor(bias, dtype=torch.float32, device=loop.DEVICE)

    def loss(rows: np.ndarray) -> Tensor:
        logits = top([states[row] for row in rows])
        return functional.cross_entropy(logits + offsets[rows], gold[rows])

    lengths = np.array([len(row) for row in states])
    loop.train(top, loss, lengths, epochs=1, batch_size=32, learning_rate=rate, weight_decay=0)
    return top


def main(flags: argparse.Namespace) -> None:
    loop.tune()
    files = tables.read(flags.train), tables.read(flags.dev)
    model = classifier.load(flags.model, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    tokenizer, numbers = BertTokenizer.from_pretrained(flags.model), model.config.label2id
    classes, dev_classes = (np.array([numbers[row["label"]] for row in rows]) for rows in files)
    states, dev_states = (
        frozen_states(model, classifier.Tokens(tokenizer, [row["text"] for row in rows]))
        for rows in files
    )
    evidence = shortcut_evidence([row[flags.shortcut] for row in files[0]], classes)
    scores = {"original": accuracy(Top(model).eval(), dev_states, dev_classes)}
    for method, bias in {"none": 0 * evidence, "bias_product": evidence}.items():
        top = trained(Top(model), states, classes, bias, flags.learning_rate)
        scores[method] = accuracy(top, dev_states, dev_classes)
    top.put_into(model)
    model.save_pretrained(flags.output)
    tokenizer.save_pretrained(flags.output)
    print(json.dumps(scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--model", required=True, help="a BERT classifier's folder")
    parser.add_argument("--shortcut", metavar="COLUMN", required=True)
    parser.add_argument("--learning_rate", type=float, default=1e-4)
    main(parser.parse_args())
