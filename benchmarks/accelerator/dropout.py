"""An encoder's gradient with hashed dropout masks, with Threefry's, and with none."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from debias_jax.models import dropout
from debias_jax.models.family import EncoderConfig
from debias_jax.models.transformer import Encoder, TokenInputs, TransformerReader

_CALLS, _ROUNDS = 10, 5


def _threefry(key: jax.Array, rate: float, shape: tuple[int, ...]) -> jax.Array:
    return jax.random.bernoulli(key, 1 - rate, shape)


def measure(scratch: Path, *, small: bool) -> Iterator[tuple[str, object]]:
    """One layer of BERT-base in bfloat16, since every layer costs the same."""
    rows, tokens, width, dtype = (4, 32, 64, "float32") if small else (128, 128, 768, "bfloat16")
    config = EncoderConfig("bert", 100, tokens, 2, 1, width, width // 64, 4 * width)
    model = TransformerReader(Encoder(config))
    key = jax.random.key(0)
    ids = np.random.default_rng(0).integers(100, size=(rows, tokens), dtype=np.int32)
    inputs = jax.device_put(TokenInputs(ids, np.zeros_like(ids), np.ones_like(ids, bool)))
    shapes = jax.eval_shape(model.init, key, inputs)
    variables = jax.tree.map(lambda leaf: jnp.full(leaf.shape, 0.01, dtype), shapes)
    yield "layer", {"rows": rows, "tokens": tokens, "width": width, "dtype": dtype}

    def seconds(rngs: dict[str, jax.Array]) -> float:
        @jax.jit
        @jax.grad
        def gradient(variables: Any, inputs: TokenInputs, rngs: Any) -> jax.Array:
            output: Any = model.apply(variables, inputs, rngs=rngs)
            return jnp.square(output.logits.astype(jnp.float32)).mean()

        times = []
        for _ in range(1 + _ROUNDS):
            started = time.perf_counter()
            jax.block_until_ready([gradient(variables, inputs, rngs) for _ in range(_CALLS)])
            times.append((time.perf_counter() - started) / _CALLS)
        return min(times)

    yield "hashed_seconds", seconds({"dropout": key})
    with mock.patch.object(dropout, "keep_mask", _threefry):
        yield "threefry_seconds", seconds({"dropout": key})
    yield "no_dropout_seconds", seconds({})
