import numpy as np
import pytest

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import MultiLabelExample, Split, TextExample
from debias_jax.errors import UserError
from debias_jax.shortcuts.from_file import FileBias


def read(tmp_path, content, labels="ab"):
    (tmp_path / "bias.csv").write_text(content)
    rows = [TextExample(str(n), ("text",), label) for n, label in enumerate(labels, 1)]
    corpus = Corpus({"train": Split("train", rows)}, ("a", "b"))
    return np.exp(FileBias(str(tmp_path / "bias.csv")).fit_predict(corpus)["train"])


def test_a_users_probabilities_are_joined_by_id_and_class_name(tmp_path):
    table = read(tmp_path, "B,id,A\n1,2,0\n0.25,1,0.75\n")
    np.testing.assert_allclose(table, [[0.75, 0.25], [0, 1]])
    table = read(tmp_path, "id;probability_a;b\n1;0,75;0,25\n2;0;1\n")
    np.testing.assert_allclose(table, [[0.75, 0.25], [0, 1]])


@pytest.mark.parametrize("probs", [(0.75, 0.25), (0.5, 0.5)], ids=["with_prior", "without"])
def test_log_probabilities_lose_the_prior_only_if_they_hold_it(tmp_path, probs):
    lines = "".join(f"{n},{np.log(probs[0])},{np.log(probs[1])}\n" for n in range(1, 5))
    np.testing.assert_allclose(read(tmp_path, f"id,log_prob_a,log_prob_b\n{lines}", "aaab"), 0.5)


def test_each_of_several_labels_has_its_own_column(tmp_path):
    (tmp_path / "bias.csv").write_text("id,a,b\n1,0.9,0.5\n2,0.2,0.5\n")
    rows = [MultiLabelExample("1", ("x",), ("a",)), MultiLabelExample("2", ("y",), ("b",))]
    corpus = Corpus({"train": Split("train", rows)}, ("a", "b"))
    table = np.exp(FileBias(str(tmp_path / "bias.csv")).fit_predict(corpus)["train"])
    np.testing.assert_allclose(table[..., 0], [[0.9, 0.5], [0.2, 0.5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,a,b\n1,2,-1\n", "row 1: 2, -1 are not probabilities"),
        ("id,a,b\n1,0.5,0.5\n2,0.5,high\n", "row 2: .* not probabilities"),
        ("id,a,c\n1,0.5,0.5\n", "no column b"),
        ("id,a,b\n1,0.5,0.5\n", r"no row for 1 id\(s\) of train \(2\)"),
        ("id,a,b\n1,1,0\n1,0,1\n", "more than once"),
    ],
)
def test_a_file_that_is_not_that_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)
