"""The step benchmark against PyTorch, on stand-in data and an encoder with random weights."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.steps import run
from benchmarks.steps.workloads import Workload
from debias_jax.data import generated

_TINY_BERT = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
_SHORT_PASSAGES = {"data.train": "generated:facts:train", "runtime.max_shapes": 1}


def measure(scratch: Path, *, small: bool) -> Iterator[tuple[str, object]]:
    if not (small or torch.cuda.is_available()):
        sys.exit("PyTorch finds no GPU, so a comparison would say nothing. Install its GPU build.")
    encoder = scratch / "bert"
    batches = 2 if small else 24
    _write_encoder(encoder, _TINY_BERT if small else {})
    pairs = {"data.train": f"{generated.PREFIX}mnli:train", "data.dev": None}
    questions = _SHORT_PASSAGES if small else {"data.train": f"{generated.PREFIX}squad:train"}
    workloads = {
        "bert_mnli": Workload(str(encoder), batches, keys=pairs),
        "bidaf_squad": Workload("bidaf", batches, "squad", keys=questions),
    }
    for name, workload in workloads.items():
        bfloat16 = not (small or workload.is_recurrent)
        flags = argparse.Namespace(data_dir=None, rounds=2, bfloat16=bfloat16, compile_peer=False)
        yield name, run.measure(name, workload, flags, with_penalty=False)


def _write_encoder(folder: Path, sizes: dict[str, int]) -> None:
    """BERT-base, but for `sizes`. Each of the stand-ins' words is one piece."""
    from transformers import BertConfig, BertModel

    BertModel(BertConfig.from_dict(sizes)).save_pretrained(folder)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *generated.vocabulary()]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
