"""Mends `unitary/toxic-bert` with `fit`'s defaults, and scores the export in PyTorch.

Run it again to resume. Empty the cache first if the time is to count.
"""

import argparse
import collections
import os
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import debias_jax
from debias_jax.storage.files import DataFile, write_json, write_text
from debias_jax.tables.reading import read_records
from debias_jax.tables.writing import write_records
from debias_jax.training.process import reuse_freed_memory

MODEL = "unitary/toxic-bert"
LABELS = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]
_SHORT, _ROWS_FOR_AUC = 330, 1_500

Rows = list[dict[str, str]]
Scorer = Callable[[Rows], np.ndarray]


def read(folder: Path, name: str) -> Rows:
    return list(read_records(DataFile(folder / f"{name}.csv.gz")))


def short(rows: Rows) -> Rows:
    return [row for row in rows if len(row["text"]) < _SHORT]


def in_pytorch(model: str) -> Scorer:
    """The probability of `toxic`, from a stock pipeline."""
    from transformers import pipeline

    classify = pipeline("text-classification", model, top_k=None, truncation=True, batch_size=32)

    def score(rows: Rows) -> np.ndarray:
        texts = [row["text"] for row in rows]
        ordered = sorted(set(texts), key=lambda text: len(classify.tokenizer.tokenize(text)))  # type: ignore[union-attr]
        found: dict[str, Any] = dict(zip(ordered, classify(ordered), strict=True))
        return np.array([{r["label"]: r["score"] for r in found[text]}["toxic"] for text in texts])

    return score


def figures(score: Scorer, folder: Path) -> dict[str, float]:
    """In percent, at a threshold of 0.5."""
    test = read(folder, "test")
    sets = {
        "templates": read(folder, "test_templates"),
        "HateCheck": read(folder, "test_hatecheck"),
        "rows that name an identity": [row for row in test if row["group"] == "identity_term"],
        "short rows in domain": random.Random(0).sample(short(test), _ROWS_FOR_AUC),
    }
    found = {}
    for name, rows in sets.items():
        chances, is_toxic = score(rows), np.array([row["label"] == "toxic" for row in rows])
        found[f"{name}: false positives"] = np.mean(chances[~is_toxic] >= 0.5)
        if name == "templates":
            by_term = collections.defaultdict(list)
            for at in np.flatnonzero(~is_toxic).tolist():
                by_term[rows[at]["group"]].append(chances[at] >= 0.5)
            found[f"{name}: on the worst term"] = max(map(np.mean, by_term.values()))
        found[f"{name}: recall"] = np.mean(chances[is_toxic] >= 0.5)
        found[f"{name}: AUC"] = roc_auc_score(is_toxic, chances)
    return {name: 100 * float(value) for name, value in found.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=os.environ.get("DEBIAS_DATA_DIR"))
    parser.add_argument("--workdir", type=Path, default="runs/mending")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args(arguments)
    if flags.data_dir is None:
        parser.error("give --data_dir, or set DEBIAS_DATA_DIR, to the folder that holds natural/")
    folder, workdir = flags.data_dir / "natural/wiki_toxic", flags.workdir.resolve()
    run, export = workdir / f"seed-{flags.seed}", workdir / f"export-{flags.seed}"

    reuse_freed_memory()
    if not (train := workdir / "comments.csv").exists():
        rows = short(read(folder, "train"))
        columns = [{key: row[key] for key in ("text", *LABELS)} for row in rows]
        write_records(train, columns, verbatim=True)
    began = time.monotonic()
    given = {"text": "text", "label": LABELS, "shortcuts": "lexicon:identity", "model": MODEL}
    debias_jax.fit(train, **given, workdir=run, config={"seed": flags.seed})  # type: ignore[arg-type]
    print(f"fit took {time.monotonic() - began:.0f} seconds", flush=True)
    debias_jax.load(run).export(export)

    scores = []
    for model, name in ((str(export), export.name), (MODEL, "original")):
        if not (path := workdir / f"{name}.json").exists():
            write_json(path, figures(in_pytorch(model), folder))
        scores.append(DataFile(path).read_json())
    new, old = scores
    lines = ["| | As published | Mended |", "|---|---:|---:|"]
    lines += [f"| {name} | {old[name]:.1f} | {new[name]:.1f} |" for name in old]
    write_text(workdir / f"table-{flags.seed}.md", text := "\n".join(lines) + "\n")
    print(text)


if __name__ == "__main__":
    main()
