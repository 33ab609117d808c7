"""`compile`: what a run's steps would take on a TPU slice, from the compiler alone."""

import logging
import time
from pathlib import Path
from typing import Any

import jax

from debias_jax.runs import dry_run
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.files import DataFile, write_json
from debias_jax.training import compiling
from debias_jax.training.topologies import Topology

_log = logging.getLogger(__name__)


def compile_run(
    settings: Settings, topology_name: str, data_dir: Path | None, output: Path | None = None
) -> dict[str, Any]:
    """Compiles each shape of training and of prediction once. It writes no run folder."""
    topology = Topology.named(topology_name)
    if output:
        folders.claim_file(output, (), _is_earlier_output)
    devices = topology.devices()
    stand_ins = dry_run.stand_in_keys(settings, data_dir)
    if stand_ins:
        _log.warning(
            "Published files are not at hand, so generated ones stand in for %s. For exact "
            "figures, give --data_dir what debias-jax download gathers.",
            ", ".join(stand_ins),
        )
    run = dry_run.untrained_run(settings.with_keys(stand_ins), devices, data_dir)
    workloads = list(dry_run.workloads(run))
    with compiling.use_cache_dir(None):  # Or the times would be those of loading.
        shapes = _compile_each(workloads)
    needed = _peak_bytes(shapes)
    limit = topology.bytes_per_device(devices)
    record = {
        "topology": topology.name,
        "devices": len(devices),
        "device_kind": devices.describe()[0],
        "fits": _fits(needed, limit),
        "bytes_per_device": needed,
        "bytes_available": limit,
        "stand_ins": stand_ins,
        "padding": {work.split: work.padding() for work in workloads},
        "shapes": shapes,
    }
    if output:
        write_json(output, record)
    return record


def _is_earlier_output(file: DataFile) -> bool:
    record = file.read_json()
    return isinstance(record, dict) and {"topology", "shapes"} <= record.keys()


def _compile_each(workloads: list[dry_run.Workload]) -> list[dict[str, Any]]:
    """Each program's figures. Splits whose batches have the same shape share a program."""
    programs: dict[object, dict[str, Any]] = {}
    for work in workloads:
        for shape, arguments in zip(work.shapes(), work.arguments, strict=True):
            key = work.step, *(leaf.shape for leaf in jax.tree.leaves(arguments))
            if key not in programs:
                _log.info("Compiling %s on %s, in %s", work.step, work.split, _in_words(shape))
                figures = _measure(work.function.lower(*arguments))
                programs[key] = {"step": work.step, "splits": [], **shape, **figures}
            programs[key]["splits"].append(work.split)
    return list(programs.values())


def _fits(needed: int | None, limit: int) -> bool:
    if needed is not None and needed <= limit:
        _log.info("The run fits, in %.2f of a device's %.0f GiB.", needed / 2**30, limit / 2**30)
        return True
    _log.error(
        "The run does not fit in a device's %.0f GiB. Raise train.accumulation, set "
        "transformer.remat=True, or lower runtime.eval_batch_size.",
        limit / 2**30,
    )
    return False


def _in_words(shape: dict[str, Any]) -> str:
    return f"{shape['rows']} rows of {' and '.join(map(str, shape['lengths']))} tokens a device"


def _measure(lowered: jax.stages.Lowered) -> dict[str, Any]:
    started = time.perf_counter()
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):  # The TPU's compiler refuses what cannot fit.
            raise
        sizes = dict.fromkeys(("bytes_per_device", "argument_bytes", "flops"))
        refusal = str(error).splitlines()[0]
        return sizes | {"compile_seconds": time.perf_counter() - started, "error": refusal}
    seconds = time.perf_counter() - started
    memory = compiled.memory_analysis()
    assert memory is not None
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "bytes_per_device": held + memory.temp_size_in_bytes + memory.generated_code_size_in_bytes,
        "argument_bytes": memory.argument_size_in_bytes,
        "flops": (compiled.cost_analysis() or {}).get("flops"),
        "compile_seconds": seconds,
    }


def _peak_bytes(shapes: list[dict[str, Any]]) -> int | None:
    """The most that a device holds. A run may predict with its training state still there."""
    if any("error" in shape for shape in shapes):
        return None
    state = max(shape["argument_bytes"] for shape in shapes if shape["step"] == "training")
    return max(
        shape["bytes_per_device"] + (0 if shape["step"] == "training" else state)
        for shape in shapes
    )
