"""`train.focus`: the training rows that teach most about a shortcut."""

from collections.abc import Sequence

import numpy as np

from debias_jax.ragged import Ragged

_TELLING_SHARE = 0.6
"""The rest are drawn at random, and keep the model as it was elsewhere."""


def rows_that_teach(count: int, biases: Sequence[Ragged], has_cue: np.ndarray) -> np.ndarray:
    """So many rows, in order: first those with a cue, and then those of which a bias is surest.

    No label is consulted, so what a row's text says of its label stays as it was.
    """
    order = np.random.default_rng(0).permutation(len(has_cue))
    sureness = [[np.exp(bias[row].max()) for row in order] for bias in biases]
    interest = has_cue[order] + np.mean(sureness, axis=0) if biases else has_cue[order]
    is_chosen = np.zeros(len(order), bool)
    is_chosen[np.argsort(-1.0 * interest, kind="stable")[: int(_TELLING_SHARE * count)]] = True
    is_chosen[np.flatnonzero(~is_chosen)[: count - is_chosen.sum()]] = True
    return np.sort(order[is_chosen])
