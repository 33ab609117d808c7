"""`predict`'s job in ONNX Runtime. Its model is converted beforehand, by `to_onnx`."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from benchmarks.peers import tables

_BATCH = 32


def main(flags: argparse.Namespace) -> None:
    rows, config = tables.read(flags.input), json.loads((flags.model / "config.json").read_text())
    tokenizer = Tokenizer.from_file(str(flags.model / "tokenizer.json"))
    tokenizer.enable_truncation(json.loads((flags.model / "limit.json").read_text()))
    tokenizer.no_padding()
    texts = [text.ids for text in tokenizer.encode_batch_fast([row["text"] for row in rows])]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(flags.model / "model.onnx", options)

    logits = np.zeros((len(rows), len(config["id2label"])))
    order = np.argsort([len(text) for text in texts])
    for batch in np.split(order, range(_BATCH, len(order), _BATCH)):
        ids = np.zeros((len(batch), len(texts[batch[-1]])), np.int64)
        for padded, row in zip(ids, batch, strict=True):
            padded[: len(texts[row])] = texts[row]
        logits[batch] = session.run(None, {"ids": ids, "mask": (ids > 0).astype(np.int64)})[0]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    labels = [config["id2label"][str(number)] for number in range(logits.shape[1])]
    tables.write_predictions(flags.output, rows, labels, odds / odds.sum(axis=1, keepdims=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "input", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    main(parser.parse_args())
