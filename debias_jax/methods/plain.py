"""The main model's own cross-entropy: alone, or added to an ensemble's (Sanh et al. 2021)."""

import dataclasses

from debias_jax.methods.ensembles import bias_product
from debias_jax.parts import Method, ModelOutput, Settings, Targets, Terms
from debias_jax.parts.method import Params, State


def plain() -> Method:
    """Cross-entropy, with no use of a bias."""
    return Method.of(lambda logits, targets: targets.cross_entropy(logits))


def none() -> Method:
    """The method `none`: `plain`, as a product with uniform biases, so one step serves the two."""
    return Method(bias_product().loss, prepare=lambda data: data.encoded.with_uniform_biases())


def original() -> Method:
    """The method `original`: no training at all, so that a table can show the model as it came."""
    return dataclasses.replace(plain(), is_untrained=True)


def divide_by_bias(settings: Settings, *, power: float = 1.0) -> Method:
    """A plain reader whose answers are divided by the bias. A trained one takes no step."""
    return dataclasses.replace(
        plain(), needs_bias=True, is_untrained=settings.mends, bias_power=power
    )


def with_plain_loss(method: Method, weight: float) -> Method:
    """Trades some debiasing for in-domain accuracy. A method that is no ensemble is left alone."""

    def loss(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
        terms = method.loss(params, state, output, targets)
        return terms._replace(loss=terms.loss + weight * targets.cross_entropy(output.logits))

    return dataclasses.replace(method, loss=loss) if weight and method.is_ensemble else method
