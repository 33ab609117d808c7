"""The jobs: the files that each reads, our command, the peer's, and where our scores are."""

import csv
import dataclasses
import functools
import json
import math
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.jobs import arithmetic, inputs, process, stages
from benchmarks.jobs.arithmetic import PASSES_IN_TRAINING

TWO_LAYER_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

MODELS = {TWO_LAYER_BERT: "2-layer BERT", MINILM: "MiniLM"}
_SWEPT_METHODS = ("none", "bias_product", "learned_mixin_h")
_SEEDS, _SQUAD_EPOCHS, _MOST_TOKENS = 3, 1.5, 256
_FEWEST_ROWS = 20

Command = Callable[[Path], list[str]]
"""From a new folder to a command that writes there."""


@dataclasses.dataclass(frozen=True)
class Job:
    rows: int
    model: str
    """Its name in `products.LAYERS`."""
    gflop: float
    """Of the peer's dense layers."""
    ours: Command
    """The arguments of `debias-jax`."""
    peer: Command
    scores: Callable[[Path], dict[str, float]]
    """Reads from our command's folder the held-out scores that the peer prints."""
    has_seeds: bool = False
    """Whether each repeat has a seed of its own, on both sides."""


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a job finds the data sets and writes its inputs, and the factor on its rows."""

    data_dir: Path
    folder: Path
    scale: float

    def scaled(self, rows: int) -> int:
        return max(math.ceil(self.scale * rows), _FEWEST_ROWS)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _flags(values: dict[str, object], prefix: str = "") -> list[str]:
    return [f"--{prefix}{name}={value}" for name, value in values.items()]


def _ours(command: str, keys: dict[str, object], **flags: object) -> list[str]:
    return [command, *_flags(flags), *_flags(keys, "config.")]


def launched(arguments: list[str], *, sampled: bool = False) -> list[str]:
    program = ["-m", stages.__name__] if sampled else ["launch/main.py"]
    return [sys.executable, *program, *arguments]


def _peer(name: str, **flags: object) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.peers.{name}", *_flags(flags)]


def _metric(run: Path, name: str, split: str = "dev") -> float:
    return json.loads((run / "metrics.json").read_text())[split][name]


def _train_and_dev(place: Place, data: str, rows: int) -> dict[str, Path]:
    """A tenth of the rows is held out, as `fit` would do itself."""
    table = inputs.natural(data, place.data_dir)
    held, rest = table[: len(table) // 10], table[len(table) // 10 :]
    return {
        "train": inputs.write_table(place.folder / "train.csv", rest, place.scaled(rows * 9 // 10)),
        "dev": inputs.write_table(place.folder / "dev.csv", held, place.scaled(rows // 10)),
    }


def fit(
    place: Place,
    *,
    data: str = "hatexplain",
    rows: int = 8_000,
    encoder: str = TWO_LAYER_BERT,
    epochs: int = 3,
    learning_rate: float = 3e-4,
    shortcut: str | None = None,
) -> Job:
    files = _train_and_dev(place, data, rows)
    training = {"epochs": epochs, "learning_rate": learning_rate, "batch_size": 32}
    model = {"encoder": encoder, "max_tokens": _MOST_TOKENS}
    keys: dict[str, object] = {f"train.{name}": value for name, value in training.items()}
    keys |= {f"transformer.{name}": value for name, value in model.items()}
    spec = f"column:{shortcut}" if shortcut else "none"
    runs = {"none": "baseline", "bias_product": "."} if shortcut else {"none": "."}
    train, dev = (arithmetic.of_encoder(encoder, file, _MOST_TOKENS) for file in files.values())
    return Job(
        place.scaled(rows),
        MODELS[encoder],
        len(runs) * (epochs * PASSES_IN_TRAINING * train + dev),
        lambda out: _ours(
            "fit", keys, **files, text="text", label="label", shortcut=spec, workdir=out
        ),
        lambda out: _peer("fit", **files, **training, **model, shortcut=shortcut or "", output=out),
        lambda out: {method: _metric(out / run, "accuracy") for method, run in runs.items()},
    )


def mend(place: Place, rows: int = 6_000) -> Job:
    """Both sides train two of MiniLM's six layers, on all the rows and at full strength."""
    model, files = _exported_minilm(place), _train_and_dev(place, "hatexplain", rows)
    keys: dict[str, object] = {"strength": 1, "train.holdout": 0, "train.focus": place.scaled(rows)}
    runs = {"original": "original", "none": "baseline", "bias_product": "."}
    train, dev = (arithmetic.of_encoder(MINILM, file) for file in files.values())
    given = {**files, "model": model, "text": "text", "label": "label", "shortcut": "column:group"}
    return Job(
        place.scaled(rows),
        MODELS[MINILM],
        (4 * (train + dev) + 2 * (2 * PASSES_IN_TRAINING * train + len(runs) * dev)) / 6,
        lambda out: _ours("fit", keys, **given, workdir=out),
        lambda out: _peer("mend", **files, model=model, shortcut="group", output=out),
        lambda out: {method: _metric(out / run, "accuracy") for method, run in runs.items()},
    )


