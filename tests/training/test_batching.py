import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from debias_jax.training.ordering import TrainingOrder
from debias_jax.training.setup import learning_rate_schedule
from debias_jax.training.shapes import PLATFORMS, Buckets, ShapeBudget, StandardShapes

LENGTHS = np.random.default_rng(0).lognormal([3, 2.3], 0.5, (5_000, 2)).astype(int) + 1


@given(st.integers(1, 400), st.integers(1, 50), st.integers(0, 3))
def test_each_epoch_holds_every_row_once(rows, batch_size, epoch):
    order = TrainingOrder(LENGTHS[:rows], batch_size, seed=0)
    batches = [order(epoch * order.steps_per_epoch + step) for step in range(order.steps_per_epoch)]
    assert sorted(np.concatenate(batches)) == list(range(rows))
    assert sum(len(batch) != batch_size for batch in batches) <= 1


def test_a_batch_depends_on_the_seed_and_the_step_alone():
    used, fresh, other = (TrainingOrder(LENGTHS, 32, seed) for seed in (0, 0, 1))
    for step in range(700):
        used(step)
    assert used(200).tolist() == fresh(200).tolist() != other(200).tolist()
    assert used(0).tolist() != used(used.steps_per_epoch).tolist()


def test_a_few_shapes_hold_grouped_batches_with_little_padding():
    order = TrainingOrder(LENGTHS, 32, seed=0)
    extents = np.array([LENGTHS[order(step)].max(axis=0) for step in range(order.steps_per_epoch)])
    buckets = Buckets.fit(extents, LENGTHS.max(axis=0), ShapeBudget(16, 0))
    shapes = np.array([buckets(extent) for extent in extents])
    assert (shapes >= extents).all()
    assert len(np.unique(shapes, axis=0)) <= 16
    assert shapes.sum(axis=1).mean() < 1.5 * LENGTHS.sum(axis=1).mean()


def test_a_shape_that_saves_too_little_is_not_made():
    extents = np.array([[10], [10], [20]])
    assert Buckets.fit(extents, np.array([20]), ShapeBudget(4, 19)).shapes == [
        (10,),
        (20,),
    ]
    assert Buckets.fit(extents, np.array([20]), ShapeBudget(4, 20)).shapes == [(20,)]


def test_an_accelerator_gets_whole_tiles_but_no_position_past_the_longest_text():
    extents = np.array([[10], [37], [70]])
    buckets = Buckets.fit(extents, np.array([70]), ShapeBudget(4, 0, PLATFORMS["tpu"]))
    assert buckets.shapes == [(16,), (48,), (70,)]


def test_an_unforeseen_batch_still_gets_a_shape():
    assert Buckets([(10, 32), (20, 16)], (99,))(np.array([25, 20])) == (40, 32)


def test_an_unforeseen_batch_is_never_padded_past_the_longest_text():
    buckets = Buckets.fit(np.array([[300]]), np.array([512]), ShapeBudget(4, 0))
    assert buckets(np.array([301])) == buckets(np.array([512])) == (512,)


def test_schedules():
    decaying = learning_rate_schedule("exponential", 1e-3, steps=1_000, warmup=0)
    assert [decaying(step) for step in (0, 99, 100, 250)] == pytest.approx(
        [1e-3, 1e-3, 0.999e-3, 0.999**2 * 1e-3]
    )
    linear = learning_rate_schedule("linear", 1.0, steps=100, warmup=0.1)
    assert [linear(step) for step in (0, 10, 55, 100)] == pytest.approx(
        [1 / 11, 1, 0.5, 0], abs=1e-6
    )


def test_long_requests_go_in_smaller_batches():
    lengths = np.array([[100]] * 32 + [[1_000]] * 32 + [[8_000]] * 3)
    groups = StandardShapes(8_192).groups(lengths, 32)
    assert sorted(map(len, groups)) == [1, 1, 1, 8, 8, 8, 8, 32]
