import numpy as np
import pytest
from scipy import special, stats

from debias_jax.data.labels import label_problem
from debias_jax.metrics import Groups, intervals, scores
from debias_jax.metrics.comparison import Comparison, Scored
from debias_jax.metrics.decision import at_rates_of
from debias_jax.metrics.problems import Problem


def scored(gold, logits, groups=None):
    classes = tuple("abc"[: logits.shape[1]])
    problem = Problem(None, classes, gold, logits.argmax(axis=1), special.softmax(logits, axis=1))
    return Scored.of([problem], groups)


def sample(count=2, rows=1000, seed=0):
    """The classes, a model's logits, and more noise of the same shape."""
    random = np.random.default_rng(seed)
    gold = random.integers(count, size=rows)
    return gold, random.normal(2 * np.eye(count)[gold]), random.normal(size=(rows, count))


def test_each_side_of_a_change_is_that_models_own_score():
    gold, logits, noise = sample()
    groups = Groups(("x", "y"), np.random.default_rng(1).random((1000, 2)) < 0.3)
    sides = scored(gold, logits, groups), scored(gold, logits + noise, groups)
    changes = Comparison.of([sides]).changes
    before, after = (scores(side.problems, groups) for side in sides)
    shared = changes.keys() & before.keys()
    assert {"auc", "worst_group_accuracy", "recall/a", "group/x/b/bpsn_auc"} <= shared
    for name in shared:
        assert changes[name][:2] == pytest.approx((before[name], after[name]))


def test_the_paired_intervals_are_as_wide_as_a_bootstraps():
    gold, logits, noise = sample(rows=600)
    before, after = scored(gold, logits), scored(gold, logits + noise)
    changes = Comparison.of([(before, after)]).changes
    ranks = [side.problems[0].ranking() for side in (before, after)]
    draws = np.random.default_rng(0).integers(600, size=(200, 600))
    positives, negatives = (
        np.random.default_rng(c).choice(np.flatnonzero(gold == c), (200, (gold == c).sum()))
        for c in (1, 0)
    )
    areas = [
        stats.mannwhitneyu(rank[positives], rank[negatives], axis=1).statistic
        / (positives.shape[1] * negatives.shape[1])
        for rank in ranks
    ]
    drawn = {
        "auc": np.subtract(*areas),
        "accuracy": (after.scores - before.scores)[draws].mean(axis=1),
    }
    for name, differences in drawn.items():
        width = changes[name].high - changes[name].low
        assert width == pytest.approx(2 * 196 * np.std(differences), rel=0.15)


def test_seeds_add_students_interval():
    changes = [intervals.Change(50, 50 + gain, gain, gain) for gain in (1, 2, 6)]
    expected = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert intervals.over_seeds(changes)[2:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("count", [2, 3])
def test_a_shifted_bias_is_a_moved_threshold_whichever_way_it_goes(count):
    gold, logits, _ = sample(count)
    sides = scored(gold, logits + 3 * np.eye(count)[0]), scored(gold, logits)
    better, worse = Comparison.of([sides]), Comparison.of([sides[::-1]])
    assert better.changes["balanced_accuracy"].rose
    assert better.changes["at_old_rate/balanced_accuracy"].difference == 0
    assert (better.is_threshold_move, better.gains, better.losses) == (True, [], [])
    assert worse.is_threshold_move
    assert "balanced_accuracy" in worse.losses


@pytest.mark.parametrize("count", [2, 3])
def test_a_worse_ranking_is_a_loss_and_no_moved_threshold(count):
    gold, logits, noise = sample(count)
    sides = scored(gold, logits), scored(gold, logits + noise + np.eye(count)[0])
    worse, better, same = (Comparison.of([p]) for p in (sides, sides[::-1], sides[:1] * 2))
    assert not any(found.is_threshold_move for found in (worse, better, same))
    assert "auc" in worse.losses
    assert (better.gains, better.losses) == (["balanced_accuracy", "auc"], [])
    assert (same.gains, same.losses) == ([], [])


def test_a_model_is_moved_to_anothers_false_positives_or_to_its_answers_shares():
    for count in (2, 3):
        gold, logits, noise = sample(count)
        (old,), (new,) = (
            scored(gold, x).problems for x in (logits + np.eye(count)[0], 3 * logits + noise)
        )
        rows = gold == 0 if count == 2 else gold >= 0
        found = np.bincount(at_rates_of(old, new).answers[rows])
        assert found == pytest.approx(np.bincount(old.answers[rows]), abs=2 * (count - 2))


def test_one_of_several_labels_that_collapses_is_a_loss():
    gold, logits, noise = sample(3)
    old = [label_problem(str(c), gold == c, special.expit(logits[:, c] - 1)) for c in range(3)]
    new = [*old[:2], label_problem("2", gold == 2, special.expit(noise[:, 2]))]
    comparison = Comparison.of([(Scored.of(old), Scored.of(new))])
    assert [comparison.changes[f"auc/{label}"].fell for label in "012"] == [False, False, True]
    assert comparison.losses


def test_a_small_gain_in_the_groups_does_not_excuse_a_large_loss_outside_them():
    gold, logits, noise = sample(rows=4000)
    inside = np.arange(4000)[:, None] < 1000
    old, new = (
        np.where(inside, logits + noise, 3 * np.eye(2)[gold]),
        np.where(inside, logits, noise),
    )
    groups = Groups(("x",), inside)
    comparison = Comparison.of([(scored(gold, old, groups), scored(gold, new, groups))])
    assert (comparison.gains, comparison.losses) == (
        ["worst_group_accuracy"],
        ["balanced_accuracy"],
    )


def test_three_broken_rows_are_within_noise():
    before, after = Scored(np.ones(30)), Scored(np.r_[np.zeros(3), np.ones(27)])
    comparison = Comparison.of([(before, after)])
    assert (comparison.losses, comparison.broken.tolist()) == ([], [0, 1, 2])
