"""Converts a BERT classifier for ONNX Runtime, with that library's own fusions."""

import argparse
import json
import shutil
from pathlib import Path

import torch
from onnxruntime.transformers import optimizer
from transformers import BertTokenizer

from benchmarks.peers import classifier


def main(flags: argparse.Namespace) -> None:
    model = classifier.load(str(flags.model)).cpu().eval()
    flags.output.mkdir(parents=True)
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(flags.model / name, flags.output)
    limit = BertTokenizer.from_pretrained(flags.model).model_max_length
    (flags.output / "limit.json").write_text(json.dumps(limit))
    path, ids = str(flags.output / "model.onnx"), torch.tensor([[1, 2, 3], [1, 2, 0]])
    axes = {name: {0: "rows", 1: "tokens"} for name in ("ids", "mask")}
    inputs = ids, (ids > 0).long()
    torch.onnx.export(model, inputs, path, input_names=list(axes), dynamic_axes=axes, dynamo=False)
    heads, width = model.config.num_attention_heads, model.config.hidden_size
    fused = optimizer.optimize_model(path, "bert", heads, width)
    fused.save_model_to_file(path)
    print(json.dumps(fused.get_fused_operator_statistics()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    main(parser.parse_args())
