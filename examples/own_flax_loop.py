"""Adds the bias product to an ordinary Flax training loop. The change is one line of the loss."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState

from debias_jax import losses


def make_data(seed: int, agreement: float) -> tuple[jax.Array, jax.Array]:
    """A noisy true signal, and a clean shortcut that agrees with the label this often."""
    keys = jax.random.split(jax.random.key(seed), 3)
    labels = jax.random.bernoulli(keys[0], shape=(4_000,))
    signal = labels + 0.7 * jax.random.normal(keys[1], labels.shape)
    shortcut = labels == jax.random.bernoulli(keys[2], agreement, labels.shape)
    return jnp.stack([signal, shortcut], axis=1), labels.astype(int)


def train(inputs: jax.Array, labels: jax.Array, bias_log_probs: jax.Array | None) -> TrainState:
    model = nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(2)])
    params = model.init(jax.random.key(0), inputs)
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(0.02))

    def loss(params: Any) -> jax.Array:
        logits = state.apply_fn(params, inputs)
        if bias_log_probs is not None:
            logits = losses.bias_product(logits, bias_log_probs)  # Only in training.
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    step = jax.jit(lambda state: state.apply_gradients(grads=jax.grad(loss)(state.params)))
    for _ in range(200):
        state = step(state)
    return state


def main() -> dict[str, float]:
    inputs, labels = make_data(0, agreement=0.9)
    # The bias-only model: how often each label goes with each value of the shortcut.
    shortcut = inputs[:, 1].astype(int)
    counts = jnp.zeros((2, 2)).at[shortcut, labels].add(1)
    bias_log_probs = jnp.log(counts / counts.sum(axis=1, keepdims=True))[shortcut]

    shifted_inputs, shifted_labels = make_data(1, agreement=0.5)
    accuracies = {}
    for name, bias in (("plain", None), ("debiased", bias_log_probs)):
        state = train(inputs, labels, bias)
        answers = state.apply_fn(state.params, shifted_inputs).argmax(axis=1)
        accuracies[name] = round(100 * float(jnp.mean(answers == shifted_labels)), 1)
    return accuracies


if __name__ == "__main__":
    print("Accuracy where the shortcut is random:", main())
