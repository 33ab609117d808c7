"""What the peers share: PyTorch's settings, batches grouped by length, and the training loop."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from debias_jax.training.process import fill_small_holes, reuse_freed_memory

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

_BATCHES_PER_POOL = 100
_SCORING_BATCH = 64

_attention = functional.scaled_dot_product_attention


def tune() -> None:
    """Picks the quicker matrix library, and keeps freed memory in the process as debias_jax does.

    On a CPU with AVX-512 BF16, `medium` sends products to oneDNN, which is twice as fast as MKL on
    AMD's. They stay in float32 unless the CPU has AMX. On a GPU it allows TF32, as JAX does.
    """
    torch.set_float32_matmul_precision("medium")
    if DEVICE.type == "cpu":
        functional.scaled_dot_product_attention = _attention_on_a_cpu
    reuse_freed_memory()


def _attention_on_a_cpu(*args: Any, **options: Any) -> Tensor:
    """Keeps the fused kernel's tiny products from oneDNN, which is several times slower at them."""
    if torch.is_grad_enabled():  # The setting below would not reach the backward pass.
        with sdpa_kernel(SDPBackend.MATH):
            return _attention(*args, **options)
    torch.set_float32_matmul_precision("highest")
    attended = _attention(*args, **options)
    torch.set_float32_matmul_precision("medium")
    return attended


def by_length(
    rows: np.ndarray, lengths: np.ndarray, size: int = _SCORING_BATCH
) -> list[np.ndarray]:
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    return np.split(rows, range(size, len(rows), size))


def training_batches(lengths: np.ndarray, size: int, seed: int) -> Iterator[np.ndarray]:
    """Endless epochs, each shuffled, grouped by length in pools, and shuffled again."""
    random, pool = np.random.default_rng(seed), _BATCHES_PER_POOL * size
    while True:
        pools = np.split(random.permutation(len(lengths)), range(pool, len(lengths), pool))
        batches = [batch for rows in pools for batch in by_length(rows, lengths, size)]
        yield from (batches[place] for place in random.permutation(len(batches)))


def pad(rows: list[np.ndarray]) -> Tensor:
    """Zeros fill each row up to the longest."""
    padded = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded).to(DEVICE)


def train(
    model: nn.Module,
    loss: Callable[[np.ndarray], Tensor],
    lengths: np.ndarray,
    *,
    epochs: float,
    batch_size: int,
    learning_rate: float,
    warmup: float = 0.1,
    clip_norm: float = 1.0,
    weight_decay: float = 0.01,
    seed: int = 0,
) -> None:
    """Fused AdamW, at a rate that rises and then falls in a line. `loss` takes row numbers."""
    model.to(DEVICE).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, learning_rate, fused=True)
    steps = math.ceil(epochs * math.ceil(len(lengths) / batch_size))
    rise = int(warmup * steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (rise + 1), (steps - step) / (steps - rise))
    )
    fill_small_holes()
    for _, rows in zip(range(steps), training_batches(lengths, batch_size, seed), strict=False):
        loss(rows).backward()
        nn.utils.clip_grad_norm_(parameters, clip_norm, foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()
