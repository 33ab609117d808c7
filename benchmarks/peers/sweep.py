"""Three methods by several seeds on MNLI with a planted digit, as in `mnli_synthetic:small`."""

import argparse
import itertools
import json
import multiprocessing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertTokenizer

from benchmarks.peers import classifier, loop, tables

METHODS = ("none", "bias_product", "learned_mixin_h")
_LABELS = ("entailment", "contradiction", "neutral")
_AGREEMENT, _ENTROPY_WEIGHT = 0.8, 0.01


class Pairs(classifier.Tokens):
    """Each hypothesis starts with a digit, whose token is swapped in place for each run."""

    def __init__(self, tokenizer: BertTokenizer, path: Path) -> None:
        rows = tables.read(path)
        premises, hypotheses = [r["premise"] for r in rows], [f"0 {r['hypothesis']}" for r in rows]
        super().__init__(tokenizer, premises, hypotheses, max_tokens=128)
        self.classes = np.array([_LABELS.index(row["label"]) for row in rows])
        self._digit_ids = np.array(tokenizer.convert_tokens_to_ids(["0", "1", "2"]))

    def plant(self, agreement: float, random: np.random.Generator) -> np.ndarray:
        """Returns the digits, which name the row's class this often."""
        count = len(self.classes)
        digits = (
            self.classes + (random.random(count) > agreement) * random.integers(1, 3, count)
        ) % 3
        for ids, segments, token in zip(
            self.ids, self.segments, self._digit_ids[digits], strict=True
        ):
            ids[segments.argmax()] = token
        return digits


def run_cell(
    flags: argparse.Namespace, train: Pairs, dev: Pairs, method: str, seed: int
) -> dict[str, float]:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    digits, counts = train.plant(_AGREEMENT, random), np.full((3, 3), 1e-6, np.float32)
    np.add.at(counts, (digits, train.classes), 1)
    bias = torch.as_tensor(counts[digits], device=loop.DEVICE).log().log_softmax(-1)
    gold = torch.as_tensor(train.classes, device=loop.DEVICE)
    model = classifier.load(flags.encoder, num_labels=3)
    gate = nn.Linear(model.config.hidden_size, 1)

    def loss(rows: np.ndarray) -> Tensor:
        hidden = model.bert(**train.batch(rows)).pooler_output
        logits = model.classifier(model.dropout(hidden))
        if method == "none":
            return functional.cross_entropy(logits, gold[rows])
        if method == "bias_product":
            return functional.cross_entropy(logits + bias[rows], gold[rows])
        gated = (functional.softplus(gate(hidden)) * bias[rows]).log_softmax(-1)
        entropy = -(gated.exp() * gated).sum(-1).mean()
        return functional.cross_entropy(logits + gated, gold[rows]) + _ENTROPY_WEIGHT * entropy

    both = nn.ModuleList([model, gate])
    loop.train(both, loss, train.lengths, epochs=1, batch_size=64, learning_rate=3e-4, seed=seed)
    model.save_pretrained(flags.output / f"{method}-{seed}")
    scores = {}
    for split, agreement in (("dev", _AGREEMENT), ("ood", 1 / 3)):
        dev.plant(agreement, random)
        scores[f"{method}/{split}"] = classifier.accuracy(model, dev, dev.classes)
    return scores


def main(flags: argparse.Namespace) -> None:
    loop.tune()
    tokenizer = BertTokenizer.from_pretrained(flags.encoder)
    train, dev = Pairs(tokenizer, flags.train), Pairs(tokenizer, flags.dev)
    cells = [(flags, train, dev, m, seed) for seed in range(flags.seeds) for m in METHODS]
    if flags.processes == 1 or loop.DEVICE.type == "cuda":
        results = list(itertools.starmap(run_cell, cells))
    else:  # Forked workers import nothing again.
        with multiprocessing.get_context("fork").Pool(
            flags.processes, torch.set_num_threads, [1]
        ) as pool:
            results = pool.starmap(run_cell, cells, chunksize=1)
    means: dict[str, float] = {}
    for name, score in itertools.chain.from_iterable(result.items() for result in results):
        means[name] = means.get(name, 0) + score / flags.seeds
    print(json.dumps(means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--encoder", required=True, help="a BERT's hub name or folder")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=1, help="if several, a thread each")
    main(parser.parse_args())
