import pytest

from debias_jax.auditing.trials import judge, yules_q


def estimate(both, cue_only, label_only, neither):
    rows = both + cue_only + label_only + neither
    return yules_q(both, both + cue_only, both + label_only, rows)


def test_the_association_is_yules_q_whatever_the_classes_sizes():
    assert estimate(3000, 1000, 1000, 3000).value == pytest.approx(0.8, abs=1e-3)
    assert estimate(3000, 10_000, 1000, 30_000).value == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ((80, 20, 20, 80), "holds"),
        ((50, 50, 50, 50), "breaks"),
        ((10, 90, 90, 10), "breaks"),
        ((2, 0, 50, 50), "unclear"),
        ((1, 1, 50, 50), "unclear"),
    ],
)
def test_a_verdict_needs_enough_rows(test, verdict):
    assert judge(estimate(90, 10, 10, 90), estimate(*test)) == verdict
