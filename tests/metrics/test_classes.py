import numpy as np
import pytest
from fairlearn import metrics as fairness
from scipy import special, stats
from sklearn import calibration as sklearn_calibration
from sklearn import metrics

from debias_jax.metrics import Groups, intervals, scores
from debias_jax.metrics.classes import calibration
from debias_jax.metrics.problems import Problem, positive_class


def noisy(classes, label=None, seed=0):
    random, count = np.random.default_rng(seed), len(classes)
    gold = np.minimum(random.geometric(0.7, 400) - 1, count - 1)
    logits = np.round(random.normal(size=(400, count)) + np.eye(count)[gold])  # With ties.
    probabilities = special.softmax(logits - logits[:, :1], axis=1)
    return Problem(label, tuple(classes), gold, probabilities.argmax(axis=1), probabilities)


@pytest.mark.parametrize("labels", ["ab", "abcd"])
def test_the_scores_are_scikit_learns(labels):
    problem = noisy(labels)
    figures, gold, answers = scores([problem]), problem.gold, problem.answers
    expected = {
        "accuracy": metrics.accuracy_score(gold, answers),
        "balanced_accuracy": metrics.balanced_accuracy_score(gold, answers),
        "macro_f1": metrics.f1_score(gold, answers, average="macro"),
        "auc": metrics.roc_auc_score(np.eye(len(labels))[gold], problem.probabilities),
        "recall/b": metrics.recall_score(gold, answers, average=None)[1],
        "precision/b": metrics.precision_score(gold, answers, average=None)[1],
    }
    assert {name: figures[name] / 100 for name in expected} == pytest.approx(expected, abs=1e-3)
    confusion = [[figures.get(f"confusion/{g}/{a}", 0) for a in labels] for g in labels]
    assert isinstance(confusion[0][0], int)
    assert confusion == metrics.confusion_matrix(gold, answers).tolist()


def test_calibration_is_scikit_learns():
    problem = noisy(["normal", "toxic"])
    observed, stated = sklearn_calibration.calibration_curve(
        problem.gold, problem.probabilities[:, 1], n_bins=10
    )
    bins = calibration(problem)
    assert bins.stated == pytest.approx(100 * stated)
    assert bins.observed == pytest.approx(100 * observed)


def test_a_groups_rates_are_fairlearns_and_its_aucs_are_borkans():
    problem = noisy(["attack", "no_attack"])
    mask = np.random.default_rng(1).random((400, 2)) < 0.4
    figures = scores([problem], Groups(("female", "muslim"), mask))
    gold, answers, inside = problem.gold == 0, problem.answers == 0, mask[:, 1]
    rates = {
        name: getattr(fairness, name) for name in ("false_positive_rate", "false_negative_rate")
    }
    frame = fairness.MetricFrame(
        metrics=rates, y_true=gold, y_pred=answers, sensitive_features=inside
    )
    expected = frame.by_group.loc[True].to_dict()
    subsets = {"subgroup_auc": inside, "bpsn_auc": inside != gold, "bnsp_auc": inside == gold}
    for name, rows in subsets.items():
        expected[name] = metrics.roc_auc_score(gold[rows], problem.probabilities[rows, 0])
    for name, value in expected.items():
        low, found, high = (
            figures[f"group/muslim/attack/{name}{e}"] for e in ("_low", "", "_high")
        )
        assert low < found < high
        assert found == pytest.approx(100 * value)
    assert figures["group/muslim/attack/positives"] == (inside & gold).sum()


def test_several_labels_are_scored_apart_and_averaged():
    problems = [noisy("01", "toxic"), noisy("01", "threat", seed=1)]
    figures = scores(problems, Groups.of([["all"]] * 400))
    areas = [100 * metrics.roc_auc_score(p.gold, p.probabilities[:, 1]) for p in problems]
    assert [figures["auc/toxic"], figures["auc/threat"]] == pytest.approx(areas)
    assert figures["auc"] == pytest.approx(np.mean(areas))
    names = ["toxic", "not toxic", "threat", "not threat"]
    assert figures["worst_group_accuracy"] == pytest.approx(
        min(figures[f"recall/{n}"] for n in names)
    )


def test_a_constant_answer_cannot_hide():
    gold = np.array([0] * 94 + [1] * 6)
    problem = Problem(None, ("fine", "hateful"), gold, 0 * gold, np.tile([0.9, 0.1], (100, 1)))
    figures = scores([problem])
    assert [figures[name] for name in ("balanced_accuracy", "auc", "recall/hateful")] == [50, 50, 0]


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("1", "0"),
        ("1", "-1"),
        ("2", "1"),
        ("True", "False"),
        ("attack", "no_attack"),
        ("entailment", "non-entailment"),
        ("toxic", "normal"),
        ("hate", "noHate"),
        ("abusive", "polite"),
        ("insult", "ok"),
        ("spam", "ham"),
        ("unsafe", "safe"),
        ("positive", "negative"),
        ("LABEL_1", "LABEL_0"),
    ],
)
def test_the_positive_class_goes_by_name_and_not_by_order(positive, negative):
    assert positive_class([positive, negative]) == 0
    assert positive_class([negative, positive]) == 1


@pytest.mark.parametrize(("right", "rows"), [(0, 50), (13, 20), (50, 50)])
def test_a_shares_interval_is_wilsons_and_always_has_a_width(right, rows):
    _, low, high = intervals.share(np.arange(rows) < right)
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert (low / 100, high / 100) == pytest.approx(expected)
    assert high - low > 5


def test_an_aucs_interval_covers_the_true_one_in_19_of_20_samples():
    random, true = np.random.default_rng(0), 100 * stats.norm.cdf(2**-0.5)
    found = [intervals.auc(random.normal(1, 1, 40), random.normal(0, 1, 200)) for _ in range(300)]
    assert 0.93 < np.mean([low < true < high for _, low, high in found]) < 0.995
