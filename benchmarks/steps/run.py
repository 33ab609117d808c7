"""`make bench-steps`: times our steps and the PyTorch peer's in turn, and saves the figures."""

import argparse
import importlib.metadata
import json
import os
import platform
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.steps import worker
from benchmarks.steps.workloads import WORKLOADS, Workload
from debias_jax.reports.document import Table
from debias_jax.reports.layouts import markdown
from debias_jax.storage.files import write_json

_USUAL_WIDTH = {"mnli": 128, "squad": 384}


def measure(
    name: str, workload: Workload, flags: argparse.Namespace, *, with_penalty: bool = True
) -> dict[str, Any]:
    compiled = workload.compile_peer or flags.compile_peer
    ours = worker.Worker(worker.ours, workload, flags.data_dir, bfloat16=flags.bfloat16)
    facts = ours.call("describe")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "batches.npz")
        ours.call("export", path)
        peer = worker.Worker(
            worker.Peer, workload, path, compiled=compiled, bfloat16=flags.bfloat16
        )
    # The sides alternate, so that a change in the machine's speed falls on both, and on the peak.
    rounds = []
    rates = {"ours": 0.0, "peer": 0.0}
    for _ in range(1 + flags.rounds):
        rounds.append((ours.call("round"), peer.call("round")))
        for side, process in (("ours", ours), ("peer", peer)):
            rates[side] = max(rates[side], process.call("matrix_product_rate", flags.bfloat16))
    product_rate = max(rates.values())
    sides = {}
    for side, process, (first, *timed) in zip(
        ("ours", "peer"), (ours, peer), zip(*rounds, strict=True), strict=True
    ):
        seconds = [result["seconds"] for result in timed]
        median = statistics.median(seconds)
        sides[side] = {
            "examples_per_second": _summary([facts["examples_per_round"] / s for s in seconds]),
            "seconds_per_step": median / workload.batches,
            "compile_seconds": max(first["seconds"] - median, 0),
            "share_of_product_rate": facts["flops_per_round"] / median / product_rate,
            "own_product_gflops": rates[side] / 1e9,
            "peak_memory_gb": process.peak_memory(),
        }
    timed = [result for result, _ in rounds[1:]]
    sides["ours"]["input_wait"] = sum(r["waiting"] for r in timed) / sum(
        r["seconds"] for r in timed
    )
    sides["ours"]["recompilations"] = sum(result["compilations"] for result in timed)
    sides["peer"] |= {"compiled": compiled, "device": peer.call("device")}

    widths = facts["longest"] if workload.is_recurrent else [_USUAL_WIDTH[workload.data]]
    padded = min(peer.call("padded_step", widths) for _ in range(2))
    peer.close()
    if workload.train and with_penalty:
        sides["ours"]["penalty_overhead"] = ours.call("penalty_overhead", 10)
    ours.close()
    step = sides["ours"]["seconds_per_step"]
    return {
        "workload": name,
        "speedup": sides["peer"]["seconds_per_step"] / step,
        "speedup_over_padded": padded / step,
        **sides,
        "padded_peer": {"seconds_per_step": padded, "padded_to": widths},
        **facts,
        "rounds": flags.rounds,
        "precision": "bfloat16" if flags.bfloat16 else "float32",
        "machine": _machine() | {"product_gflops": product_rate / 1e9},
    }


def _summary(values: list[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def _machine() -> dict[str, object]:
    versions = {name: importlib.metadata.version(name) for name in ("jax", "torch", "transformers")}
    return {"architecture": platform.machine(), "cores": os.cpu_count(), **versions}


def report(results: list[dict[str, Any]]) -> str:
    """The results in Markdown. Speeds are in examples a second."""
    speeds, costs = [], []
    for result in results:
        sides = result["ours"], result["peer"]
        rates = (
            form.format(**side["examples_per_second"])
            for side in sides
            for form in ("{median:,.1f}", "{min:,.1f}-{max:,.1f}")
        )
        speedups = f"{result['speedup']:.2f}", f"{result['speedup_over_padded']:.1f}"
        speeds.append([result["workload"], *rates, *speedups])
        sizes = (f"{side['peak_memory_gb']:.1f}" for side in sides)
        shares = (f"{side['share_of_product_rate']:.0%}" for side in sides)
        costs.append([result["workload"], f"{sides[0]['compile_seconds']:.0f}", *sizes, *shares])
    mean = statistics.geometric_mean(result["speedup"] for result in results)
    speeds.append(["Geometric mean", "", "", "", "", f"{mean:.2f}", ""])
    speed = "Examples a second", "Ours", "Range", "Peer", "Range", "Speedup", "Over padded"
    cost = "Workload", "Compiling, s", "Our GB", "Peer's GB", "Ours, of peak", "Peer, of peak"
    return f"{markdown(Table(speed, speeds))}\n{markdown(Table(cost, costs))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=os.environ.get("DEBIAS_DATA_DIR"))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bfloat16", action="store_true", help="on both sides")
    parser.add_argument("--compile_peer", action="store_true", help="force torch.compile on")
    parser.add_argument("--output", type=Path, default=Path("runs/step-benchmark.json"))
    flags = parser.parse_args()

    # Workloads that are not measured again keep their earlier figures.
    earlier = json.loads(flags.output.read_text()) if flags.output.exists() else []
    results = {result["workload"]: result for result in earlier}
    for name in flags.workloads:
        print(f"Measuring {name}", file=sys.stderr)
        results[name] = measure(name, WORKLOADS[name], flags)
        ordered = [results[name] for name in WORKLOADS if name in results]
        rounded = json.loads(
            json.dumps(ordered), parse_float=lambda text: float(f"{float(text):.4g}")
        )
        write_json(flags.output, rounded)
    print(report(ordered))


if __name__ == "__main__":
    main()
