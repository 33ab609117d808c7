"""The peers' tables, which need no framework."""

import csv
import json
from pathlib import Path

import numpy as np

Rows = list[dict[str, str]]


def read(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_predictions(path: Path, rows: Rows, labels: list[str], probabilities: np.ndarray) -> None:
    """Copies the rows with their predictions and probabilities, and prints the accuracy."""
    answers = [labels[number] for number in probabilities.argmax(1)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*rows[0], "prediction", *(f"probability_{label}" for label in labels)])
        for row, answer, shares in zip(rows, answers, probabilities.tolist(), strict=True):
            writer.writerow([*row.values(), answer, *shares])
    right = sum(row["label"] == answer for row, answer in zip(rows, answers, strict=True))
    print(json.dumps({"accuracy": 100 * right / len(rows)}))
