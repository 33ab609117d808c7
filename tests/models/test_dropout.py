import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from debias_jax.models.dropout import Dropout, Owners, keep_mask, variational_dropout

SHAPE = (500, 512)
NOISE = 5 / np.sqrt(np.prod(SHAPE))


def mask(seed, rate=0.5):
    return np.asarray(keep_mask(jax.random.fold_in(jax.random.key(0), seed), rate, SHAPE))


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.2, 0.5])
def test_masks_have_the_rate_and_the_spread_of_bernoulli_draws(rate):
    ours, simple = (
        mask(0, rate),
        np.asarray(jax.random.bernoulli(jax.random.key(0), 1 - rate, SHAPE)),
    )
    assert ours.mean() == pytest.approx(1 - rate, abs=NOISE / 2)
    for axis in (0, 1):
        assert stats.ks_2samp(ours.sum(axis), simple.sum(axis)).pvalue > 1e-3


def test_elements_are_uncorrelated_within_a_mask_and_between_keys():
    first = mask(1).ravel()
    others = [np.roll(first, lag) for lag in (1, 2, 3, 64, 128, 512, 768, 4096, 65536)]
    for other in [*others, *(mask(seed).ravel() for seed in range(2, 12))]:
        assert abs(np.corrcoef(first, other)[0, 1]) < NOISE


def test_variational_dropout_has_one_mask_per_text_and_keeps_the_mean():
    class Pair(nn.Module):
        @nn.compact
        def __call__(self):
            owners = Owners(jnp.arange(200).reshape(50, 4) // 2, 100)
            return variational_dropout(0.2, jnp.ones((50, 4, 100)), owners)

    dropped = Pair().apply({}, rngs={"dropout": jax.random.key(0)})
    assert (dropped[:, ::2] == dropped[:, 1::2]).all()
    assert (dropped[:, 1] == dropped[:, 2]).mean() == pytest.approx(0.8**2 + 0.2**2, abs=0.03)
    assert np.unique(dropped).tolist() == [0, 1.25]
    assert dropped.mean() == pytest.approx(1, abs=0.03)


def test_without_a_key_nothing_is_dropped():
    assert (Dropout(0.9).apply({}, jnp.ones(100)) == 1).all()
