"""Vasko's additions to any method's loss, for a model that is trained on several domains."""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from debias_jax.losses.domains import adversarial_loss, domain_loss, importance_loss
from debias_jax.parts import Encoded, Method, ModelOutput, Targets, Terms, TrainingData
from debias_jax.parts.method import Metrics, Params, State

Judge = Callable[[Params, ModelOutput], Array]
"""Gives each example a logit for each expert, or for each domain."""


def with_experts(
    method: Method,
    domains: Sequence[str] = (),
    *,
    importance_weight: float = 0.0,
    adversarial_weight: float = 0.0,
    domain_weight: float = 0.0,
) -> Method:
    """Trains a mixture's router (equations 5, 8 and 9). With `domains`, each has its own expert."""

    def measure(params: Params, output: ModelOutput, targets: Targets) -> Metrics:
        return judged.measure(params, output, targets) | {"expert": nn.softmax(router({}, output))}

    def router(params: Params, output: ModelOutput) -> Array:
        return jnp.asarray(output.expert_logits, jnp.float32)

    weights = {"importance_loss": importance_weight, "adversarial_loss": adversarial_weight}
    if domains:
        weights["domain_loss"] = domain_weight
    judged = _judged(method, router, domains, weights)
    return dataclasses.replace(judged, measure=measure)


def with_discriminator(
    method: Method, domains: Sequence[str], discriminator: nn.Module, *, adversarial_weight: float
) -> Method:
    """Hides the domain from a discriminator, which has an update of its own (section 3.3.1)."""

    def judge(params: Params, output: ModelOutput) -> Array:
        logits = discriminator.apply({"params": params["discriminator"]}, output.summary)
        return jnp.asarray(logits, jnp.float32)

    def init(output: ModelOutput, targets: Targets, key: Array) -> tuple[Params, State]:
        variables = discriminator.init(jax.random.fold_in(key, 2), output.summary)
        return {"discriminator": variables["params"]}, ()

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        return Terms(domain_loss(judge(params, output), targets.extras["domain"]))

    judged = _judged(method, judge, domains, {"adversarial_loss": adversarial_weight})
    return dataclasses.replace(judged, adversary=Method(loss, init=init))


def _judged(
    method: Method, judge: Judge, domains: Sequence[str], weights: dict[str, float]
) -> Method:
    """Logs each loss of the judge's logits, and adds those that have a weight."""

    def prepare(data: TrainingData) -> Encoded:
        if not domains:
            return method.prepare(data)
        numbers = np.array([domains.index(example.group) for example in data.examples], np.int32)
        return method.prepare(data).with_extras(domain=numbers)

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        terms = method.loss(params, state, output, targets)
        logits = judge(params, output)
        added = {"adversarial_loss": adversarial_loss(logits), "importance": nn.softmax(logits)}
        if domains:
            added["domain_loss"] = domain_loss(logits, targets.extras["domain"])
            added["domain_accuracy"] = 100.0 * (logits.argmax(axis=1) == targets.extras["domain"])
        return terms._replace(statistics={**terms.statistics, **added})

    def objective(state: State, means: Metrics) -> tuple[Array, Metrics]:
        value, figures = method.objective(state, means)
        figures = figures | {"importance_loss": importance_loss(means["importance"])}
        losses = means | figures
        return value + sum(weight * losses[name] for name, weight in weights.items()), figures

    def measure(params: Params, output: ModelOutput, targets: Targets) -> Metrics:
        added = {"domain_probs": nn.softmax(judge(params, output))} if domains else {}
        return method.measure(params, output, targets) | added

    return dataclasses.replace(
        method, prepare=prepare, loss=loss, objective=objective, measure=measure
    )
