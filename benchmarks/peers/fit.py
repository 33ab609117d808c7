"""Fine-tunes a classifier on a table. Given a shortcut's column, it also trains a debiased one."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import BertTokenizer

from benchmarks.peers import classifier, loop, tables


def shortcut_evidence(values: list[str], classes: np.ndarray) -> np.ndarray:
    """`log p(class | value) - log p(class)`, out of fold."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    cues = np.array(values)[:, None] == np.unique(values)
    log_probs = cross_val_predict(LogisticRegression(), cues, classes, method="predict_log_proba")
    return log_probs - np.log(np.bincount(classes) / len(classes))


def fine_tune(
    flags: argparse.Namespace, tokens: classifier.Tokens, classes: np.ndarray, bias: np.ndarray
) -> Any:
    """Trains in a product with the bias, which is zero for a plain model."""
    torch.manual_seed(0)
    model = classifier.load(flags.encoder, num_labels=bias.shape[1])
    gold = torch.as_tensor(classes, device=loop.DEVICE)
    offsets = torch.as_tensor(bias, dtype=torch.float32, device=loop.DEVICE)

    def loss(rows: np.ndarray) -> Tensor:
        logits = model(**tokens.batch(rows)).logits
        return functional.cross_entropy(logits + offsets[rows], gold[rows])

    loop.train(
        model,
        loss,
        tokens.lengths,
        epochs=flags.epochs,
        batch_size=flags.batch_size,
        learning_rate=flags.learning_rate,
    )
    return model


def main(flags: argparse.Namespace) -> None:
    loop.tune()
    files = tables.read(flags.train), tables.read(flags.dev)
    labels = sorted({row["label"] for row in files[0]})
    classes, dev_classes = (np.array([labels.index(r["label"]) for r in rows]) for rows in files)
    tokenizer = BertTokenizer.from_pretrained(flags.encoder)
    tokens, dev_tokens = (
        classifier.Tokens(tokenizer, [row["text"] for row in rows], max_tokens=flags.max_tokens)
        for rows in files
    )
    biases = {"none": np.zeros((len(classes), len(labels)))}
    if flags.shortcut:
        values = [row[flags.shortcut] for row in files[0]]
        biases["bias_product"] = shortcut_evidence(values, classes)
    scores = {}
    for method, bias in biases.items():
        model = fine_tune(flags, tokens, classes, bias)
        scores[method] = classifier.accuracy(model, dev_tokens, dev_classes)
        model.config.id2label = dict(enumerate(labels))
        model.config.label2id = {label: number for number, label in enumerate(labels)}
        model.save_pretrained(flags.output / method)
        tokenizer.save_pretrained(flags.output / method)
        del model
    print(json.dumps(scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--encoder", required=True, help="a BERT's hub name or folder")
    parser.add_argument("--shortcut", metavar="COLUMN")
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--learning_rate", type=float, default=3e-4)
    parser.add_argument("--max_tokens", type=int, default=256)
    main(parser.parse_args())
