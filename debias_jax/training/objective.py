"""Joins a main model and a method into what the step differentiates."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from debias_jax.losses.distributions import log_softmax
from debias_jax.parts import Method, ModelOutput, Targets
from debias_jax.parts.method import ENSEMBLE, Params, State
from debias_jax.training import contracts

COLLECTIONS = "collections"
"""The key of a model's untrained variables, such as BatchNorm's, beside its parameters."""


class Batch(NamedTuple):
    """The arrays of some rows."""

    inputs: PyTree
    targets: Targets
    mask: Bool[Array | np.ndarray, " batch"]
    """False for the rows that only fill the batch out."""


class Sum(NamedTuple):
    """A mean in two parts, which add up across devices and are divided once."""

    total: Array
    weight: Array

    @property
    def mean(self) -> Array:
        # The weights may all be zero, as when a bias is sure of every answer.
        return self.total / jnp.maximum(self.weight, 1e-12)


Sums = dict[str, Sum]


@dataclasses.dataclass(frozen=True)
class Objective:
    """A main model with the method that trains it.

    Its `params` have the main model's under `model`, and the method's under their own names.
    """

    model: Any
    """A Linen module, or an NNX one."""
    method: Method
    compute_dtype: str = "float32"
    readout: Callable[[Array], dict[str, Array]] = lambda log_probs: {"log_probs": log_probs}
    precision: str = "default"
    """Of float32 matrix products, as in `jax.default_matmul_precision`."""
    adapt_logits: Callable[[Array], Array] = lambda logits: logits
    """Gives the module's logits the targets' shape, before the method and `readout` see them."""

    @property
    def methods(self) -> list[Method]:
        """One for each update of a step, in order."""
        return [self.method, *filter(None, [self.method.adversary])]

    def matmul_precision(self) -> contextlib.AbstractContextManager[object]:
        """A block in which matrix products are traced at the objective's `precision`."""
        if self.precision == "default":
            return contextlib.nullcontext()
        return jax.default_matmul_precision(self.precision)

    def init(self, inputs: PyTree, targets: Targets, *, key: Array) -> list[tuple[Params, State]]:
        """The parameters that each update trains, and its method's state."""
        output, variables = self._linen.init_with_output(
            jax.random.split(key)[0], inputs, **self._flags(train=False)
        )
        output = contracts.checked_output(output, targets, self.adapt_logits)
        (params, state), *others = (
            contracts.checked_start(method.init(output, targets, key)) for method in self.methods
        )
        starts = [(params, state), *others]
        every = {name: tree for part, _ in starts for name, tree in part.items()}
        for method, (_, method_state) in zip(self.methods, starts, strict=True):
            check = functools.partial(_check_method_shapes, method)
            jax.eval_shape(check, every, method_state, output, targets)
        collections = {name: tree for name, tree in variables.items() if name != "params"}
        model = {"model": variables["params"]} | ({COLLECTIONS: collections} if collections else {})
        return [(params | model, state), *others]

    def sums(
        self, method: Method, params: Params, state: State, batch: Batch, *, key: Array
    ) -> tuple[Sums, Params]:
        """A shard's sums of the `loss` and of each statistic, and the model's new collections."""
        output, collections = self._forward(params, batch, key=key)
        terms = contracts.checked_terms(
            method.loss(params, state, output, batch.targets), batch.targets
        )
        mask = jnp.asarray(batch.mask, jnp.float32)
        weight = _per_row(mask, terms.loss) * _per_row(terms.weight, terms.loss)
        sums = {
            name: Sum(jnp.tensordot(mask, values.astype(jnp.float32), 1), mask.sum())
            for name, values in terms.statistics.items()
        }
        return sums | {"loss": Sum(jnp.sum(weight * terms.loss), weight.sum())}, collections

    def predict(self, params: Params, batch: Batch) -> dict[str, Array]:
        """The main model's own readout, and whatever the method measures for each row."""
        output, _ = self._forward(params, batch)
        readout = self.readout(log_softmax(output.logits, batch.targets.where))
        measures = dict(self.method.measure(params, output, batch.targets))
        if ENSEMBLE in measures:
            joint = self.readout(measures.pop(ENSEMBLE))
            measures |= {f"{ENSEMBLE}/{name}": values for name, values in joint.items()}
        return readout | measures

    def summarize(self, params: Params, batch: Batch) -> dict[str, Array]:
        """`predict`, with the model's one `summary` vector for each row."""
        output, _ = self._forward(params, batch)
        summary = contracts.checked_summary(output)
        return self.predict(params, batch) | {"summary": summary.astype(jnp.float32)}

    def _forward(
        self, params: Params, batch: Batch, *, key: Array | None = None
    ) -> tuple[ModelOutput, Params]:
        """The model's output and its changed collections. With a key, it is in training mode."""
        train = key is not None
        collections = params.get(COLLECTIONS, {})
        model_params, inputs = jax.tree.map(self._cast, (params["model"], batch.inputs))
        with self.matmul_precision():
            output, changed = self._linen.apply(
                {"params": model_params} | collections,
                inputs,
                rngs={} if key is None else {"dropout": key},
                mutable=list(collections) if train else [],
                **self._flags(train=train),
            )
        return contracts.checked_output(output, batch.targets, self.adapt_logits), dict(changed)

    @functools.cached_property
    def _linen(self) -> nn.Module:
        if isinstance(self.model, nn.Module):
            return self.model
        from debias_jax.training.nnx_adapter import NNXAdapter  # NNX is slow to import.

        return NNXAdapter.of_instance(self.model)

    def _flags(self, *, train: bool) -> dict[str, Any]:
        takes_flag = "train" in inspect.signature(type(self._linen).__call__).parameters
        return {"train": train} if takes_flag else {}

    def _cast(self, array: Array) -> Array:
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        return jnp.asarray(array, self.compute_dtype if is_float else None)


def _check_method_shapes(
    method: Method, params: Params, state: State, output: ModelOutput, targets: Targets
) -> None:
    """Checks what a method returns, without the cost of tracing a whole step."""
    terms = contracts.checked_terms(method.loss(params, state, output, targets), targets)
    means = {name: values.mean(axis=0) for name, values in terms.statistics.items()}
    contracts.checked_state(method.update(state, means | {"loss": terms.loss.mean()}), state)


def _per_row(values: Array | float, like: Array) -> Array:
    """Broadcasts from the first axis."""
    return jnp.broadcast_to(jnp.expand_dims(values, range(jnp.ndim(values), like.ndim)), like.shape)
