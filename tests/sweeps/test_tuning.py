from types import SimpleNamespace

import pytest

from debias_jax.sweeps.choose import Candidate, candidates, choose


def arm(method, outcomes=None, optimize=None):
    settings = SimpleNamespace(method=method, optimize=optimize, holdout_name="dev")
    return SimpleNamespace(
        settings=settings, runs={0: SimpleNamespace(outcomes=lambda _: outcomes)}
    )


@pytest.mark.parametrize(
    ("max_drop", "optimize", "expected"),
    [
        (None, None, "bias_product"),
        (15, "worst_group", "reweight"),
        (0, None, "none"),
        (None, "balanced", "reweight"),
        (None, "accuracy", "none"),
    ],
)
def test_the_choice_is_the_best_at_its_aim_within_the_limit(max_drop, optimize, expected):
    scores = {"none": (80, 52, 5), "reweight": (70, 63, 50), "bias_product": (61, 61, 60)}
    every = [Candidate(arm(m, optimize=optimize), *figures, 9) for m, figures in scores.items()]
    assert choose(every, max_drop).arm.settings.method == expected


def test_a_constant_answer_cannot_win():
    """The shortcut is wrong mostly on the class `fine`, so that answer scores 90 there."""
    rows = [("fine", "fine")] * 800 + [("hate", "fine")] * 90
    rows += [("hate", "hate")] * 100 + [("fine", "hate")] * 10
    groups, gold = map(list, zip(*rows, strict=True))
    known = {"group": groups, "gold": gold, "bias_is_right": [g == y for g, y in rows]}
    constant = arm("reweight", known | {"score": [float(y == "fine") for y in gold]})
    fair = arm("bias_product", known | {"score": [1.0, 1, 1, 0, 0] * 200})
    found = candidates([constant, fair])
    assert [(c.worst, c.rows) for c in found] == [(0, 10), (60, 10)]
    assert choose(found, None).arm is fair
