"""`make accelerator-check`: tests and times an accelerator, with no network and no data."""

import argparse
import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from debias_jax.storage.files import write_json

SECONDS = {
    "machine": 40,
    "agreement": 80,
    "training": 120,
    "steps": 150,
    "dropout": 30,
    "tests": 50,
}
"""Each part's module, and its share of the time. What one leaves goes to the next."""

_ROOT = Path(__file__).parents[2]
_LINES_OF_AN_ERROR = 20


def run_part(name: str, scratch: Path, seconds: float | None, *, small: bool) -> dict[str, Any]:
    """Runs a part in a new process, since JAX keeps a GPU's memory, and a fault may be a hang."""
    result = scratch / f"{name}.json"
    log = scratch / f"{name}.log"
    command = [sys.executable, "-m", "benchmarks.accelerator.run", f"--inner={name}"]
    command += [f"--output={result}", *(["--small"] if small else [])]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "DEBIAS_CACHE_DIR": str(scratch / "cache")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    started = time.monotonic()
    with log.open("w") as stream:
        process = subprocess.Popen(
            command,
            cwd=_ROOT,
            env=environment,
            stdout=stream,
            stderr=stream,
            start_new_session=True,
        )
    try:
        status = "passed" if process.wait(seconds) == 0 else "failed"
    except subprocess.TimeoutExpired:
        status = "out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Its workers too.
        process.wait()
    record = {"status": status, "seconds": round(time.monotonic() - started, 1)}
    if status != "passed":
        record["log"] = log.read_text(errors="replace").splitlines()[-_LINES_OF_AN_ERROR:]
    return record | (json.loads(result.read_text()) if result.exists() else {})


def check(parts: list[str], output: Path, *, small: bool, limited: bool) -> bool:
    """Returns whether all passed. The file is written after each part."""
    results: dict[str, Any] = {}
    deadline = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        for name in dict.fromkeys(["machine", *parts]):
            deadline += SECONDS[name]
            left = deadline - time.monotonic() if limited else None
            results[name] = result = run_part(name, Path(scratch), left, small=small)
            write_json(output, {"small": small, **results})
            print(f"{name}: {result['status']} after {result['seconds']:.0f} s", flush=True)
            print(*result.get("log", ()), sep="\n", end="\n" if "log" in result else "")
            if results["machine"]["status"] != "passed":
                break
    print(f"Wrote {output}")
    return all(result["status"] == "passed" for result in results.values())


def _measure(name: str, output: Path, *, small: bool) -> None:
    """A part yields its figures one by one, so that one which is cut short keeps the earlier."""
    part = importlib.import_module(f"benchmarks.accelerator.{name}")
    figures: dict[str, Any] = {}
    for key, value in part.measure(output.parent, small=small):
        figures[key] = value
        write_json(output, figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny sizes, which a CPU can run")
    parser.add_argument("--parts", nargs="+", choices=SECONDS, default=list(SECONDS))
    parser.add_argument("--no_limit", action="store_true", help="let each part take its time")
    parser.add_argument("--output", type=Path, default=Path("runs/accelerator-check.json"))
    parser.add_argument("--inner", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.inner:
        _measure(flags.inner, flags.output, small=flags.small)
        return
    limited = not (flags.small or flags.no_limit)
    sys.exit(0 if check(flags.parts, flags.output, small=flags.small, limited=limited) else 1)


if __name__ == "__main__":
    main()
