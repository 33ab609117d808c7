"""A classifier's answers beside the right ones."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    """One choice among classes, for each of some rows. Several labels are that many problems."""

    label: str | None
    """Which of several labels this is, or None for an ordinary classifier's only problem."""
    classes: tuple[str, ...]
    """For one of several labels, `0` and `1`."""
    gold: np.ndarray
    """Each row's place among the classes."""
    answers: np.ndarray
    probabilities: np.ndarray | None
    """`[rows, classes]`, unless the model gives answers alone."""
