"""Last-layer retraining, or deep feature reweighting (Kirichenko et al. 2023)."""

import dataclasses

import numpy as np

from debias_jax.errors import UserError
from debias_jax.methods.plain import plain
from debias_jax.models.linear import sparse_softmax_regression
from debias_jax.parts import Method, Stage, TrainingData
from debias_jax.parts.method import Params
from debias_jax.settings import TrainSettings

_LEAST_ROWS_PER_CELL = 10
_REFIT_SHARE = 0.2


def last_layer(train: TrainSettings, penalty: float = 0.01, subsamples: int = 20) -> Method:
    """Trains plainly on most rows, and refits the output layer on the rest, balanced by cell.

    The layer is fitted on rows that the stage holds out beyond the run's own, so the run's own
    still give an honest score.

    Args:
        penalty: The weight of the L1 penalty, beside the mean loss.
    """
    holdout = 2 * train.holdout if train.holdout >= 1 else train.holdout + _REFIT_SHARE
    encoder = Stage("encoder", {"train.holdout": holdout})

    def params_from_stages(data: TrainingData) -> Params:
        stage = data.stage(encoder)
        rows = np.flatnonzero(stage.is_unseen())
        if len(np.unique(data.classes[rows])) <= data.classes.max():
            raise UserError(
                "method=last_layer found a class with too few rows to hold some out. Add rows, or "
                "use method=group_balanced."
            )
        features = stage.hidden()[rows]
        layer = refit(features, data.classes[rows], data.cells[rows], penalty, subsamples)
        return stage.with_output_layer(*layer)

    return dataclasses.replace(
        plain(), params_from_stages=params_from_stages, stages=(encoder,), needs_groups=True
    )


def refit(
    features: np.ndarray, classes: np.ndarray, cells: np.ndarray, penalty: float, subsamples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean kernel and bias of sparse logistic regressions on subsamples of equal cells."""
    mean = features.mean(axis=0)
    scale = features.std(axis=0) + 1e-6
    members = [np.flatnonzero(cells == cell) for cell in np.unique(cells)]
    size = max(min(map(len, members)), _LEAST_ROWS_PER_CELL)
    random = np.random.default_rng(0)
    layers = []
    for _ in range(subsamples):
        rows = np.concatenate([random.choice(cell, size, size > len(cell)) for cell in members])
        standard = (features[rows] - mean) / scale
        layers.append(sparse_softmax_regression(standard, classes[rows], penalty))
    kernel, bias = (np.mean(part, axis=0) for part in zip(*layers, strict=True))
    return kernel / scale[:, None], bias - (mean / scale) @ kernel
