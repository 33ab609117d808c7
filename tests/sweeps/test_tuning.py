from types import SimpleNamespace

import numpy as np
import pytest

from debias_jax.sweeps.choose import Candidate, candidates, choose
from debias_jax.sweeps.compare import SeedGroup
from tests.reports.stored_runs import store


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
    every = [
        Candidate(SimpleNamespace(settings=SimpleNamespace(method=m, optimize=optimize)), *found, 9)
        for m, found in scores.items()
    ]
    assert choose(every, max_drop).seed_group.settings.method == expected


@pytest.mark.parametrize(
    ("sizes", "rows"),
    [([800, 90, 100, 10], 10), ([800, 5, 100, 5], 10), ([800, 5, 100, 0], 5), ([5] * 4, 10)],
    ids=["all cells count", "a class is spread thinly", "a class is rare", "no cell counts"],
)
def test_a_constant_answer_cannot_win(tmp_path, sizes, rows):
    is_attack = np.repeat([False, True, False, True], sizes)
    data = is_attack, np.repeat(list("xxyy"), sizes), None
    is_right = np.arange(len(is_attack)) % 5 < 3
    logits = {"constant": -np.ones(len(is_attack)), "fair": np.where(is_attack == is_right, 1, -1)}
    split = store(tmp_path / "any", data, logits["fair"]).settings().holdout_name
    seed_groups = [
        SeedGroup.of(k, [store(tmp_path / k, data, v, split=split)]) for k, v in logits.items()
    ]
    found = candidates(seed_groups)
    assert [(c.worst, c.rows) for c in found] == [(0, rows), (60, rows)]
    assert choose(found, None).seed_group.name == "fair"
