"""`make bench`: times whole commands beside PyTorch scripts, and merges them into results.json.

A `cold` command starts with an empty cache folder, and a `warm` one with what the same command
left there. The hub's models are on disk for both sides, and the hub is offline.
"""

import argparse
import collections
import compileall
import importlib.metadata
import itertools
import json
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import debias_jax
from benchmarks import products
from benchmarks.jobs import catalogue, process, stages, tables
from benchmarks.jobs.catalogue import JOBS, Job, Place
from debias_jax.storage import hub

SIDES = (*tables.OUR_SIDES, "peer")

_IMPORTS = "import benchmarks.peers.squad, benchmarks.peers.sweep, debias_jax.fitting.fit"
"""Run once beforehand, so that neither side pays for reading its libraries from the disk."""


def time_once(job: Job, side: str, folder: Path, seed: int = 0) -> tables.Run:
    cache, output, samples = folder / "cache", folder / "output", folder / "samples"
    if side == "cold" and cache.exists():
        shutil.rmtree(cache)
    output.mkdir()
    samples.mkdir()
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "DEBIAS_CACHE_DIR": str(cache),
        stages.VARIABLE: str(samples),
    }
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)  # So that it lies in ours.
    if side == "peer":
        seeded = [f"--seed={seed}"] if job.has_seeds else []
        done = process.run([*job.peer(output), *seeded], environment)
        found = {"scores": json.loads(done.output.splitlines()[-1])}
    else:
        seeded = [f"--config.seed={seed}"] if job.has_seeds else []
        command = catalogue.launched([*job.ours(output), *seeded], sampled=True)
        done = process.run(command, environment)
        found = {"scores": job.scores(output), "stages": stages.read(samples, done.seconds)}
    shutil.rmtree(samples)
    shutil.rmtree(output)
    return {
        "seconds": done.seconds,
        "cpu_seconds": done.cpu_seconds,
        "peak_memory_gb": done.peak_memory_gb,
        **found,
    }


def measure(job: Job, sides: list[str], repeats: int, folder: Path) -> dict[str, list[tables.Run]]:
    """The sides take turns, so that a change in the machine's speed falls on all."""
    turns = [side for side in SIDES if side in sides]
    if turns[0] == "warm":
        time_once(job, "cold", folder)
    runs = collections.defaultdict(list)
    for repeat, side in itertools.product(range(repeats), turns):
        runs[side].append(time_once(job, side, folder, repeat))
        print(f"  {side}: {runs[side][-1]['seconds']:.1f} s", file=sys.stderr)
    return runs


def merge(results: tables.Results, name: str, new: dict[str, Any]) -> tables.Results:
    """A side that was not run again keeps its figures, if the work and the machine are the same."""
    earlier = results.get(name, {})
    if all(earlier.get(key) == new[key] for key in ("rows", "gflop", "machine")):
        new = new | {"sides": earlier["sides"] | new["sides"]}
    elif earlier:
        print(f"  The earlier {name} was other work or elsewhere. It is dropped.", file=sys.stderr)
    merged = results | {name: new}
    return {job: merged[job] for job in JOBS if job in merged}


def product_rates() -> dict[str, dict[str, float]]:
    command = [sys.executable, "-m", products.__name__]
    return {
        library: json.loads(process.run([*command, library], os.environ).output)
        for library in products.LIBRARIES
    }


def machine() -> dict[str, object]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    return {
        "cpu": cpu.get("model name", platform.machine()),
        "avx512": "avx512f" in cpu.get("flags", ""),
        "cores": catalogue.cores(),
        **{name: importlib.metadata.version(name) for name in ("jax", "torch", "transformers")},
    }


def main(flags: argparse.Namespace) -> None:
    stored = json.loads(flags.output.read_text()) if flags.output.exists() else {}
    scales, scale = stored.setdefault("scales", {}), f"{flags.scale:g}"

    def save() -> None:
        rounded = json.loads(json.dumps(stored), parse_float=lambda text: round(float(text), 3))
        flags.output.write_text(json.dumps(rounded, indent=2) + "\n")

    if flags.products or (flags.jobs == list(JOBS) and "peer" in flags.sides):
        stored["product_gflops"] = product_rates()
        save()
    if flags.jobs:
        for name in catalogue.MODELS:  # The jobs run offline, so the weights are fetched now.
            hub.find(name).sha256()
        compileall.compile_dir(debias_jax.__path__[0], quiet=1)  # As an installer does.
        process.run([sys.executable, "-c", _IMPORTS], os.environ)
    with tempfile.TemporaryDirectory() as scratch:
        for name in flags.jobs:
            print(f"Measuring {name}", file=sys.stderr)
            folder = Path(tempfile.mkdtemp(dir=scratch))
            job = JOBS[name](Place(flags.data_dir.absolute(), folder, flags.scale))
            new = {"rows": job.rows, "model": job.model, "gflop": round(job.gflop)}
            new |= {"machine": machine(), "sides": measure(job, flags.sides, flags.repeats, folder)}
            scales[scale] = merge(scales.get(scale, {}), name, new)
            save()
    print(tables.everything(scales, scale, stored.get("product_gflops", {})))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_dir = os.environ.get("DEBIAS_DATA_DIR")
    parser.add_argument("--data_dir", type=Path, default=data_dir, required=not data_dir)
    parser.add_argument(
        "--jobs", nargs="*", choices=JOBS, default=list(JOBS), help="with none, it only prints"
    )
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="a factor on every job's rows")
    parser.add_argument(
        "--products", action="store_true", help="time matrix products, as a whole run does"
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "results.json")
    main(parser.parse_args())
