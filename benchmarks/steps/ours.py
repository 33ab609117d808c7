"""Times debias_jax through its own batching, prefetching and compiled steps."""

import collections
import dataclasses
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import products
from benchmarks.steps.workloads import VECTOR_WIDTH, Workload
from debias_jax.architectures.word_features import WordFeaturizer, WordTexts
from debias_jax.config import load_settings
from debias_jax.parts import Encoded
from debias_jax.runs import compile, hardware
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run import Run
from debias_jax.training.batching import prefetch
from debias_jax.training.loop import Trainer
from debias_jax.training.objective import Batch
from debias_jax.training.ordering import TrainingOrder, group_by_length
from debias_jax.training.packing import PackedBatcher

_SAMPLED_STEPS = 2_000


class Ours:
    """A workload, ready to be timed round after round."""

    def __init__(self, workload: Workload, data_dir: Path | None, *, bfloat16: bool) -> None:
        dtype = {"train.dtype": "bfloat16" if bfloat16 else "float32"}
        settings = load_settings(workload.config, workload.overrides | dtype)
        devices = hardware.start_devices(
            hardware.cpu_devices(settings, resolve(settings).architecture)
        )
        self._run = run = compile.untrained_run(settings, devices, data_dir)
        self._workload = workload
        self._compilations = 0
        jax.config.update("jax_enable_compilation_cache", False)
        jax.monitoring.register_event_duration_secs_listener(self._count_compilation)

        split = "train" if workload.train else "dev"
        self._data = data = run.encoded[split]
        trainer = _trainer(run, "none")
        state = _first_state(run, trainer)

        def train(batch: Batch) -> Any:
            nonlocal state
            state, report = trainer.step(state, batch)
            return report

        self._step: Callable[[Batch], Any] = train
        if workload.train:
            groups = list(map(trainer.order, range(_SAMPLED_STEPS)))
            self._batcher = trainer.batcher
        else:
            predictor = run.predictor
            params = trainer.params(state)
            params = run.devices.replicate(params)
            groups, self._batcher = predictor.plan(params, data)
            self._step = lambda batch: predictor.step(params, batch)
        self._rows = self._peer_rows = _spread(groups, data.lengths, workload.batches)
        size = len(self._rows[0])
        if isinstance(self._batcher, PackedBatcher):
            # Packed batches mix all lengths, and the peer would have to pad them. It gets as many
            # batches of its own kind, from the same data.
            order = TrainingOrder(data.lengths, size, settings.seed)
            grouped = list(map(order, range(order.steps_per_epoch)))
            self._peer_rows = _spread(grouped, data.lengths, workload.batches)
        elif workload.model == "coattention":
            # The peer keeps its two texts apart. So each side groups one pool in its own way.
            apart = WordFeaturizer(
                run.prepared.corpus.vectors(settings.words.vectors), settings.words.max_chars
            )
            self._data = run.prepared.task.encode(run.prepared.corpus.splits[split].examples, apart)
            pool = np.random.default_rng(0).permutation(len(data.lengths))[
                : workload.batches * size
            ]
            self._rows = group_by_length(pool, data.lengths, size)
            self._peer_rows = group_by_length(pool, self._data.lengths, size)
        self._lengths = self._data.lengths[np.concatenate(self._rows)]
        self._flops = useful_flops(workload, state.params, self._lengths)
        self._room = sum(map(self._batcher.capacity, self._rows))

    def describe(self) -> dict[str, Any]:
        """Tokens are counted for each example."""
        peer_lengths = [self._data.lengths[rows] for rows in self._peer_rows]
        return {
            "examples_per_round": len(self._lengths),
            "flops_per_round": self._flops,
            "devices": str(self._run.devices),
            "packed": isinstance(self._batcher, PackedBatcher),
            "shapes_in_a_round": len({self._batcher.compile_key(rows) for rows in self._rows}),
            "shapes_in_a_run": len(self._batcher.shapes),
            "real_tokens": float(self._lengths.sum(axis=1).mean()),
            "padded_tokens": self._room / len(self._lengths),
            "peer_real_tokens": float(np.concatenate(peer_lengths).sum(axis=1).mean()),
            "peer_padded_tokens": float(np.mean([batch.max(0).sum() for batch in peer_lengths])),
            "longest": self._data.lengths.max(axis=0).tolist(),
        }

    def export(self, path: Path) -> None:
        """Saves the peer's batches, each padded to its own longest row."""
        arrays: dict[str, np.ndarray] = {}
        for index, rows in enumerate(self._peer_rows):
            arrays |= {f"{index}/{k}": v for k, v in _peer_batch(self._data, rows).items()}
        if isinstance(texts := self._data.texts, WordTexts):
            arrays |= {"tables/vectors": texts.vectors, "tables/spellings": texts.spellings}
        np.savez(path, allow_pickle=False, **arrays)

    def round(self) -> dict[str, float]:
        """`waiting` is the time that the host spent on input with no step left in flight."""
        compilations = self._compilations
        waiting = 0.0
        count = len(self._rows)
        in_flight: collections.deque[Any] = collections.deque()
        with prefetch(self._batch, range(count)) as batches:
            # A run starts its pipeline once, so a round must not pay for that.
            batch = next(batches)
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
        """What learned-mixin +H adds to a step, from the quickest of steps taken in turn.

        Both update one state, because where a large state lies in memory matters more than this.
        """
        del self._step
        penalised = _trainer(self._run, "learned_mixin_h")
        plain = _trainer(self._run, "none", init=penalised.objective.method.init)
        state = _first_state(self._run, penalised)
        batch = self._batch(len(self._rows) // 2)

        def timed(trainer: Trainer) -> float:
            nonlocal state
            started = time.perf_counter()
            state, _ = jax.block_until_ready(trainer.step(state, batch))
            return time.perf_counter() - started

        pairs = [(timed(plain), timed(penalised))]
        deadline = time.perf_counter() + seconds
        while len(pairs) < 5 or time.perf_counter() < deadline:
            pairs.append((timed(plain), timed(penalised)))
        without, with_penalty = np.min(pairs, axis=0)
        return float(with_penalty / without) - 1

    def matrix_product_rate(self, bfloat16: bool) -> float:
        product = products.in_jax("bfloat16" if bfloat16 else "float32")
        return products.peak_rate(product, accelerated=jax.default_backend() != "cpu")

    def _batch(self, index: int) -> Batch:
        return self._run.devices.shard(self._batcher(self._rows[index]))

    def _count_compilation(self, event: str, duration_secs: float, **_: str | int) -> None:
        self._compilations += event.endswith("backend_compile_duration")


def _trainer(run: Run, method: str, **fields: Any) -> Trainer:
    settings = run.settings.with_keys({"method": method, "entropy_weight": 0.03})
    changed = dataclasses.replace(resolve(settings).method, **fields)
    objective = dataclasses.replace(run.objective, method=changed)
    return dataclasses.replace(run, objective=objective).trainer


def _first_state(run: Run, trainer: Trainer) -> Any:
    pretrained = run.prepared.model.pretrained()
    return run.devices.replicate(trainer.initial_state(0, pretrained))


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


def useful_flops(workload: Workload, params: Any, lengths: np.ndarray) -> float:
    """Two operations per weight and real token in each pass, less those that no result needs.

    A classifier needs its last layer at one token alone, and frozen word vectors need no gradient.
    """
    kernels = {
        name: leaf
        for path, leaf in jax.tree.leaves_with_path(params["model"])
        if (name := jax.tree_util.keystr(path, simple=True, separator="/")).endswith("kernel")
    }
    passes = 3 if workload.train else 1
    flops = 0.0
    if not workload.is_recurrent:
        layers = {name: int(at[1]) for name in kernels if (at := re.search(r"layer_(\d+)", name))}
        for name, layer in layers.items():
            at_one_token = workload.data == "mnli" and layer == max(layers.values())
            flops += 2.0 * kernels[name].size * (len(lengths) if at_one_token else lengths.sum())
        return passes * flops
    for name, kernel in kernels.items():
        if "ward_" in name or (workload.model, name) == ("bidaf", "dense/kernel"):
            is_first = name.startswith("encoder")
            tokens = (lengths if is_first or workload.model != "bidaf" else lengths[:, 1]).sum()
            reads_vectors = is_first and kernel.shape[0] > VECTOR_WIDTH
            spared = VECTOR_WIDTH * kernel.shape[1] if reads_vectors and workload.train else 0
            flops += 2.0 * (passes * kernel.size - spared) * tokens
    return flops
