import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from debias_jax.models import attention
from debias_jax.models.encoders.deberta_v2 import DebertaConfig
from debias_jax.models.encoders.modernbert import ModernBertConfig
from debias_jax.models.encoders.roberta import RobertaConfig
from debias_jax.models.family import EncoderConfig
from debias_jax.models.pretrained import (
    READER_HEAD,
    classifier_head,
    convert_weights,
    export_weights,
)
from debias_jax.models.transformer import (
    Encoder,
    LowerLayers,
    StateInputs,
    TokenInputs,
    TransformerClassifier,
    TransformerReader,
)
from debias_jax.packed import Packed

CONFIG = EncoderConfig("bert", 20, 16, 2, layers=2, width=8, heads=2, inner_width=12)
SIZES = {"layers": 2, "width": 8, "heads": 2, "inner_width": 12}
FAMILIES = {
    "bert": CONFIG,
    "roberta": RobertaConfig("roberta", 20, 16, 1, **SIZES),
    "deberta": DebertaConfig("deberta-v2", 20, 16, 0, **SIZES, buckets=4, longest_distance=6),
    "modernbert": ModernBertConfig("modernbert", 20, 16, 0, **SIZES, window=4),
    "modernbert-mean": ModernBertConfig("modernbert", 20, 16, 0, **SIZES, window=4, pooling="mean"),
}
RANDOM = np.random.default_rng(0)
INPUTS = TokenInputs(
    jnp.asarray(RANDOM.integers(20, size=(3, 7))),
    jnp.asarray(RANDOM.integers(2, size=(3, 7))),
    jnp.arange(7) < jnp.array([7, 4, 2])[:, None],
)


def random_variables(model, *inputs):
    """Large weights and non-zero biases, so that every term matters."""
    shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda x: jnp.asarray(RANDOM.normal(0, 0.5, x.shape), jnp.float32), shapes)


@pytest.mark.parametrize("family", ["bert", "deberta", "modernbert"])
def test_fast_paths_give_the_simple_loss_and_gradients(family):
    def differentiate(encoder):
        def loss(variables):
            logits = TransformerClassifier(encoder, 3).apply(variables, INPUTS).logits
            return -jax.nn.log_softmax(logits)[:, 0].mean()

        return jax.jit(jax.value_and_grad(loss))(variables)

    config = FAMILIES[family]
    variables = random_variables(TransformerClassifier(Encoder(config), 3), INPUTS)
    fast = differentiate(Encoder(config, first_only=True, remat=True, fused_attention=True))
    chex.assert_trees_all_close(fast, differentiate(Encoder(config)), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "reader", "fused"),
    [
        *((name, False, False) for name in ("roberta", "deberta", "modernbert-mean")),
        ("bert", True, True),
        ("modernbert", True, True),
    ],
)
def test_packed_rows_give_the_padded_loss_and_gradients(family, reader, fused):
    """The second row holds two texts, and ends in padding."""
    encoder = Encoder(FAMILIES[family], first_only=not reader, fused_attention=fused)
    model = TransformerReader(encoder) if reader else TransformerClassifier(encoder, 3)
    variables, real = random_variables(model, INPUTS), INPUTS.mask[:, None] if reader else None

    @jax.jit
    @jax.value_and_grad
    def differentiate(variables, inputs):
        logits = model.apply(variables, inputs).logits
        return -jax.nn.log_softmax(logits, where=real)[..., 1].mean()

    packed = Packed.of(INPUTS, np.array([0, 9, 7]), np.array([7, 4, 2]), (2, 7))
    found, expected = (differentiate(variables, inputs) for inputs in (packed, INPUTS))
    chex.assert_trees_all_close(found, expected, atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "modernbert-mean"])
def test_a_classifiers_token_states_are_those_of_all_but_its_last_layer(family):
    encoder = Encoder(FAMILIES[family], first_only=True)
    model = TransformerClassifier(encoder, 3)
    variables = random_variables(model, INPUTS)
    lower = jax.jit(LowerLayers(encoder.clone(layers=range(1))).apply)(variables, INPUTS)
    packed = Packed.of(INPUTS, np.array([0, 9, 7]), np.array([7, 4, 2]), (2, 7))
    for inputs in (INPUTS, packed):
        values, mask = jax.jit(model.apply)(variables, inputs).tokens
        np.testing.assert_allclose(values[mask], lower.states[INPUTS.mask], atol=1e-5)


