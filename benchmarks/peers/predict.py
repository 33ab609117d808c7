"""Copies a table, with a saved classifier's predictions and probabilities added."""

import argparse
from pathlib import Path

from transformers import BertTokenizer

from benchmarks.peers import classifier, loop, tables


def main(flags: argparse.Namespace) -> None:
    loop.tune()
    rows = tables.read(flags.input)
    model, tokenizer = classifier.load(flags.model), BertTokenizer.from_pretrained(flags.model)
    probabilities = classifier.probabilities(
        model, classifier.Tokens(tokenizer, [row["text"] for row in rows])
    )
    labels = [model.config.id2label[number] for number in range(model.config.num_labels)]
    tables.write_predictions(flags.output, rows, labels, probabilities)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a BERT classifier's folder")
    parser.add_argument("--input", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    main(parser.parse_args())
