import numpy as np
import pytest

from debias_jax.metrics.intervals import interval


def test_one_seed_gives_the_examples_standard_error():
    scores = (np.arange(2_500) % 2)[None]
    assert interval(scores) == pytest.approx((0.5 - 0.0196, 0.5 + 0.0196), abs=0.002)


def test_seeds_that_disagree_widen_it():
    assert interval(np.array([[0.0] * 50, [1.0] * 50])) == (0, 1)
