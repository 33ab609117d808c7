"""95% bootstrap intervals for a mean score, over both seeds and examples."""

import numpy as np

_DRAWS = 2_000
_NUMBERS_AT_ONCE = 4_000_000


def interval(scores: np.ndarray) -> tuple[float, float]:
    """Resamples the rows and the columns of `[seeds, examples]`.

    For a paired interval, pass the difference between two methods' scores. With one seed, it
    shows the noise of the examples alone.
    """
    random, (seeds, examples) = np.random.default_rng(0), scores.shape
    means: list[float] = []
    while len(means) < _DRAWS:
        draws = min(max(_NUMBERS_AT_ONCE // scores.size, 1), _DRAWS - len(means))
        by_seed = scores[:, random.integers(examples, size=(draws, examples))].mean(axis=2)
        chosen = random.integers(seeds, size=(seeds, draws))
        means.extend(np.take_along_axis(by_seed, chosen, axis=0).mean(axis=0))
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
