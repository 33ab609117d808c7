"""The bias product and the learned-mixin (Clark et al. 2019, sections 3.2.3 to 3.2.5)."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax import losses
from debias_jax.errors import UserError
from debias_jax.models.gate import Gate
from debias_jax.models.outputs import States
from debias_jax.parts import Method, ModelOutput, Targets, Terms
from debias_jax.parts.method import ENSEMBLE, Metrics, Params, State
from debias_jax.settings import GateSettings, Settings

_COLLAPSED_GATE = 0.05

GateLogits = Float[Array, "batch biases"]


def bias_product() -> Method:
    """Trains the main model in a product of experts with each bias."""
    return Method.of(
        lambda logits, targets: targets.cross_entropy(_product(logits, targets)),
        measure=lambda params, output, targets: {ENSEMBLE: _product(output.logits, targets)},
        needs_bias=True,
        is_ensemble=True,
    )


def _product(logits: Array, targets: Targets) -> Array:
    for bias_log_probs in targets.biases:
        logits = losses.bias_product(logits, bias_log_probs, where=targets.where)
    return logits


def learned_mixin(
    entropy_weight: float = 0.0, reads_tokens: bool = False, limit: float | None = None
) -> Method:
    """Ensembles each bias under a gate of its own, which reads the main model's hidden state.

    With `reads_tokens`, a classifier's gate pools the token states for itself, as a reader's does.
    `limit` is the `Gate`'s. The defaults are the paper's method.
    """

    def init(output: ModelOutput, targets: Targets, key: Array) -> tuple[Params, State]:
        view = _view(output, reads_tokens)
        variables = Gate(len(targets.biases)).init(jax.random.split(key)[1], view)
        return {"gate": variables["params"]}, ()

    def gate(params: Params, output: ModelOutput) -> GateLogits:
        weights = jax.tree.map(lambda array: array.astype(output.logits.dtype), params["gate"])
        module = Gate(len(weights["output"]["bias"]), limit=limit)
        return module.apply({"params": weights}, _view(output, reads_tokens))  # type: ignore[return-value]

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        gate_logits = gate(params, output)
        ensemble = _ensemble(output.logits, gate_logits, targets)
        return Terms(
            targets.cross_entropy(ensemble), statistics=_gate_metrics(gate_logits, targets)
        )

    def measure(params: Params, output: ModelOutput, targets: Targets) -> Metrics:
        gate_logits = gate(params, output)
        ensemble = _ensemble(output.logits, gate_logits, targets)
        return _gate_metrics(gate_logits, targets) | {ENSEMBLE: ensemble}

    def objective(state: State, means: Metrics) -> tuple[Array, Metrics]:
        return means["loss"] + means.get("entropy_weight", entropy_weight) * means["penalty"], {}

    return Method(
        loss,
        init=init,
        objective=objective,
        constants={"entropy_weight": entropy_weight},
        measure=measure,
        warning=_warning,
        needs_bias=True,
        is_ensemble=True,
    )


def without_penalty(gate: GateSettings) -> Method:
    """The method `learned_mixin`."""
    return learned_mixin(0.0, gate.reads == "tokens", gate.limit)


def with_penalty(settings: Settings) -> Method:
    """The method `learned_mixin_h`."""
    gate = settings.gate
    return learned_mixin(settings.entropy_weight, gate.reads == "tokens", gate.limit)


def _view(output: ModelOutput, reads_tokens: bool) -> Array | tuple[States, ...]:
    if reads_tokens and not isinstance(output.hidden, tuple):
        if output.tokens is None:
            raise UserError(
                "With gate.reads=tokens, the gate reads the model's token states, and this model "
                "gives none. Set gate.reads=hidden."
            )
        return (output.tokens,)
    if output.hidden is None:
        raise UserError(
            "A learned mixin's gate reads the model's last hidden layer. Have the model return "
            "ModelOutput(logits, hidden), or use method=bias_product."
        )
    return output.hidden


def _ensemble(logits: Array, gate_logits: GateLogits, targets: Targets) -> Array:
    for bias_log_probs, gate_logit in zip(targets.biases, gate_logits.T, strict=True):
        logits = losses.learned_mixin(logits, bias_log_probs, gate_logit, where=targets.where)
    return logits


def _gate_metrics(gate_logits: GateLogits, targets: Targets) -> Metrics:
    """Each example's entropy penalty, summed over the biases, and its mean gate."""
    penalties = [
        losses.entropy_penalty(bias_log_probs, gate_logit, where=targets.where)
        for bias_log_probs, gate_logit in zip(targets.biases, gate_logits.T, strict=True)
    ]
    penalty = jnp.stack(penalties).sum(axis=0).reshape(len(gate_logits), -1)
    return {"penalty": penalty.mean(axis=1), "gate": jax.nn.softplus(gate_logits).mean(axis=1)}


def _warning(figures: Mapping[str, float]) -> str | None:
    if figures.get("gate", 1) >= _COLLAPSED_GATE:
        return None
    return (
        f"The gate has collapsed: its mean is {figures['gate']:.3f}, so the ensemble ignores the "
        "bias. Use method=learned_mixin_h, or raise entropy_weight."
    )
