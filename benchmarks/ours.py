"""Times debias_jax through its own batching, prefetching and compiled steps."""

import collections
import dataclasses
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.workloads import Workload
from debias_jax.config import load_settings
from debias_jax.experiments import assembly
from debias_jax.experiments.run_folder import RunFolder
from debias_jax.experiments.train import Experiment, prepare
from debias_jax.losses.methods import METHODS
from debias_jax.tasks.interface import Encoded
from debias_jax.tasks.word_features import WordFeaturizer, WordTexts
from debias_jax.training.batching import prefetch
from debias_jax.training.objective import Batch
from debias_jax.training.ordering import TrainingOrder

_SAMPLED_STEPS = 2_000


class Ours:
    """A workload, ready to be timed round after round."""

    def __init__(self, workload: Workload, data_dir: Path | None, *, bfloat16: bool) -> None:
        dtype = {"train.dtype": "bfloat16" if bfloat16 else "float32"}
        settings = load_settings(workload.config, workload.overrides | dtype)
        with tempfile.TemporaryDirectory() as folder:
            self._experiment = experiment = prepare(settings, RunFolder(Path(folder)), data_dir)
        self._workload, self._compilations = workload, 0
        jax.config.update("jax_enable_compilation_cache", False)
        jax.monitoring.register_event_duration_secs_listener(self._count_compilation)

        split = "train" if workload.train else "dev"
        self._data = data = experiment.encoded[split]
        self._step, trainer, state = _stepper(experiment, "none")
        if workload.model == "coattention":
            # The peer keeps its two texts apart, so the batches are grouped to suit that.
            vectors = assembly.load_vectors(settings, experiment.splits, data_dir)
            featurizer = WordFeaturizer(vectors, settings.words.max_chars)
            self._data = experiment.task.encode(experiment.splits[split].examples, featurizer, None)
        if workload.train:
            order = TrainingOrder(self._data.lengths, settings.train.batch_size, settings.seed)
            groups, self._batcher = list(map(order, range(_SAMPLED_STEPS))), trainer.batcher
        else:
            predictor = assembly.make_predictor(settings, experiment.objective, experiment.devices)
            groups, self._batcher = predictor.plan(state.params, data)
            self._step = lambda batch: predictor.step(state.params, batch)
        self._rows = _spread(groups, self._data.lengths, workload.batches)
        self._lengths = self._data.lengths[np.concatenate(self._rows)]
        self._flops = _useful_flops(workload, state.params, self._lengths)

    def describe(self) -> dict[str, Any]:
        texts = self._experiment.encoded["train"].lengths.shape[1]
        shapes = [self._batcher.shape(rows) for rows in self._rows]
        return {
            "examples_per_round": sum(map(len, self._rows)),
            "flops_per_round": self._flops,
            "devices": str(self._experiment.devices),
            "shapes_in_a_round": len(set(shapes)),
            "shapes_in_a_run": len(self._batcher.buckets.shapes),
            "real_tokens": float(self._lengths.sum(axis=1).mean()),
            "padded_tokens": float(np.mean([sum(shape[:texts]) for shape in shapes])),
            "peer_padded_tokens": float(
                np.mean([self._data.lengths[r].max(0).sum() for r in self._rows])
            ),
            "longest": self._data.lengths.max(axis=0).tolist(),
        }

    def export(self, path: Path) -> None:
        """Saves the same batches for the peer, each padded to its own longest row."""
        arrays: dict[str, np.ndarray] = {}
        for index, rows in enumerate(self._rows):
            arrays |= {f"{index}/{k}": v for k, v in _peer_batch(self._data, rows).items()}
        if isinstance(texts := self._data.texts, WordTexts):
            arrays |= {"tables/vectors": texts.vectors, "tables/spellings": texts.spellings}
        np.savez(path, allow_pickle=False, **arrays)

    def round(self) -> dict[str, float]:
        """`waiting` is the time that the host spent on input with no step left in flight."""
        compilations, waiting, count = self._compilations, 0.0, len(self._rows)
        in_flight: collections.deque[Any] = collections.deque()
        with prefetch(self._batch, range(count)) as batches:
            batch = next(
                batches
            )  # A run starts its pipeline once, and a round must not pay for it.
            started = time.perf_counter()
            for done in range(1, count + 1):
                in_flight.append(jax.tree.leaves(self._step(batch))[0])
                if len(in_flight) > 2:
                    in_flight.popleft().block_until_ready()
                if done < count:
                    asked = time.perf_counter()
                    batch = next(batches)
                    waiting += (time.perf_counter() - asked) * in_flight[-1].is_ready()
            jax.block_until_ready(list(in_flight))
        seconds = time.perf_counter() - started
        return {
            "seconds": seconds,
            "waiting": waiting,
            "compilations": self._compilations - compilations,
        }

    def penalty_overhead(self, seconds: float) -> float:
        """What learned-mixin +H adds to a step: the median ratio of steps taken in turn."""
        steps = self._step, _stepper(self._experiment, "learned_mixin_h")[0]
        batch = self._batch(len(self._rows) // 2)

        def timed(step: Callable[[Batch], Any]) -> float:
            started = time.perf_counter()
            jax.block_until_ready(step(batch))
            return time.perf_counter() - started

        timed(steps[1])
        ratios: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(ratios) < 3 or time.perf_counter() < deadline:
            ratios.append(timed(steps[1]) / timed(steps[0]))
        return float(np.median(ratios)) - 1

    def _batch(self, index: int) -> Batch:
        return self._experiment.devices.shard(self._batcher(self._rows[index]))

    def _count_compilation(self, event: str, duration_secs: float, **_: str | int) -> None:
        self._compilations += event.endswith("backend_compile_duration")


def _stepper(experiment: Experiment, method: str) -> tuple[Callable[[Batch], Any], Any, Any]:
    """A function that takes one more training step, its trainer, and the first state."""
    settings, devices = experiment.settings, experiment.devices
    objective = dataclasses.replace(
        experiment.objective, method=METHODS[method], entropy_weight=0.03
    )
    trainer = assembly.make_trainer(settings, objective, experiment.encoded["train"], devices)
    state = devices.replicate(trainer.initial_state(0, assembly.pretrained_params(settings)))

    def step(batch: Batch) -> Any:
        nonlocal state
        state, report = trainer.step(state, batch)
        return report

    return step, trainer, state


def _spread(groups: list[np.ndarray], lengths: np.ndarray, count: int) -> Sequence[np.ndarray]:
    """Full batches from evenly spaced quantiles of length."""
    size = max(map(len, groups))
    full = sorted((g for g in groups if len(g) == size), key=lambda g: lengths[g].max(0).sum())
    return [full[int((index + 0.5) * len(full) / count)] for index in range(count)]


def _peer_batch(data: Encoded, rows: np.ndarray) -> dict[str, np.ndarray]:
    shape = data.extent(rows)
    inputs, targets = data.collate(rows, shape)
    labels: dict[str, Any] = {"labels": targets.gold.argmax(axis=-1)}
    if isinstance(data.texts, WordTexts):
        names = ("question", "passage") if targets.gold.ndim == 3 else ("premise", "hypothesis")
        texts = zip(names, data.texts.texts, shape, strict=False)
        return labels | {name: text.take(rows).pad(width) for name, text, width in texts}
    return labels | {
        "input_ids": inputs.ids,
        "attention_mask": inputs.mask,
        "token_type_ids": inputs.segments,
    }


def _useful_flops(workload: Workload, params: Any, lengths: np.ndarray) -> float:
    """Two operations per weight and real token, and twice that again for the backward pass."""
    flops = 0.0
    for path, leaf in jax.tree.leaves_with_path(params["model"]):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        per_token = (
            "layer_" in name
            or "ward_" in name
            or (workload.model, name) == ("bidaf", "dense/kernel")
        )
        if per_token and name.endswith("kernel"):
            passage_only = workload.model == "bidaf" and not name.startswith("encoder")
            flops += 2.0 * leaf.size * (lengths[:, 1] if passage_only else lengths).sum()
    return flops * (3 if workload.train else 1)
