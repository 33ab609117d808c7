from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, special

from debias_jax.errors import UserError
from debias_jax.metrics import Groups
from debias_jax.metrics.decision import CellRows, best_offsets, likelihood_beside
from debias_jax.metrics.groups import counted_cells
from debias_jax.metrics.problems import Problem
from debias_jax.runs.decision import fit_offsets, selection_score

WORST = SimpleNamespace(optimize="worst_group", max_fpr=None, has_decision_rule=True)


def problem_of(logits, gold, label=None):
    classes = tuple(map(str, range(logits.shape[1])))
    return Problem(label, classes, gold, logits.argmax(axis=1), special.softmax(logits, axis=1))


def binary(means, sizes, seed=0, label=None):
    """Cells 0 and 1 are of class 0, and cells 2 and 3 of class 1. Each has normal log-odds."""
    cells = np.repeat(np.arange(4), sizes)
    odds = np.random.default_rng(seed).normal(np.array(means)[cells])
    problem = problem_of(np.c_[0 * odds, odds], cells // 2, label)
    groups = Groups.of([["ab"[cell % 2]] for cell in cells])
    return SimpleNamespace(name="dev", problems=(problem,), groups=groups)


def accuracies(rows, offsets):
    (problem,) = rows.problems
    moved = problem._replace(answers=(problem.log_probs + offsets).argmax(axis=1))
    return [cell.accuracy([moved]) for cell in counted_cells([moved], rows.groups)]


def calibrated(classes, prior):
    signal = np.random.default_rng(0).normal(1.5 * np.eye(3)[classes])
    return 1.5 * signal + np.log(prior)


def balanced_offsets(problem):
    return best_offsets(problem, counted_cells([problem]), worst=False)


def test_the_threshold_falls_between_the_two_hardest_cells_and_revives_a_rare_class():
    shape = [-7, -4, -2, -1], [4000, 400, 200, 200]
    offsets, fresh = fit_offsets(binary(*shape), WORST), binary(*shape, seed=1)
    assert offsets[1] - offsets[0] == pytest.approx(3, abs=0.15)
    assert min(accuracies(fresh, 0)) < 5
    assert min(accuracies(fresh, offsets)) > 78


def test_the_balanced_rule_undoes_the_prior_of_a_calibrated_model():
    prior = np.array([0.8, 0.15, 0.05])
    classes = np.random.default_rng(1).choice(3, 8_000, p=prior)
    offsets = balanced_offsets(problem_of(calibrated(classes, prior), classes))
    assert offsets == pytest.approx(np.log(prior).mean() - np.log(prior), abs=0.25)


def test_a_cell_too_small_to_count_does_not_move_the_rule():
    wild, tame = (binary([-2, mean, 2, 2], [500, 9, 250, 250]) for mean in (6, -2))
    assert fit_offsets(wild, WORST) == pytest.approx(fit_offsets(tame, WORST), abs=0.05)


@pytest.mark.parametrize("classes", [[0, 0, 0], [0, 1, 1]])
def test_a_class_that_is_not_held_out_gets_a_finite_offset(classes):
    problem = problem_of(np.log(np.tile([0.7, 0.2, 0.1], (3, 1))), np.array(classes))
    assert np.abs(balanced_offsets(problem)).max() < 5


def test_a_rare_class_that_is_not_held_out_is_not_silenced():
    classes = np.r_[np.arange(100) % 2, np.full(500, 2)]
    logits = calibrated(classes, [0.49, 0.49, 0.02])
    offsets = balanced_offsets(problem_of(logits[:100], classes[:100]))
    assert ((logits[100:] + offsets).argmax(axis=1) == 2).mean() > 0.6


@pytest.mark.parametrize("worst", [True, False])
def test_the_gradient_is_the_smoothed_figures(worst):
    held_out, point = binary([-2, -1, 0, 1], [30, 20, 10, 10]), np.array([0.3, -0.2])
    rows = CellRows.of(*held_out.problems, counted_cells(held_out.problems, held_out.groups))
    numeric = optimize.approx_fprime(point, lambda at: rows.smoothed(at, worst=worst)[0])
    assert rows.smoothed(point, worst=worst)[1] == pytest.approx(numeric, abs=1e-5)


def test_max_fpr_gives_each_label_the_threshold_that_holds_the_rate():
    settings = SimpleNamespace(optimize="worst_group", max_fpr=0.05, has_decision_rule=True)
    sizes = [2000, 2000, 100, 100]
    toxic = binary([1, 1, 2, 2], sizes, label="toxic")
    threat = binary([-4, -4, 0, 0], sizes, label="threat")
    both = SimpleNamespace(name="dev", problems=toxic.problems + threat.problems, groups=None)
    both.task = SimpleNamespace(labels=("toxic", "threat"))
    offsets = fit_offsets(both, settings)
    assert offsets == pytest.approx([-1 - 1.645, 4 - 1.645], abs=0.1)
    for problem, offset in zip(both.problems, offsets, strict=True):
        assert 0.049 < (problem.ranking(1)[problem.gold == 0] + offset > 0).mean() <= 0.05
    assert selection_score(threat, settings) > 0.9 > 0.4 > selection_score(toxic, settings)


def test_max_fpr_is_refused_for_three_classes():
    classes = np.arange(30) % 3
    held_out = SimpleNamespace(problems=(problem_of(np.eye(3)[classes], classes),))
    with pytest.raises(UserError, match="needs two classes"):
        fit_offsets(held_out, SimpleNamespace(max_fpr=0.1))


def test_beside_its_bias_a_model_that_has_learned_the_shortcut_is_less_likely():
    draw, gold = np.random.default_rng(0), np.arange(2_000) % 2

    def evidence(agreement):
        said = np.where(draw.random(len(gold)) < agreement, gold, 1 - gold)
        return np.log(np.where(said[:, None] == (0, 1), agreement, 1 - agreement))

    def likelihood(logits):
        problem = Problem(None, ("a", "b"), gold, gold, special.softmax(logits, axis=1))
        return likelihood_beside(problem, shortcut)

    signal, shortcut = evidence(0.8), evidence(0.9)
    assert likelihood(signal) > likelihood(signal + shortcut) + 0.02
    assert likelihood(signal) == pytest.approx(likelihood(signal + np.array([0, 1])), abs=1e-3)
