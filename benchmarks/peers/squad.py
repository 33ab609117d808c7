"""BiDAF with learned-mixin +H on SQuAD, at the sizes of `squad_adv:small`."""

import argparse
import collections
import json
import re
import string
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import loop, questions, recurrent
from benchmarks.peers.questions import Question
from benchmarks.peers.recurrent import MASKED

_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_CHARS, _MAX_SPAN, _LSTM_WIDTH, _ENTROPY_WEIGHT = 10, 17, 48, 2.0
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def embedder_for(words: list[str]) -> recurrent.Embedder:
    """A word's vector is the mean of its pieces' rows in an encoder's table."""
    tokenizer = Tokenizer.from_file(hf_hub_download(_VECTORS, "tokenizer.json"))
    tokenizer.no_padding()
    with safe_open(hf_hub_download(_VECTORS, "model.safetensors"), "pt") as file:
        table = file.get_tensor("embeddings.word_embeddings.weight")
    table = table - table.mean(0)
    pieces = [word.ids for word in tokenizer.encode_batch_fast(words, add_special_tokens=False)]
    starts = torch.tensor([0, *map(len, pieces[:-1])]).cumsum(0)
    flat = torch.tensor([piece for word in pieces for piece in word])
    vectors = functional.embedding_bag(flat, table / table.std(), starts)
    codes = np.array(words, f"U{_MAX_CHARS}").view(np.int32).reshape(len(words), -1)
    spellings = torch.from_numpy(np.where(codes < 256, codes, 256 + codes % 256))
    forms = torch.from_numpy(np.unique([word.lower() for word in words], return_inverse=True)[1])
    return recurrent.Embedder(vectors, spellings, filters=24, forms=forms)


class Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pools = nn.ModuleList([nn.Linear(width, 50), nn.Linear(width, 50)])
        self.output = nn.Linear(100, 1)

    def forward(self, states: tuple[Tensor, ...], texts: tuple[Tensor, ...]) -> Tensor:
        pooled = [
            pool(values).masked_fill(words[..., None] == 0, MASKED).max(1).values
            for pool, values, words in zip(self.pools, states, texts, strict=True)
        ]
        return functional.softplus(self.output(torch.cat(pooled, -1).relu()))


def inputs(batch: list[Question]) -> tuple[Tensor, Tensor]:
    return loop.pad([q.ids for q in batch]), loop.pad([q.passage.ids for q in batch])


def passage_lengths(split: list[Question]) -> np.ndarray:
    return np.array([len(question.passage.ids) for question in split])


def train(model: recurrent.BiDAF, split: list[Question], epochs: float, seed: int) -> None:
    gate, bias = Gate(2 * _LSTM_WIDTH), questions.tfidf_bias(split)

    def loss(rows: np.ndarray) -> Tensor:
        batch = [split[row] for row in rows]
        texts = inputs(batch)
        logits, states = model.read(*texts)
        gated = gate(states, texts)[..., None] * loop.pad([bias[row] for row in rows])
        gated = gated.masked_fill(texts[1][..., None] == 0, MASKED).log_softmax(1)
        entropy = -(gated.exp() * gated).sum(1).mean()
        gold = loop.pad([question.span for question in batch])
        return functional.cross_entropy(logits + gated, gold) + _ENTROPY_WEIGHT * entropy

    loop.train(
        nn.ModuleList([model, gate]),
        loss,
        passage_lengths(split),
        epochs=epochs,
        batch_size=32,
        learning_rate=4e-3,
        warmup=0.03,
        clip_norm=5.0,
        weight_decay=0.0,
        seed=seed,
    )


def f1(answer: str, gold: str) -> float:
    said, meant = (
        re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()
        for text in (answer, gold)
    )
    shared = (collections.Counter(said) & collections.Counter(meant)).total()
    return 2 * shared / max(len(said) + len(meant), 1)


@torch.inference_mode()
def score(model: recurrent.BiDAF, split: list[Question]) -> float:
    total = 0.0
    for rows in loop.by_length(np.arange(len(split)), passage_lengths(split)):
        batch = [split[row] for row in rows]
        starts, ends = model(*inputs(batch)).unbind(-1)
        ends = functional.pad(ends, (0, _MAX_SPAN), value=MASKED).unfold(1, _MAX_SPAN + 1, 1)
        best = (starts[..., None] + ends).flatten(1).argmax(1).tolist()
        for question, place in zip(batch, best, strict=True):
            first, length = divmod(place, _MAX_SPAN + 1)
            offsets = question.passage.offsets
            answer = question.passage.text[offsets[first, 0] : offsets[first + length, 1]]
            total += max(f1(answer, gold) for gold in question.answers)
    return 100 * total / len(split)


def main(flags: argparse.Namespace) -> None:
    loop.tune()
    torch.manual_seed(flags.seed)
    vocabulary = {"": 0}
    training, dev = questions.read(flags.train, vocabulary), questions.read(flags.dev, vocabulary)
    model = recurrent.BiDAF(embedder_for(list(vocabulary)), _LSTM_WIDTH, 0.1, residual=True)
    train(model, training, flags.epochs, flags.seed)
    flags.output.mkdir(parents=True, exist_ok=True)
    torch.save({"words": list(vocabulary), "model": model.state_dict()}, flags.output / "model.pt")
    print(json.dumps({"f1": score(model, dev)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--epochs", type=float, default=1.5)
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
