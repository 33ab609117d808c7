"""The mechanisms of the mixture-of-experts and adversarial readers, on a tiny encoder."""

import dataclasses
import functools

import chex
import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.windows import Windows
from debias_jax.data.generated import generate
from debias_jax.methods.domains import with_discriminator, with_experts
from debias_jax.methods.plain import plain
from debias_jax.models import experts
from debias_jax.models.outputs import States
from debias_jax.models.transformer import Encoder, EncoderConfig, TransformerReader
from debias_jax.training.batching import PaddedBatcher
from debias_jax.training.devices import Devices
from debias_jax.training.objective import Objective
from debias_jax.training.shapes import ShapeBudget
from debias_jax.training.step import gradient, initial_state, train_step

ROWS = np.arange(7)
ENCODER = Encoder(EncoderConfig("bert", 99, 64, 2, 1, 8, 2, 8, dropout=0.0, attention_dropout=0.0))
DOMAINS = ["a", "b", "c"]
PLAIN = Objective(TransformerReader(ENCODER), plain())
MIXTURE = Objective(
    TransformerReader(ENCODER, experts.FirstTokenRouter(3, 8)),
    with_experts(plain(), DOMAINS, domain_weight=0.5, adversarial_weight=0.1, importance_weight=9),
)


def adversarial(weight):
    judge = experts.Discriminator(3, 16)
    method = with_discriminator(plain(), DOMAINS, judge, adversarial_weight=weight)
    return dataclasses.replace(PLAIN, method=method)


@pytest.fixture(scope="module")
def batch():
    examples = generate("spans", "generated:facts:dev").examples[: len(ROWS)]
    texts = [text for example in examples for text in example.texts]
    featurizer = TokenFeaturizer.for_encoder("generated:encoder", 64, texts)
    task = Windows(max_tokens=64, overlap=8, max_question=16)
    data = task.encode(examples, featurizer).with_extras(domain=ROWS % 3)
    return lambda *layout: PaddedBatcher(data, [ROWS], layout, ShapeBudget(1))(ROWS)


def start(objective, batch, optimizer):
    starts = jax.jit(objective.init)(*batch()[:2], key=jax.random.key(0))
    return jax.device_get(initial_state(starts, optimizer, np.int32(0)))


def differentiate(objective, method, name, params, rows):
    def function(params, rows):
        return gradient(objective, method, [name], params, (), rows, key=jax.random.key(0))

    return jax.device_get(Devices(len(rows.mask)).map_step(function)(params, rows))


def step(objective, optimizer, clip_norm):
    moved = [["model"], ["discriminator"]]
    return functools.partial(
        train_step, objective=objective, optimizer=optimizer, trainable=moved, clip_norm=clip_norm
    )


@pytest.mark.slow
def test_the_importance_loss_spans_devices_and_microbatches(batch):
    params = start(MIXTURE, batch, optax.sgd(1.0)).params
    whole, *cut = (
        differentiate(MIXTURE, MIXTURE.method, "model", params, batch(*layout))
        for layout in ((1, 1), (4, 1), (2, 2))
    )
    chex.assert_trees_all_close(whole, *cut, atol=1e-5, rtol=1e-4)

    def equation(params):
        outputs, (gold, *_, extras) = MIXTURE.predict(params, batch()), batch().targets
        domain = extras["domain"]
        probs, use = outputs["domain_probs"], outputs["domain_probs"].sum(axis=0)
        importance = use.var() / use.mean() ** 2
        total = -outputs["log_probs"][gold].mean() - 0.5 * jax.numpy.log(probs[ROWS, domain]).mean()
        return total - 0.1 * jax.numpy.log(probs).mean() + 9 * importance, importance

    expected, importance = jax.jit(jax.grad(equation, has_aux=True))(params)
    _, figures = MIXTURE.method.objective((), whole.means)
    assert figures["importance_loss"] == pytest.approx(float(importance), rel=1e-3)
    chex.assert_trees_all_close(whole[0], jax.device_get(expected), atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_each_update_reaches_all_of_its_own_model_and_none_of_the_other(batch):
    objective, rows = adversarial(1.0), batch(1, 1)
    state = start(objective, batch, optax.sgd(1.0))
    params, (first, second) = state.params, objective.methods
    mapped = Devices(1).map_step(step(objective, optax.sgd(1.0), 1e9))
    after = jax.device_get(mapped(state, rows)[0].params)

    moved = differentiate(objective, first, "model", params, rows).grads
    between = params | {"model": after["model"]}
    moved |= differentiate(objective, second, "discriminator", between, rows).grads
    chex.assert_trees_all_close(optax.tree.sub(params, after), moved, atol=1e-5, rtol=1e-3)
    kernels = {k: v for k, v in flatten_dict(moved).items() if k[-1] != "bias"}
    assert all(np.abs(change).max() > 0 for change in kernels.values())
    alone = differentiate(PLAIN, PLAIN.method, "model", params, rows).grads
    assert optax.tree.norm(optax.tree.sub(moved["model"], alone["model"])) > 0.001


def test_a_higher_adversarial_weight_hides_the_domain_from_the_discriminator(batch):
    rows, optimizer = batch(1, 1), optax.adam(0.01)
    rows.inputs.ids[..., 0] = 10 + ROWS % 3  # The first token gives the domain away.
    state = start(adversarial(1.0), batch, optimizer)

    def late_accuracy(weight, rows):
        advance = step(adversarial(weight), optimizer, 1)
        _, reports = jax.lax.scan(lambda state, _: advance(state, rows), state, length=400)
        return reports["domain_accuracy"][200:].mean()

    train = Devices(1).map_step(late_accuracy)
    assert train(0.0, rows) > 95
    assert train(1.0, rows) < 60  # The commonest domain has 43% of the rows.


def test_the_recurrent_router_reads_only_real_tokens():
    values = np.random.default_rng(0).normal(size=(1, 6, 4)).astype(np.float32)
    router, mask = experts.RecurrentRouter(3, 5), np.arange(6)[None] < 4
    padded, variables = router.init_with_output(jax.random.key(0), States(values, mask))
    np.testing.assert_allclose(
        padded, router.apply(variables, States(values[:, :4], mask[:, :4])), 1e-5
    )


def test_mixing_kernels_is_mixing_the_experts_outputs():
    random = np.random.default_rng(0)
    states, weights = random.normal(size=(2, 5, 4)), random.dirichlet(np.ones(3), 2)
    params = {"kernel": random.normal(size=(3, 4, 4)), "bias": random.normal(size=(3, 4))}
    each = [states @ kernel + bias for kernel, bias in zip(*params.values(), strict=True)]
    mixed = experts.Experts().apply({"params": params}, *map(jax.numpy.array, (states, weights)))
    np.testing.assert_allclose(mixed, np.einsum("be,ebtw->btw", weights, each), atol=1e-5)
