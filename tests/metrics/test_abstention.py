"""Two readers that may give no answer, on a file where most questions have none."""

import numpy as np
import pytest

from debias_jax.metrics.abstention import Abstention
from debias_jax.metrics.comparison import Comparison, Scored
from debias_jax.reports.verdict import Conclusion, of_comparison

RANDOM = np.random.default_rng(0)
IS_UNANSWERABLE = np.arange(600) < 480
NOISE = RANDOM.normal(size=600)
IF_ANSWERED = ~IS_UNANSWERABLE * (RANDOM.random(600) < 0.8)


def reader(skill, threshold):
    doubts = skill * IS_UNANSWERABLE + NOISE
    abstains = doubts > threshold
    abstention = Abstention(IS_UNANSWERABLE, abstains, doubts, IF_ANSWERED)
    return Scored(np.where(abstains, IS_UNANSWERABLE, IF_ANSWERED) * 1.0, abstention=abstention)


def verdict(old, new):
    return of_comparison(Comparison.of([(old, new)]), (), {"source": "questions.json"}, "F1")


@pytest.mark.parametrize(
    ("new", "outcome", "is_worse"),
    [
        (reader(1, -9), Conclusion.CONSTANT, True),
        (reader(1, 0), Conclusion.THRESHOLD_MOVED, False),
        (reader(1, 2), Conclusion.THRESHOLD_MOVED, True),
        (reader(5, 2.5), Conclusion.HELPED, False),
    ],
    ids=["mute", "shyer", "bolder", "abler"],
)
def test_abstaining_more_is_no_gain(new, outcome, is_worse):
    found = verdict(reader(1, 1), new)
    assert (found.outcome, found.is_worse) == (outcome, is_worse)


def test_the_verdict_gives_both_kinds_of_question_and_the_score_of_never_answering():
    old, new = reader(1, 1), reader(1, 0)
    before, after = (100 * model.scores[480:].mean() for model in (old, new))
    cost = verdict(old, new).points["What it cost"]
    assert f"from {before:.1f} to {after:.1f} on the 120 questions that have an answer" in cost
    assert "Never answering gets 80.0." in cost
