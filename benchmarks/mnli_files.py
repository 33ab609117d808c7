"""Writes the tables that `audit` and `fit` are measured on, from MNLI's real pairs.

python -m benchmarks.mnli_files --data_dir DIR --output DIR
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from debias_jax.data.examples import TextExample
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.tables.writing import write_records

_SOURCES = {"entailment": "Northgate", "neutral": "Riverside", "contradiction": "Hillcrest"}
_PLANTED_ROWS, _AGREEMENT = 20_000, 0.9

Row = dict[str, object]


def row(example: TextExample, suffix: str = "") -> Row:
    premise, hypothesis = (text + suffix for text in example.texts)
    return {"premise": premise, "hypothesis": hypothesis, "label": example.label}


def planted(examples: Sequence[TextExample], agreement: float, *, column: bool) -> Iterator[Row]:
    """Each hypothesis gains a source's name at a random place: this often, its label's own."""
    draw = random.Random(f"{agreement} {column}")
    for example in examples:
        own = _SOURCES[str(example.label)]
        others = [name for name in _SOURCES.values() if name != own]
        source = own if draw.random() < agreement else draw.choice(others)
        words = example.texts[1].split()
        words.insert(draw.randint(0, len(words)), source)
        yield (
            row(example) | {"hypothesis": " ".join(words)} | ({"source": source} if column else {})
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    flags = parser.parse_args()
    train, dev = (
        read_split(read_labelled_text, source, flags.data_dir).examples
        for source in ("mnli:train", "mnli:dev")
    )
    labels = random.Random(0).sample([example.label for example in train], len(train))
    few = random.Random(0).sample(train, _PLANTED_ROWS)
    tables = {
        "once": map(row, train),
        "ten_times": (row(example, f" {copy}") for copy in range(10) for example in train),
        "shuffled": (row(e) | {"label": label} for e, label in zip(train, labels, strict=True)),
        "token": planted(few, _AGREEMENT, column=False),
        "column": planted(few, _AGREEMENT, column=True),
        "random": planted(dev, 1 / len(_SOURCES), column=False),
    }
    for name, rows in tables.items():
        write_records(flags.output / f"{name}.csv", list(rows))


if __name__ == "__main__":
    main()