def test_first_token_attention_is_exact_when_weights_are_dropped(monkeypatch):
    """Dropped weights no longer sum to one, which changes how much of the value's bias is added."""
    keep = jnp.asarray(RANDOM.choice([0.0, 2.0], (3, 2, 1, 7)), jnp.float32)
    monkeypatch.setattr(attention, "Dropout", lambda rate: lambda weights: weights * keep)
    states = jnp.asarray(RANDOM.normal(size=(21, 8)), jnp.float32)
    variables = random_variables(attention.SelfAttention(CONFIG), states, INPUTS.mask)
    every = attention.SelfAttention(CONFIG).apply(variables, states, INPUTS.mask)
    first = attention.FirstTokenAttention(CONFIG).apply(variables, states, INPUTS.mask)
    chex.assert_trees_all_close(first, every[::7], atol=1e-5)


def test_rematerialised_layers_repeat_their_dropout_masks():
    def differentiate(remat):
        def total(variables):
            rngs = {"dropout": jax.random.key(1)}
            return jnp.sin(Encoder(config, remat=remat).apply(variables, INPUTS, rngs=rngs)).mean()

        return jax.jit(jax.value_and_grad(total))(variables)

    config = dataclasses.replace(CONFIG, layers=1)
    variables = random_variables(Encoder(config), INPUTS)
    chex.assert_trees_all_close(differentiate(True), differentiate(False), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "split"), [("bert", 0), ("bert", 1), ("deberta", 1), ("modernbert", 2)]
)
def test_two_halves_equal_the_whole(family, split):
    config = FAMILIES[family]
    whole = TransformerClassifier(Encoder(config, first_only=True), 3)
    lower = Encoder(config, layers=range(split))
    upper = TransformerClassifier(Encoder(config, first_only=True, layers=range(split, 2)), 3)
    params = random_variables(whole, INPUTS)["params"]

    @jax.jit
    def run(params):
        states = StateInputs(lower.apply({"params": params["encoder"]}, INPUTS), *INPUTS[1:])
        variables = {"params": params}
        return states, upper.apply(variables, states), whole.apply(variables, INPUTS)

    states, output, expected = run(params)
    if split == config.layers:  # The upper half has no layer, so no states enter one.
        output, expected = (each._replace(tokens=None) for each in (output, expected))
    chex.assert_trees_all_close(output, expected, atol=1e-5)
    last = params["output"]
    chex.assert_trees_all_close(
        output.logits, output.hidden @ last["kernel"] + last["bias"], atol=1e-5
    )

    below = set(flatten_dict({"encoder": random_variables(lower, INPUTS)["params"]}))
    above = set(flatten_dict(random_variables(upper, states)["params"]))
    assert below | above == set(flatten_dict(params))
    assert all(path[1].startswith("distances") for path in below & above)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_names_every_parameter_and_computes_in_their_type(family):
    config = FAMILIES[family]
    for model, head in (
        (TransformerClassifier(Encoder(config), 3), classifier_head(config, 3)),
        (TransformerReader(Encoder(config)), READER_HEAD),
    ):
        params = random_variables(model, INPUTS)["params"]
        weights = export_weights(params, config, head)
        chex.assert_trees_all_equal(convert_weights(weights, config, "x", head), params)
        halved = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, jnp.bfloat16), params)
        assert jax.eval_shape(model.apply, {"params": halved}, INPUTS).logits.dtype == jnp.bfloat16


@pytest.mark.parametrize("family", FAMILIES)
def test_one_rate_replaces_all_of_a_familys_dropout(family):
    def draws(rate):
        model = TransformerClassifier(
            Encoder(FAMILIES[family].with_dropout(0.5).with_dropout(rate)), 3
        )
        variables, rngs = random_variables(model, INPUTS), {"dropout": jax.random.key(0)}
        return "random_" in str(jax.make_jaxpr(lambda: model.apply(variables, INPUTS, rngs=rngs))())

    assert draws(0.1)
    assert not draws(0.0)
