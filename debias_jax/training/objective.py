"""Joins a main model, a method and a gate into what the step differentiates."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from debias_jax.losses import domains
from debias_jax.losses.distributions import log_softmax
from debias_jax.losses.methods import Method, Targets, gate_entropy
from debias_jax.losses.smoothing import smooth
from debias_jax.models.gate import Gate
from debias_jax.models.outputs import ModelOutput

Params = dict[str, Any]
"""The main model's under `model`, and where needed `gate`, `smoothing` and `discriminator`."""


class Batch(NamedTuple):
    inputs: PyTree
    targets: Targets
    real: Bool[Array | np.ndarray, " batch"]
    """False for the rows that only fill the batch out."""


class Sum(NamedTuple):
    """A mean in two parts, which add up across devices and are divided once."""

    total: Array
    weight: Array

    @classmethod
    def over_real_rows(cls, values: Array, batch: Batch) -> "Sum":
        real = jnp.asarray(batch.real, jnp.float32)
        return cls(jnp.tensordot(real, values.astype(jnp.float32), 1), real.sum())


Sums = dict[str, Sum]
Whole = Callable[[Sums], Sums]
"""From one shard's sums to those of the whole batch."""


@dataclasses.dataclass(frozen=True)
class DomainTerms:
    """Vasko's additions to the reading loss. They judge the discriminator, or else the router."""

    domain_weight: float = 0.0
    adversarial_weight: float = 0.0
    importance_weight: float = 0.0
    discriminator: nn.Module | None = None


