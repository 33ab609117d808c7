"""The GFLOP of a peer's dense layers in one forward pass: two for each weight and real token."""

import csv
import json
import re
from pathlib import Path

from debias_jax.storage import hub

PASSES_IN_TRAINING = 3
"""The backward pass has two products for each forward one."""


def of_encoder(name: str, table: Path, max_tokens: int = 512) -> float:
    files = hub.find(name)
    config, tokenizer = files.config, files.tokenizer().tokenizer
    tokenizer.enable_truncation(max_tokens)
    with table.open(newline="", encoding="utf-8") as file:
        texts = [r.get("text") or (r["premise"], r["hypothesis"]) for r in csv.DictReader(file)]
    width = config["hidden_size"]
    weights = config["num_hidden_layers"] * width * (4 * width + 2 * config["intermediate_size"])
    return 2e-9 * weights * sum(map(len, tokenizer.encode_batch_fast(texts)))


def of_narrow_bidaf(path: Path, embedding: int = 409, width: int = 48) -> float:
    def bilstm(inputs: int) -> int:
        return 2 * 4 * width * (inputs + width)

    def words(text: str) -> int:
        return len(re.findall(r"\w+|[^\w\s]", text))

    per_passage_word = bilstm(embedding) + 8 * width * 2 * width + 2 * bilstm(2 * width)
    return 2e-9 * sum(
        per_passage_word * words(passage["context"]) + bilstm(embedding) * words(row["question"])
        for passage in json.loads(path.read_bytes())["data"][0]["paragraphs"]
        for row in passage["qas"]
    )
