"""Runs a model over every row once, whatever the batch size and the number of devices."""

import collections
import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from debias_jax.parts.encoded import Shape
from debias_jax.parts.method import Params
from debias_jax.progress import progress_bar
from debias_jax.training import batching, packing
from debias_jax.training.batching import Batcher, Dataset, PaddedBatcher, StandardBatcher
from debias_jax.training.compiling import Programs
from debias_jax.training.devices import Devices
from debias_jax.training.objective import Batch
from debias_jax.training.ordering import balance_by_length, group_by_length
from debias_jax.training.packing import PackedBatcher
from debias_jax.training.shapes import ShapeBudget, StandardShapes

PredictFn = Callable[[Params, Batch], dict[str, jax.Array]]
Outputs = dict[str, list[np.ndarray]]
"""Each output of a model, row by row. Padding along the token axis is left on."""


class BatchPlan(NamedTuple):
    """The rows of each batch, and what pads or packs them."""

    batches: list[np.ndarray]
    batcher: Batcher


@dataclasses.dataclass
class Predictor:
    """A model's outputs for encoded rows: `predictor(params, encoded)`.

    `setup.make_predictor` makes one for whole splits. It uses all the devices, and fits its shapes
    to the rows of each call. `Predictor.for_requests` makes one for a program that calls again and
    again, with one row or with many.

    Either compiles a shape when it first needs it, copies the weights to the devices only when it
    is given other ones, and changes none of JAX's settings. So keep it from one call to the next.
    """

    predict: PredictFn
    devices: Devices
    batch_size: int = 64
    max_shapes: int = 32
    may_pack: bool = False
    """Whether the model reads `Packed` inputs. They are used where they cost less."""
    standard: StandardShapes | None = None
    """Shapes to use on a single device, in place of fitted ones."""

    def __post_init__(self) -> None:
        self.step = self.devices.map_predict(self.predict)
        self._programs = Programs(self.step)
        self._packed_shapes: list[Shape] = []
        self._last_weights: tuple[list[Any], Params] | None = None

    @classmethod
    def for_requests(
        cls, predict: PredictFn, batch_size: int, padding_limit: int | None
    ) -> "Predictor":
        """A predictor on one of this host's devices, whose shapes do not depend on the rows.

        Args:
            padding_limit: The architecture's.
        """
        standard = StandardShapes(padding_limit)
        return cls(predict, Devices(1, local=True), batch_size, standard=standard)

    def __call__(self, params: Params, data: Dataset, title: str = "Predicting") -> Outputs:
        outputs: Outputs = collections.defaultdict(list)
        order: list[int] = []
        for rows, results in self.stream(params, data, title):
            order += rows.tolist()
            for name, values in results.items():
                outputs[name].extend(values)
        indices = np.argsort(order)
        return {name: [values[index] for index in indices] for name, values in outputs.items()}

    def stream(
        self, params: Params, data: Dataset, title: str | None = "Predicting"
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Yields each batch's rows and their outputs, for outputs too large to hold at once.

        Args:
            title: Of the progress bar. With `None` there is no bar, and no thread is started.
        """
        plan = self.plan(params, data)
        batches, batcher = plan
        on_devices = self._replicated(params)

        def make_batch(index: int) -> Batch:
            return self.devices.shard(batcher(batches[index]))

        def fetch(index: int, results: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            rows = batches[index]
            real = np.argsort(batcher.shard_indices(rows), axis=None)[: len(rows)]
            fetched = jax.device_get(results).items()
            return rows, {
                name: array.reshape(-1, *array.shape[2:])[real] for name, array in fetched
            }

        is_small_request = self.standard and len(batches) == 1
        if title is None or is_small_request:
            for index in range(len(batches)):
                yield fetch(index, self.step(on_devices, make_batch(index)))
            return
        self._start_compiling(params, plan)
        self._programs.wait()
        with (
            batching.prefetch(make_batch, range(len(batches))) as ready,
            progress_bar(title, len(batches), "batches") as show,
        ):
            # One batch is always in flight while the one before it is fetched.
            in_flight = self.step(on_devices, next(ready))
            for index, batch in enumerate(ready):
                previous, in_flight = in_flight, self.step(on_devices, batch)
                yield fetch(index, previous)
                show(index + 1, "")
            yield fetch(len(batches) - 1, in_flight)

    def plan(self, params: Params, data: Dataset) -> BatchPlan:
        """The batches for these rows. Only the shapes of the parameters are read."""
        if self.standard:
            batches = self.standard.groups(data.lengths, self.batch_size)
            return BatchPlan(batches, StandardBatcher(data, self.standard, self.batch_size))
        budget = ShapeBudget.for_model(params["model"], self.devices.platform, most=self.max_shapes)
        batches, padded = self._padded(data, budget)
        if self.may_pack and packing.can_pack(data):
            balanced, packed = self._packed(data, budget)
            new = [shape for shape in packed.shapes if shape not in self._packed_shapes]
            saving = padded.sample_cost - packed.sample_cost
            if saving >= budget.price * (len(new) - len(padded.shapes)):
                self._packed_shapes += new
                return BatchPlan(balanced, packed)
        return BatchPlan(batches, padded)

    def arguments(self, params: Params, plan: BatchPlan) -> list[tuple[Params, Batch]]:
        """The shapes of `step`'s arguments, once for each program that the plan needs."""
        samples = plan.batcher.one_per_program(plan.batches)
        return [self.devices.abstract(params, plan.batcher(rows)) for rows in samples]

    def compile_ahead(self, params: Params, data: Dataset) -> None:
        """Starts to compile each shape that these rows need. `params` may be abstract."""
        self._start_compiling(params, self.plan(params, data))

    def _start_compiling(self, params: Params, plan: BatchPlan) -> None:
        for arguments in self.arguments(params, plan):
            self._programs.start(*arguments)

    def _replicated(self, params: Params) -> Params:
        """The parameters on the devices. Those of the last call are there already."""
        leaves = jax.tree.leaves(params)
        if self._last_weights:
            last, on_devices = self._last_weights
            if len(last) == len(leaves) and all(map(operator.is_, last, leaves)):
                return on_devices
        self._last_weights = leaves, self.devices.replicate(params)
        return self._last_weights[1]

    def _padded(self, data: Dataset, budget: ShapeBudget) -> tuple[list[np.ndarray], PaddedBatcher]:
        is_long = batching.is_long(data)
        groups = [
            group
            for rows in map(np.flatnonzero, (~is_long, is_long))
            if len(rows)
            for group in group_by_length(rows, data.lengths, self.batch_size)
        ]
        batcher = PaddedBatcher(
            data, groups, (len(self.devices),), budget, local_indices=self.devices.local_indices
        )
        return [rows for group in groups for rows in batcher.cut(group)], batcher

    def _packed(self, data: Dataset, budget: ShapeBudget) -> tuple[list[np.ndarray], PackedBatcher]:
        batches = balance_by_length(np.arange(len(data.lengths)), data.lengths, self.batch_size)
        return batches, packing.batcher_for(data)(
            data,
            batches,
            (len(self.devices),),
            budget,
            batch_size=self.batch_size,
            local_indices=self.devices.local_indices,
            compiled=self._packed_shapes,
        )
