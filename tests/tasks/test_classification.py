import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError
from debias_jax.ragged import Ragged
from debias_jax.tasks.classification import ClassificationTask

TASK = ClassificationTask(labels=("neutral", "entailment", "contradiction"), num_text_fields=2)


def examples(*labels, groups=None):
    groups = groups or ["overlap"] * len(labels)
    return [TextExample("7", ("p", "h"), *pair) for pair in zip(labels, groups, strict=True)]


def test_both_ways_of_collapsing_three_labels_are_scored():
    probs = np.array([[0.1, 0.8, 0.1], [0.3, 0.4, 0.3]])
    assert TASK.score(examples("entailment", "non-entailment"), probs) == {
        "accuracy": 100,
        "accuracy_argmax": 50,
        "auc": 100,
        "overlap_entailed": 100,
        "overlap_non_entailed": 100,
    }


def test_the_auc_of_entailment_is_scikit_learns():
    draw = np.random.default_rng(0)
    probs = draw.multinomial(10, [0.3, 0.4, 0.3], size=200) / 10  # Many are tied.
    is_entailed = draw.random(200) < probs[:, 1] / 2
    rows = examples(*np.where(is_entailed, "entailment", "non-entailment").tolist())
    expected = 100 * roc_auc_score(is_entailed, probs[:, 1])
    assert TASK.score(rows, probs)["auc"] == pytest.approx(expected)


@pytest.mark.parametrize(("second", "warned"), [([0, 1, 0], True), ([1, 0, 0], False)])
def test_one_answer_to_everything_is_reported(caplog, second, warned):
    TASK.score(examples("entailment", "neutral"), np.array([[0, 1, 0], second]))
    assert ("answers entailment for 100.0%" in caplog.text) == warned


def test_the_diagnosis_is_split_by_group():
    rows = examples("neutral", "neutral", "entailment", groups=["a", "a", "b"])
    bias = Ragged.from_matrix(np.log([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8], [0.1, 0.8, 0.1]]))
    probs = np.tile([0.5, 0.3, 0.2], (3, 1))
    assert TASK.diagnose(rows, probs, bias, np.array([1, 2, 0])) == pytest.approx(
        {
            "bias_accuracy": 200 / 3,
            "bias_class_probability_a": 35,
            "gate_a": 1.5,
            "bias_class_probability_b": 30,
            "gate_b": 0,
        }
    )


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (TextExample("7", ("p", "h"), "entails"), "id 7: the label entails is not one of"),
        (TextExample("7", ("p",), "neutral"), "it has 1 text"),
    ],
)
def test_examples_unlike_the_training_data_are_refused(example, message):
    with pytest.raises(UserError, match=message):
        TASK.align_labels(Split("file", [example]))
