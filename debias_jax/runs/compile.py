"""`compile`: what a run's steps would take on a TPU slice, from the compiler alone."""

import dataclasses
import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np

from debias_jax.data import generated, sources
from debias_jax.errors import UserError
from debias_jax.parts import Encoded
from debias_jax.runs import stages
from debias_jax.runs.download import required_files
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run import Run
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.files import DataFile, write_json
from debias_jax.training import compiling
from debias_jax.training.batching import Batcher
from debias_jax.training.devices import Devices
from debias_jax.training.packing import PackedBatcher
from debias_jax.training.topologies import Topology

_log = logging.getLogger(__name__)


_VECTORS = "generated:vectors:300"
"""As wide as the catalogue's fastText and GloVe, so the programs are the same."""


@dataclasses.dataclass(frozen=True)
class Workload:
    """One split's batches, and the mapped function that reads them."""

    split: str
    function: Any
    arguments: list[tuple[Any, Any]]
    """Abstract, once for each shape."""
    batcher: Batcher
    batches: Sequence[np.ndarray]

    @property
    def step(self) -> str:
        return "training" if self.split == "train" else "prediction"

    def padding(self) -> float:
        """The share of the batches' room that holds no real token. Filler rows hold none."""
        real = sum(self.batcher.data.lengths[rows].sum() for rows in self.batches)
        return float(1 - real / sum(map(self.batcher.capacity, self.batches)))

    def shapes(self) -> list[dict[str, Any]]:
        """What each of `arguments` holds on one device, in one pass."""
        return [self._shape(rows) for rows in self.batcher.one_per_program(self.batches)]

    def _shape(self, rows: np.ndarray) -> dict[str, Any]:
        shape = self.batcher.shape(rows)
        if isinstance(self.batcher, PackedBatcher):
            return {"packed": True, "rows": shape[0], "lengths": [shape[1]]}
        count = self.batcher.shard_indices(rows).shape[-1]
        texts = self.batcher.data.lengths.shape[1]
        return {"packed": False, "rows": count, "lengths": shape[:texts]}


def compile_run(
    settings: Settings, topology_name: str, data_dir: Path | None, output: Path | None = None
) -> dict[str, Any]:
    """Compiles each shape of training and of prediction once. It writes no run folder."""
    topology = Topology.named(topology_name)
    if output:
        folders.claim_file(output, (), _is_earlier_output)
    devices = topology.devices()
    stand_ins = stand_in_keys(settings, data_dir)
    if stand_ins:
        _log.warning(
            "Published files are not at hand, so generated ones stand in for %s. For exact "
            "figures, give --data_dir what debias-jax download gathers.",
            ", ".join(stand_ins),
        )
    run = untrained_run(settings.with_keys(stand_ins), devices, data_dir)
    workloads = list(workloads_of(run))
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


def _compile_each(workloads: list[Workload]) -> list[dict[str, Any]]:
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


def stand_in_keys(settings: Settings, data_dir: Path | None) -> dict[str, str]:
    """Config keys that replace each published file which the run would have to download."""
    absent = {source for source in required_files(settings) if sources.is_missing(source, data_dir)}
    named = {f"data.{name}": source for name, source in settings.data.items() if source}
    keys = {
        key: generated.PREFIX + whole
        for key, source in (named | {"vqa.features": settings.vqa.features}).items()
        if (whole := sources.parse(source).whole) in absent
    }
    # Invented questions have invented images, and real ones cannot use those.
    if "vqa.features" in keys or (keys and settings.vqa.features in required_files(settings)):
        keys = {key: f"{generated.PREFIX}vqa_cp:{key.removeprefix('data.')}" for key in named}
        keys["vqa.features"] = generated.STAND_IN_REGIONS
    if keys and f"hub:{settings.helpers.tagger}" in required_files(settings):
        keys["helpers.tagger"] = generated.TAGGER
    if settings.words.vectors in absent:
        keys["words.vectors"] = _VECTORS
    return keys


def untrained_run(settings: Settings, devices: Devices, data_dir: Path | None) -> Run:
    """The run on these devices, with stand-ins for what its stages would teach it."""
    method = resolve(settings).method
    if method.params_from_stages and method.stages:
        _log.info("method=%s has no step of its own, so this is its stage's.", settings.method)
        settings = stages.settings_of_stage(settings, method.stages[0])
        method = resolve(settings).method
    settings = settings.with_keys({"train.only_unsolved": False})
    with Preparer(data_dir) as preparer, tempfile.TemporaryDirectory() as empty:
        prepared = preparer.prepare(settings)
        return Run.of(settings, method, prepared, RunFolder(Path(empty)), devices, _Untrained)


def workloads_of(run: Run) -> Iterator[Workload]:
    """The workload of training, and then of each scored split, in the run's order."""
    trainer = run.trainer
    predictor = run.predictor
    yield Workload(
        "train", trainer.mapped_step, trainer.arguments(), trainer.batcher, trainer.sampled_batches
    )
    params = trainer.abstract_state.params
    for name in run.scored:
        data = run.encoded[name]
        batches, batcher = plan = predictor.plan(params, data)
        arguments = predictor.arguments(params, plan)
        yield Workload(name, predictor.step, arguments, batcher, batches)


@dataclasses.dataclass(frozen=True)
class _Untrained:
    """A `TrainedStage` that finds every answer equally likely."""

    folder: RunFolder
    model: object
    rows: Encoded
    examples: object

    def log_probs(self, rows: Encoded | None = None) -> list[np.ndarray]:
        first, rows = np.array([0]), rows or self.rows
        shape = rows.targets(first, rows.extent(first)).gold.shape[1:]
        return [np.full(shape, -np.log(shape[-1]), np.float32)] * len(rows.lengths)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise UserError(
            f"The method reads more of its stage {self.folder.path.name} than its answers, and "
            "compile trains nothing. Compile with --config.method=none for an estimate."
        )

    hidden = is_unseen = with_output_layer = _refuse
