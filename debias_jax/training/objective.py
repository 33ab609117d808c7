"""Joins a main model, a method and a gate into what the step differentiates."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from debias_jax.losses import entropy_penalty
from debias_jax.losses.distributions import log_softmax
from debias_jax.losses.methods import Method, Targets
from debias_jax.models.gate import Gate

Params = dict[str, Any]
"""The main model's parameters under `model`, and for a gated method the gate's under `gate`."""


class Batch(NamedTuple):
    inputs: PyTree
    targets: Targets
    real: Bool[Array, " batch"]
    """False for the rows that only fill the batch out."""


class Sums(NamedTuple):
    """Totals over real rows. They add up across devices, and are divided once."""

    loss: Float[Array, ""]
    penalty: Float[Array, ""]
    weight: Float[Array, ""]
    gate: Float[Array, ""]
    examples: Float[Array, ""]


@dataclasses.dataclass(frozen=True)
class Objective:
    model: nn.Module
    method: Method
    entropy_weight: float = 0.0
    compute_dtype: str = "float32"

    def init(self, inputs: PyTree, *, key: Array) -> Params:
        model_key, gate_key = jax.random.split(key)
        output, variables = self.model.init_with_output(model_key, inputs)
        params = {"model": variables["params"]}
        if self.method.gated:
            params["gate"] = Gate().init(gate_key, output.hidden)["params"]
        return params

    def loss(self, params: Params, batch: Batch, *, key: Array) -> tuple[Float[Array, ""], Sums]:
        """The weighted sum of the rows' losses, which the step divides by the summed weight."""
        logits, gate_logit = self._forward(params, batch.inputs, {"dropout": key})
        terms = self.method.terms(logits, batch.targets, gate_logit)
        real = jnp.expand_dims(batch.real, range(1, terms.loss.ndim))
        weight = jnp.broadcast_to(real * terms.weight, terms.loss.shape)
        sums = Sums(
            loss=jnp.sum(weight * terms.loss),
            penalty=jnp.sum(weight * terms.penalty),
            weight=jnp.sum(weight),
            gate=jnp.sum(batch.real * nn.softplus(gate_logit)),
            examples=jnp.sum(batch.real, dtype=jnp.float32),
        )
        return sums.loss + self.entropy_weight * sums.penalty, sums

    def predict(self, params: Params, batch: Batch) -> dict[str, Array]:
        """The main model's own `log_probs`, and if there is a gate, `gate` and `penalty`."""
        logits, gate_logit = self._forward(params, batch.inputs, {})
        _, bias_log_probs, where = batch.targets
        outputs = {"log_probs": log_softmax(logits, where)}
        if self.method.gated:
            penalty = entropy_penalty(bias_log_probs, gate_logit, where=where)
            outputs["penalty"] = penalty.reshape(len(penalty), -1).mean(axis=1)
            outputs["gate"] = nn.softplus(gate_logit)
        return outputs

    def _forward(
        self, params: Params, inputs: PyTree, rngs: dict[str, Array]
    ) -> tuple[Array, Array]:
        params, inputs = jax.tree.map(self._cast, (params, inputs))
        output: Any = self.model.apply({"params": params["model"]}, inputs, rngs=rngs)
        if not self.method.gated:
            return output.logits, jnp.zeros(len(output.logits))
        gate_logit: Any = Gate().apply({"params": params["gate"]}, output.hidden)
        return output.logits, gate_logit

    def _cast(self, array: Array) -> Array:
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        return jnp.asarray(array, self.compute_dtype if is_float else None)
