"""`make robustness`: methods by sets by seeds on natural shortcuts. Run it again to resume."""

import argparse
import itertools
import os
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import linear_references
from debias_jax.data.formats.columns import Columns
from debias_jax.fitting.fit import fit
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder, Scores
from debias_jax.runs.train import train
from debias_jax.storage.files import DataFile, write_json, write_text
from debias_jax.training.process import reuse_freed_memory


class NaturalSet(NamedTuple):
    text: tuple[str, ...] = ("text",)
    shortcut: str = "column:group"
    shifted: tuple[str, ...] = ()
    """Its shifted files. Without any, it is scored by cell on `test`."""


_PAIR = ("text_a", "text_b"), "field:text_b"
SETS = {
    "civil_identity": NaturalSet(),
    "hatexplain": NaturalSet(),
    "davidson": NaturalSet(),
    "wiki_toxic": NaturalSet(),
    "fever": NaturalSet(*_PAIR, ("test_symmetric_v1", "test_symmetric_v2")),
    "snli": NaturalSet(*_PAIR, ("test_hard", "test")),
}
METHODS = ("bias_product", "group_balanced", "group_dro", "jtt", "last_layer")

Figure = Callable[[Mapping[str, float]], float]
_BY_CELL: dict[str, Figure] = {
    "The worst cell": lambda scores: scores["worst_group_accuracy"],
    "The mean over cells": lambda scores: scores["mean_group_accuracy"],
    "The lowest recall": lambda s: min(v for k, v in s.items() if k.startswith("recall/")),
    "Accuracy": lambda scores: scores["accuracy"],
}
Results = dict[str, dict[str, list[Scores]]]
"""By set, and then by method, each seed's scores."""


def measure(name: str, seed: int, flags: argparse.Namespace) -> Iterator[tuple[str, Scores]]:
    """`fit` with its defaults, and then each other method under the same settings."""
    natural, folder = SETS[name], flags.workdir / name / f"seed-{seed}"
    files = {"train": "train", "dev": "dev"} | {s: s for s in natural.shifted or ["test"]}
    if flags.develop:
        files = {"train": "train", "test": "dev"}
    data = {key: str(flags.data_dir / "natural" / name / f"{v}.csv.gz") for key, v in files.items()}
    run = RunFolder(folder / METHODS[0])
    if not run.linear.is_finished:
        columns = Columns(natural.text, "label", None)
        fit(data, columns, [natural.shortcut], run.path, overrides={"seed": seed})
    if not natural.shifted:
        yield from _linear(run, flags.workdir / name / "linear.json").items()
    yield "linear, product and rule", run.linear.metrics()
    yield "none", run.baseline.metrics()
    yield METHODS[0], run.metrics()
    for method in flags.methods:
        if method != METHODS[0] and not natural.shifted:
            other = RunFolder(folder / method)
            if not other.is_finished:
                keys = {"method": method, "with_baseline": False}
                with Preparer() as preparer:
                    train(run.settings().with_keys(keys), other.path, preparer)
            yield method, other.metrics()


def _linear(run: RunFolder, path: Path) -> dict[str, Scores]:
    """They have no seed, so they are fitted once."""
    if not path.exists():
        write_json(path, linear_references.references(run, ["test"]))
    return DataFile(path).read_json()


def tables(results: Results) -> str:
    """In Markdown: means over seeds, and their standard deviation."""
    parts = []
    if by_cell := [name for name in results if not SETS[name].shifted]:
        columns = {name: [(name, "test")] for name in by_cell}
        columns["Mean"] = [(name, "test") for name in by_cell]
        parts += [_table(title, figure, results, columns) for title, figure in _BY_CELL.items()]
    if pairs := [name for name in results if SETS[name].shifted]:
        splits = ((name, split) for name in pairs for split in results[name]["none"][0])
        columns = {f"{n} {s}": [(n, s)] for n, s in splits if s in (*SETS[n].shifted, "test")}
        parts.append(_table("Accuracy on pairs", _BY_CELL["Accuracy"], results, columns))
    return "\n\n".join(parts) + "\n"


def _table(
    title: str, figure: Figure, results: Results, columns: Mapping[str, Sequence[tuple[str, str]]]
) -> str:
    def cell(method: str, places: Sequence[tuple[str, str]]) -> str:
        by_place = [[figure(s[split]) for s in results[name][method]] for name, split in places]
        seeds = [statistics.fmean(values) for values in zip(*by_place, strict=True)]
        spread = f" ± {statistics.stdev(seeds):.1f}" if len(set(seeds)) > 1 else ""
        return f"{statistics.fmean(seeds):.1f}{spread}"

    first, _ = next(iter(columns.values()))[0]
    rows = [[title, *columns], ["---", *["---:"] * len(columns)]]
    rows += [[m, *(cell(m, places) for places in columns.values())] for m in results[first]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--develop", action="store_true", help="score `dev`, and read no test file")
    parser.add_argument("--data_dir", type=Path, default=os.environ.get("DEBIAS_DATA_DIR"))
    parser.add_argument("--workdir", type=Path, default="runs/robustness")
    flags = parser.parse_args(arguments)
    if flags.data_dir is None:
        parser.error("give --data_dir, or set DEBIAS_DATA_DIR, to the folder that holds natural/")
    flags.workdir = flags.workdir.resolve() / ("dev" if flags.develop else "test")

    reuse_freed_memory()
    results: Results = {name: {} for name in flags.sets}
    for seed, name in itertools.product(range(flags.seeds), flags.sets):
        print(f"{name}, seed {seed}", flush=True)
        for method, scores in measure(name, seed, flags):
            results[name].setdefault(method, []).append(scores)
    write_text(flags.workdir / "tables.md", text := tables(results))
    print(text)


if __name__ == "__main__":
    main()