def squad(place: Place, *, train_rows: int = 12_000, dev_rows: int = 2_000) -> Job:
    sizes = {"train": place.scaled(train_rows), "dev": place.scaled(dev_rows)}
    files = {
        split: inputs.write_squad(
            place.folder / f"{split}.json", inputs.squad(split, place.data_dir), size
        )
        for split, size in sizes.items()
    }
    keys: dict[str, object] = {f"data.{split}": path for split, path in files.items()}
    keys |= {"data.add_sent": None, "data.add_one_sent": None, "train.holdout": 0}
    keys["train.epochs"] = _SQUAD_EPOCHS
    train, dev = map(arithmetic.of_narrow_bidaf, files.values())
    return Job(
        sum(sizes.values()),
        "narrow BiDAF",
        _SQUAD_EPOCHS * PASSES_IN_TRAINING * train + dev,
        lambda out: _ours("train", keys, config="squad_adv:small", workdir=out),
        lambda out: _peer("squad", **files, epochs=_SQUAD_EPOCHS, output=out),
        lambda out: {"f1": _metric(out, "f1")},
        has_seeds=True,
    )


def sweep(place: Place) -> Job:
    sizes = {"train": place.scaled(8_000), "dev": place.scaled(1_000)}
    files = {
        split: inputs.write_table(
            place.folder / f"{split}.csv", inputs.mnli(split, place.data_dir), size
        )
        for split, size in sizes.items()
    }
    keys: dict[str, object] = {f"data.{split}": path for split, path in files.items()}
    keys |= {"train.max_examples": None, "train.holdout": 0}
    flags = {"config": "mnli_synthetic:small", "methods": ",".join(_SWEPT_METHODS)}

    def scores(out: Path) -> dict[str, float]:
        return {
            f"{method}/{split}": statistics.mean(
                _metric(run, "accuracy", split) for run in (out / method).glob("seed-*")
            )
            for method in _SWEPT_METHODS
            for split in ("dev", "ood")
        }

    train, dev = (arithmetic.of_encoder(TWO_LAYER_BERT, file, 128) for file in files.values())
    return Job(
        sum(sizes.values()),
        MODELS[TWO_LAYER_BERT],
        len(_SWEPT_METHODS) * _SEEDS * (PASSES_IN_TRAINING * train + 2 * dev),
        lambda out: _ours("sweep", keys, **flags, seeds=_SEEDS, jobs=cores(), workdir=out),
        lambda out: _peer(
            "sweep", **files, encoder=TWO_LAYER_BERT, seeds=_SEEDS, processes=cores(), output=out
        ),
        scores,
    )


def predict(place: Place, *, rows: int, against_onnx: bool = False) -> Job:
    model, count = _exported_minilm(place), place.scaled(rows)
    table = inputs.natural("hatexplain", place.data_dir)
    file = inputs.write_table(place.folder / "rows.csv", table, count)
    flags = {"model": model, "input": file}
    peer, peers_model = "predict", model
    if against_onnx:
        peer, peers_model = "predict_onnx", place.folder / "onnx"
        process.run(_peer("to_onnx", model=model, output=peers_model), os.environ)
    peers_flags = flags | {"model": peers_model}

    def scores(out: Path) -> dict[str, float]:
        with (out / "predictions.csv").open(newline="", encoding="utf-8") as file:
            right = [row["prediction"] == row["label"] for row in csv.DictReader(file)]
        return {"accuracy": 100 * statistics.mean(right)}

    return Job(
        count,
        MODELS[MINILM],
        arithmetic.of_encoder(MINILM, file),
        lambda out: _ours("predict", {}, **flags, output=out / "predictions.csv"),
        lambda out: _peer(peer, **peers_flags, output=out / "predictions.csv"),
        scores,
    )


def _exported_minilm(place: Place) -> Path:
    """A briefly trained classifier, which the jobs that predict or mend share."""
    model = place.folder.parent / "minilm"
    if not model.exists():
        run = place.folder / "trained"
        small = dataclasses.replace(place, scale=min(place.scale, 1))
        job = fit(small, rows=1_000, encoder=MINILM, epochs=1, learning_rate=1e-4)
        process.run(launched(job.ours(run)), os.environ)
        process.run(
            launched(_ours("export", {}, workdir=run, output=model, force=True)), os.environ
        )
    return model


TRAINING_JOBS: dict[str, Callable[[Place], Job]] = {
    "fit_2_layer": fit,
    "fit_minilm": functools.partial(fit, encoder=MINILM, epochs=1, learning_rate=3e-5),
    "fit_long_texts": functools.partial(fit, data="imdb", rows=1_700, epochs=4),
    "fit_debiased": functools.partial(fit, shortcut="group"),
    "squad": squad,
    "sweep": sweep,
}
JOBS: dict[str, Callable[[Place], Job]] = TRAINING_JOBS | {
    "squad_whole": functools.partial(squad, train_rows=87_599, dev_rows=10_570),
    "mend": mend,
    "predict_100": functools.partial(predict, rows=100),
    "predict_20000": functools.partial(predict, rows=20_000),
    "predict_20000_onnx": functools.partial(predict, rows=20_000, against_onnx=True),
}
