import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from debias_jax.models.attention import MASKED
from debias_jax.models.lstm import BiLSTM, recur, unroll

RANDOM = np.random.default_rng(0)
MASK = jnp.arange(6) < jnp.array([6, 3, 1])[:, None]


def normal(*shape):
    return jnp.asarray(RANDOM.normal(size=shape), jnp.float32)


@pytest.mark.parametrize("dropout", [False, True])
def test_the_backward_pass_matches_automatic_differentiation(dropout):
    keep = jnp.asarray(RANDOM.choice([0, 1.25], (6, 2, 3, 4)), jnp.float32) if dropout else None
    projected, kernels, cotangent = normal(6, 2, 3, 16), normal(2, 4, 16), normal(6, 2, 3, 4)
    real = jnp.stack([MASK.T, MASK.T[::-1]], axis=1)[..., None]
    projected = jnp.where(real, projected, MASKED)

    def differentiate(states):
        def total(projected, kernels):
            return jnp.sum(states(projected, kernels, keep) * cotangent)

        return jax.value_and_grad(total, (0, 1))(projected, kernels)

    simple = differentiate(lambda *arguments: unroll(*arguments)[0])
    chex.assert_trees_all_close(differentiate(recur), simple, atol=1e-5)


def test_each_direction_matches_flax_on_the_unpadded_sequence():
    inputs = normal(3, 6, 5)
    states, variables = BiLSTM(4).init_with_output(jax.random.key(0), inputs, MASK)
    params = variables["params"]
    for name, columns in (("forward", slice(0, 4)), ("backward", slice(4, 8))):
        cell = {}
        for index, gate in enumerate("ifgo"):
            part = slice(4 * index, 4 * index + 4)
            bias = params[f"{name}_input"]["bias"][part] + (gate == "f")
            cell[f"i{gate}"] = {"kernel": params[f"{name}_input"]["kernel"][:, part]}
            cell[f"h{gate}"] = {"kernel": params[f"{name}_kernel"][:, part], "bias": bias}
        rnn = nn.RNN(nn.LSTMCell(4), reverse=name == "backward", keep_order=True)
        expected = rnn.apply({"params": {"cell": cell}}, inputs[1:2, :3])
        chex.assert_trees_all_close(states[1:2, :3, columns], expected, atol=1e-5)
    assert not states[1, 3:].any()


@pytest.mark.parametrize("bias", [0.0, 1.0])
def test_the_forget_gate_starts_at_its_bias(bias):
    """With no recurrent weights, an input of zero only lets the memory decay."""
    inputs, mask = jnp.zeros((1, 2, 5)).at[0, 0].set(normal(5)), jnp.ones((1, 2), bool)
    lstm = BiLSTM(4, forget_bias=bias)
    params = lstm.init(jax.random.key(0), inputs, mask)["params"]
    params["forward_kernel"] *= 0
    states = lstm.apply({"params": params}, inputs, mask)[0, :, :4]
    write, _, candidate, _ = jnp.split(inputs[0, 0] @ params["forward_input"]["kernel"], 4)
    memory = nn.sigmoid(bias) * nn.sigmoid(write) * jnp.tanh(candidate)
    chex.assert_trees_all_close(states[1], jnp.tanh(memory) / 2, atol=1e-6)


def test_recurrent_dropout_spares_the_first_step_and_acts_on_the_rest():
    inputs, lstm = normal(3, 6, 5), BiLSTM(4, recurrent_dropout=0.5)
    plain, variables = lstm.init_with_output(jax.random.key(0), inputs, MASK)
    dropped = lstm.apply(variables, inputs, MASK, rngs={"dropout": jax.random.key(1)})
    chex.assert_trees_all_close(dropped[:, 0, :4], plain[:, 0, :4])
    assert not np.allclose(dropped[0, 1:, :4], plain[0, 1:, :4], atol=1e-3)
