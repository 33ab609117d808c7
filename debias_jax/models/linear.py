"""Softmax regressions that are fitted on the host, in one go."""

from typing import Any

import numpy as np
import scipy
from threadpoolctl import threadpool_limits

Layer = tuple[np.ndarray, np.ndarray]
"""A kernel, `[features, classes]`, and a bias."""


def softmax_regression(
    features: Any,
    classes: np.ndarray,
    penalty: float,
    *,
    offsets: np.ndarray | float = 0.0,
    weights: np.ndarray | None = None,
) -> Layer:
    """Minimises the summed loss plus `penalty / 2 · |kernel|²`. `features` may be sparse.

    Args:
        offsets: Added to each row's logits in training alone, as in a bias product.
    """
    shape = features.shape[1] + 1, int(classes.max()) + 1

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        layer = flat.reshape(shape)
        loss, gradient = _loss_and_gradient(layer, features, classes, offsets, weights)
        gradient[:-1] += penalty * layer[:-1]
        return loss + penalty / 2 * np.sum(layer[:-1] ** 2), gradient.ravel()

    layer = _minimize(objective, shape[0] * shape[1]).reshape(shape)
    return layer[:-1], layer[-1]


def sparse_softmax_regression(features: np.ndarray, classes: np.ndarray, penalty: float) -> Layer:
    """Minimises the mean loss plus `penalty · |kernel|₁`.

    The kernel is split by sign, which makes the problem smooth. On hidden states, L-BFGS then
    solves it several times as fast as scikit-learn's `saga` does.
    """
    shape = 2, features.shape[1] + 1, int(classes.max()) + 1
    costs = np.full(shape, penalty * len(classes))
    costs[:, -1] = 0

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        above, below = flat.reshape(shape)
        loss, gradient = _loss_and_gradient(above - below, features, classes)
        return loss + costs.ravel() @ flat, (costs + np.stack([gradient, -gradient])).ravel()

    above, below = _minimize(objective, costs.size, scipy.optimize.Bounds(0)).reshape(shape)
    return (above - below)[:-1], (above - below)[-1]


def _loss_and_gradient(
    layer: np.ndarray,
    features: Any,
    classes: np.ndarray,
    offsets: np.ndarray | float = 0.0,
    weights: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """The summed loss and its gradient. `layer` is the kernel, with the bias as its last row."""
    weights = np.ones(len(classes)) if weights is None else weights
    log_probs = scipy.special.log_softmax(features @ layer[:-1] + layer[-1] + offsets, axis=1)
    gold = classes[:, None] == np.arange(layer.shape[1])
    errors = weights[:, None] * (np.exp(log_probs) - gold)
    return -weights @ log_probs[gold], np.vstack([features.T @ errors, errors.sum(axis=0)])


def _minimize(
    objective: Any, size: int, bounds: "scipy.optimize.Bounds | None" = None
) -> np.ndarray:
    options = {"maxiter": 200, "ftol": 1e-7}
    with threadpool_limits(1):  # These products are too small to share out.
        return scipy.optimize.minimize(
            objective, np.zeros(size), method="L-BFGS-B", jac=True, bounds=bounds, options=options
        ).x
