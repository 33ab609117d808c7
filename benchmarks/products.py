"""Prints a library's rate of float32 matrix products, in GFLOP/s, at the shapes of our models.

python -m benchmarks.products jax
"""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np

LAYERS = {
    "2-layer BERT": (1024, 128, 512),
    "MiniLM": (1024, 384, 1536),
    "DistilBERT": (1024, 768, 3072),
    "narrow BiDAF": (4096, 409, 192),
}
"""The tokens in a batch, and the inputs and outputs of the widest layer."""
LIBRARIES = ("jax", "torch", "torch_untuned")

_SECONDS_PER_SHAPE = 0.3

Product = Callable[[np.ndarray, np.ndarray], Callable[[], object]]
"""From two matrices to a function that multiplies them, and waits for the result."""


def in_jax(dtype: str = "float32") -> Product:
    import jax
    import jax.numpy as jnp

    def prepare(*matrices: np.ndarray) -> Callable[[], object]:
        left, right = (jnp.asarray(matrix, dtype) for matrix in matrices)
        return lambda: jax.block_until_ready(left @ right)

    return prepare


def in_torch(dtype: str = "float32") -> Product:
    import torch

    from benchmarks.peers.loop import DEVICE

    def prepare(*matrices: np.ndarray) -> Callable[[], object]:
        left, right = (
            torch.tensor(m, dtype=getattr(torch, dtype), device=DEVICE) for m in matrices
        )
        return lambda: (left @ right)[0, 0].item()

    return prepare


def best_seconds(product: Product, rows: int, inner: int, columns: int) -> float:
    random = np.random.default_rng(0)
    multiply = product(random.random((rows, inner)), random.random((inner, columns)))
    times: list[float] = []
    while len(times) < 5 or sum(times[1:]) < _SECONDS_PER_SHAPE:
        started = time.perf_counter()
        multiply()
        times.append(time.perf_counter() - started)
    return min(times)


def layer_rate(product: Product, tokens: int, inputs: int, outputs: int) -> float:
    """Operations a second, over a dense layer's product and those of its two gradients."""
    shapes = (tokens, inputs, outputs), (tokens, outputs, inputs), (inputs, tokens, outputs)
    return 6 * tokens * inputs * outputs / sum(best_seconds(product, *shape) for shape in shapes)


def peak_rate(product: Product, *, accelerated: bool) -> float:
    """The best of several shapes, since one that spills out of the caches is not the quickest."""
    shapes = [(8192, 8192, 8192)] if accelerated else [*LAYERS.values(), (2048, 2048, 2048)]
    return max(2 * m * k * n / best_seconds(product, m, k, n) for m, k, n in shapes)


def main(library: str) -> None:
    if library == "jax":
        from debias_jax.training.process import reuse_freed_memory

        reuse_freed_memory()
    else:
        import torch

        from benchmarks.peers import loop

        loop.tune()
        if library == "torch_untuned":
            torch.set_float32_matmul_precision("highest")
    product = in_jax() if library == "jax" else in_torch()
    print(json.dumps({name: layer_rate(product, *shape) / 1e9 for name, shape in LAYERS.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    main(parser.parse_args().library)
