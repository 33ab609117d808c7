import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from debias_jax.architectures.token_features import TokenTexts
from debias_jax.parts import Encoded
from debias_jax.ragged import Ragged
from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.packing import PackedBatcher
from debias_jax.training.shapes import PLATFORMS, ShapeBudget, first_fit

LENGTHS = np.random.default_rng(0).lognormal(3.3, 0.5, 3_000).astype(int).clip(1, 128)


def numbered(lengths):
    """Every token of a row is the row's number, counted from 1. So is its target."""
    ids = Ragged.from_lengths(np.repeat(np.arange(len(lengths)) + 1, lengths), lengths)
    return Encoded(TokenTexts(ids, ids), lambda rows, shape: rows + 1)


def epoch(lengths, batch_size, seed=0):
    order = TrainingOrder(lengths[:, None], batch_size, seed, balanced=True)
    return [order(step) for step in range(order.steps_per_epoch)]


@given(st.lists(st.integers(0, 20), min_size=1, max_size=30), st.integers(20, 50))
def test_no_two_texts_overlap_and_none_crosses_a_rows_end(lengths, width):
    lengths = np.sort(lengths)[::-1]
    starts = first_fit(lengths, width)
    places = np.concatenate([np.arange(at, at + n) for at, n in zip(starts, lengths, strict=True)])
    assert len(set(places)) == lengths.sum()
    assert (starts % width + lengths <= width).all()


@given(st.integers(1, 300), st.integers(1, 40))
def test_a_balanced_epoch_holds_every_row_once_in_batches_of_like_size(rows, batch_size):
    batches = epoch(LENGTHS[:rows], batch_size)
    assert sorted(np.concatenate(batches)) == list(range(rows))
    sizes = list(map(len, batches))
    assert max(sizes) <= min(batch_size, min(sizes) + 1)


@pytest.mark.parametrize("layout", [(1, 1), (4, 1), (3, 2)])
def test_every_row_reaches_one_shard_whole_beside_its_own_target(layout):
    rows = np.arange(5, 22)
    batch = PackedBatcher(numbered(LENGTHS), [rows], layout, ShapeBudget(1), batch_size=20)(rows)
    found = []
    for index in np.ndindex(layout):
        inputs, targets, mask = jax.tree.map(lambda array, index=index: array[index], batch)
        ids = inputs.pack(inputs.padded.ids)
        np.testing.assert_array_equal(ids, np.append(targets, 0)[inputs.texts])
        back = inputs.unpack(ids.reshape(-1, 1).astype(float)).reshape(inputs.destinations.shape)
        np.testing.assert_array_equal(back, inputs.padded.ids * mask[:, None])
        found += targets[mask].tolist()
    assert sorted(found) == (rows + 1).tolist()


def test_one_shape_serves_every_seed_with_little_padding():
    def shapes(seed):
        batches = epoch(LENGTHS, 32, seed)
        batcher = PackedBatcher(numbered(LENGTHS), batches, (1,), ShapeBudget(1), batch_size=32)
        return {batcher.shape(rows) for rows in batches}

    (shape,) = shapes(0) | shapes(1)
    assert np.prod(shape) < 1.1 * 32 * LENGTHS.mean()


@pytest.mark.parametrize(("price", "count"), [(1_000, 2), (1e9, 1)])
def test_a_rare_long_text_gets_a_shape_of_its_own_if_that_pays(price, count):
    lengths = np.append(LENGTHS.clip(1, 40), 500)
    budget = ShapeBudget(4, price)
    batcher = PackedBatcher(numbered(lengths), epoch(lengths, 32), (1,), budget, batch_size=32)
    assert len(batcher.shapes) == count
    assert batcher.shapes[-1][1] >= 500


def test_an_accelerators_rows_are_whole_tiles():
    budget = ShapeBudget(4, 0, PLATFORMS["tpu"])
    batcher = PackedBatcher(numbered(LENGTHS), epoch(LENGTHS, 32), (2,), budget, batch_size=32)
    assert {length % 128 for _, length in batcher.shapes} == {0}


def test_an_unforeseen_batch_still_fits():
    lengths = np.array([2, 2, 90, 90, 90])
    batcher = PackedBatcher(numbered(lengths), [np.arange(2)], (1,), ShapeBudget(1), batch_size=3)
    assert np.count_nonzero(batcher(np.arange(2, 5)).inputs.sources >= 0) == 270
