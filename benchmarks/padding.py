"""Prints the padding in the papers' training batches, with a CPU's shapes and an accelerator's.

python -m benchmarks.padding --data_dir=DIR
"""

import argparse
import dataclasses
import os
from pathlib import Path

from benchmarks.steps.workloads import WORKLOADS
from debias_jax.config import load_settings
from debias_jax.data.loading import parsed_once
from debias_jax.reports.document import Table
from debias_jax.reports.layouts import markdown
from debias_jax.runs import compile
from debias_jax.training.devices import Devices, divide_cpu

_NAMES = "bert_base_mnli", "coattention_mnli", "bidaf_squad", "distilbert_squad"
_LAYOUTS = {"1 CPU": ("cpu", 1), "1 accelerator": ("tpu", 1), "8 accelerators": ("tpu", 8)}


def measure(name: str, data_dir: Path | None) -> list[list[str]]:
    """Shapes follow from the lengths and the kind of device, so no accelerator is needed."""
    workload = WORKLOADS[name]
    rows = []
    settings = load_settings(workload.config, workload.overrides | {"bias": None})
    run = compile.untrained_run(settings, Devices(1), data_dir)
    for title, (platform, count) in _LAYOUTS.items():
        devices = Devices(count)
        devices.platform = platform
        work = next(compile.workloads_of(dataclasses.replace(run, devices=devices)))
        rows.append([name, title, str(len(work.arguments)), f"{work.padding():.1%}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=os.environ.get("DEBIAS_DATA_DIR"))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=_NAMES)
    flags = parser.parse_args()
    divide_cpu(max(count for _, count in _LAYOUTS.values()))
    with parsed_once():
        for name in flags.workloads:
            rows = measure(name, flags.data_dir)
            print(markdown(Table(("Workload", "Devices", "Shapes", "Padding"), rows)), flush=True)


if __name__ == "__main__":
    main()