@dataclasses.dataclass(frozen=True)
class Objective:
    model: nn.Module
    method: Method
    entropy_weight: float = 0.0
    compute_dtype: str = "float32"
    multi_label: bool = False
    """Each answer is a two-class problem: their losses are summed, and the bias is smoothed."""
    domain_terms: DomainTerms | None = None

    @property
    def discriminator(self) -> nn.Module | None:
        return self.domain_terms.discriminator if self.domain_terms else None

    def init(self, inputs: PyTree, *, biases: int = 1, key: Array) -> Params:
        model_key, gate_key = jax.random.split(key)
        output, variables = self.model.init_with_output(model_key, inputs)
        params: Params = {"model": variables["params"]}
        if self.method.gated:
            params["gate"] = Gate(biases).init(gate_key, output.hidden)["params"]
        if self.multi_label and self.method.ensembled:
            params["smoothing"] = {"bias": jnp.float32(-1)}
        if self.discriminator is not None:
            own_key = jax.random.fold_in(key, 2)
            params["discriminator"] = self.discriminator.init(own_key, output.summary)["params"]
        return params

    def loss(
        self, params: Params, batch: Batch, whole: Whole, *, key: Array
    ) -> tuple[Float[Array, ""], Sums]:
        """This shard's part of the loss, times the whole batch's weight, `sums["loss"].weight`."""
        output = self._forward(params, batch.inputs, {"dropout": key})
        targets, gate_logits = self._bias_side(params, batch.targets, output)
        terms = self.method.terms(output.logits, targets, gate_logits)
        real = jnp.expand_dims(batch.real, range(1, terms.loss.ndim))
        weight = jnp.broadcast_to(real * terms.weight, terms.loss.shape)
        answers = terms.loss.shape[1] if self.multi_label else 1
        loss, penalty = answers * jnp.sum(weight * terms.loss), jnp.sum(weight * terms.penalty)

        sums = {"loss": Sum(loss, weight.sum())}
        if self.method.gated:
            entropy = gate_entropy(targets, gate_logits)  # Logged even where it is not trained on.
            sums["penalty"] = Sum(jnp.sum(weight * entropy), weight.sum())
            sums["gate"] = Sum.over_real_rows(nn.softplus(gate_logits).mean(axis=1), batch)
        total = loss + self.entropy_weight * penalty
        if self.domain_terms is not None:
            sums |= self._domain_sums(params, batch, output)
            total += _domain_loss(self.domain_terms, sums, whole(jax.lax.stop_gradient(sums)))
        return total, sums

    def discriminator_loss(
        self, params: Params, batch: Batch, whole: Whole, *, key: Array
    ) -> tuple[Float[Array, ""], Sums]:
        """The second update of the Adversarial variant, which sees a detached `[CLS]` state."""
        output = jax.lax.stop_gradient(self._forward(params, batch.inputs, {"dropout": key}))
        loss = self._domain_sums(params, batch, output)["domain_loss"]
        return loss.total, {"loss": loss}

    def predict(self, params: Params, batch: Batch) -> dict[str, Array]:
        """The main model's own `log_probs` or `choice`, and whatever else is measured per row."""
        output = self._forward(params, batch.inputs, {})
        log_probs = log_softmax(output.logits, batch.targets.where)
        outputs = {"log_probs": log_probs}
        if self.multi_label:  # Thousands of answers for each question would fill the host's memory.
            outputs = {"choice": jnp.argmax(log_probs[..., 0] - log_probs[..., 1], axis=1)}
        if self.method.gated:
            targets, gate_logits = self._bias_side(params, batch.targets, output)
            penalty = gate_entropy(targets, gate_logits)
            outputs["penalty"] = penalty.reshape(len(penalty), -1).mean(axis=1)
            outputs["gate"] = nn.softplus(gate_logits).mean(axis=1)
        if self.domain_terms is not None:
            outputs["domain_probs"] = nn.softmax(self._domain_logits(params, output))
        return outputs

    def summarize(self, params: Params, batch: Batch) -> dict[str, Array]:
        """`predict`, with a reader's `summary` vector."""
        summary = jnp.asarray(self._forward(params, batch.inputs, {}).summary, jnp.float32)
        return self.predict(params, batch) | {"summary": summary}

    def _forward(self, params: Params, inputs: PyTree, rngs: dict[str, Array]) -> Any:
        model_params, inputs = jax.tree.map(self._cast, (params["model"], inputs))
        return self.model.apply({"params": model_params}, inputs, rngs=rngs)

    def _bias_side(
        self, params: Params, targets: Targets, output: ModelOutput
    ) -> tuple[Targets, Any]:
        """The targets as the method is to see them, and the gates' logits."""
        if "smoothing" in params:
            biases = (smooth(bias, params["smoothing"]["bias"]) for bias in targets.biases)
            targets = targets._replace(biases=tuple(biases))
        if not self.method.gated:
            return targets, jnp.zeros((len(output.logits), len(targets.biases)))
        variables = {"params": jax.tree.map(self._cast, params["gate"])}
        return targets, Gate(len(targets.biases)).apply(variables, output.hidden)

    def _domain_logits(self, params: Params, output: ModelOutput) -> Array:
        logits: Any = output.expert_logits
        if self.discriminator is not None:
            logits = self.discriminator.apply({"params": params["discriminator"]}, output.summary)
        return logits.astype(jnp.float32)

    def _domain_sums(self, params: Params, batch: Batch, output: ModelOutput) -> Sums:
        assert self.domain_terms is not None
        logits, domain = self._domain_logits(params, output), batch.targets.domain
        rows = {"adversarial_loss": domains.adversarial_loss(logits), "use": nn.softmax(logits)}
        if self.discriminator is not None or self.domain_terms.domain_weight:
            assert domain is not None
            rows["domain_loss"] = domains.domain_loss(logits, domain)
            rows["domain_accuracy"] = 100.0 * (logits.argmax(axis=1) == domain)
        return {name: Sum.over_real_rows(values, batch) for name, values in rows.items()}

    def _cast(self, array: Array) -> Array:
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        return jnp.asarray(array, self.compute_dtype if is_float else None)


def _domain_loss(weights: DomainTerms, own: Sums, whole: Sums) -> Float[Array, ""]:
    per_row = weights.adversarial_weight * own["adversarial_loss"].total
    if weights.domain_weight:
        per_row += weights.domain_weight * own["domain_loss"].total
    # The importance loss is no sum over rows. Each shard takes it at the whole batch's value, and
    # differentiates through its own rows alone, so the shards' gradients add up to the true one.
    use = whole["use"].total + own["use"].total - jax.lax.stop_gradient(own["use"].total)
    importance = weights.importance_weight * domains.importance_loss(use)
    return (per_row / whole["use"].weight + importance) * whole["loss"].weight
