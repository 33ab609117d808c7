import random

import numpy as np
import pytest
from scipy import special

from debias_jax.data.examples import Answer, QAExample, Split, TextExample
from debias_jax.data.generated import generate
from debias_jax.errors import UserError
from debias_jax.papers.taggers import entity_types
from debias_jax.shortcuts import cue_model, cues, from_file, word_groups
from debias_jax.storage.files import DataFile

ROW = TextExample("1", ("The cat sat.", "The cat didn’t sit #42"), "a", None, {"shop": " North"})


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("column:Shop", ["Shop: north"]),
        ("first_token:second", ["second: the"]),
        ("last_token", ["first: .", "second: 42"]),
        ("negation", ["second: didn't"]),
        ("length:FIRST", ["first: 4 tokens"]),
        ("tokens:Cat sat,dog,at", ["first: cat sat"]),
        (r"regex:#\d+", ["second: #42", "second: (a match)"]),
        ("overlap", ["40% shared"]),
    ],
)
def test_what_each_spec_sees(spec, expected):
    assert cues.for_spec(spec, ("first", "second"), [ROW] * 4)(ROW) == expected


def fitted(examples, spec):
    train = cue_model.Labelled.of(examples, ("a", "b"))
    table = cue_model.CueTable.of(cues.for_spec(spec, ("text",), examples), train)
    evidence = cue_model.out_of_fold(table.matrix, train)
    evidence *= cue_model.calibration(evidence, train)
    return special.softmax(evidence + train.log_prior, axis=1)[
        np.arange(len(examples)), train.classes
    ]


def test_a_bias_cannot_memorise_its_own_rows():
    draw = random.Random(0)
    texts = [" ".join(f"w{draw.randrange(900)}" for _ in range(12)) for _ in range(600)]
    examples = [TextExample("", (text,), draw.choice("ab")) for text in texts]
    assert fitted(examples * 2, "field:text").mean() < 0.52


def test_a_bias_is_calibrated_even_on_a_rare_class():
    cells = [("x", "a")] * 900 + [("x", "b")] * 100 + [("y", "a")] * 100 + [("y", "b")] * 100
    examples = [TextExample("", (f"{cue} {n}",), label) for n, (cue, label) in enumerate(cells)]
    gold_probs = fitted(examples, "first_token")
    assert (gold_probs[:900].mean(), gold_probs[1000:].mean()) == pytest.approx(
        (0.9, 0.5), abs=0.03
    )


def join(tmp_path, content):
    (tmp_path / "bias.csv").write_text(content)
    file, split = DataFile(tmp_path / "bias.csv"), Split("train", [ROW, ROW._replace(id="2")])
    return np.exp(from_file.join(from_file.read_probabilities(file, ("a", "b"), None), split, file))


def test_a_users_probabilities_are_joined_by_id_and_class_name(tmp_path):
    table = join(tmp_path, "B,id,probability_a\n1,2,0\n0.25,1,0.75\n")
    np.testing.assert_allclose(table, [[0.75, 0.25], [0, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,a,b\n1,2,-1\n", "row 1: 2, -1 are not probabilities"),
        ("id,a,b\n1,0.5,\n", "not probabilities"),
        ("id,a,c\n1,0.5,0.5\n", "no column b"),
        ("id,a,b\n1,0.5,0.5\n", r"no row for 1 id\(s\) of train \(2\)"),
        ("id,a,b\n1,1,0\n1,0,1\n", "more than once"),
    ],
)
def test_a_file_that_is_not_that_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        join(tmp_path, content)


def test_the_entity_bias_prefers_the_usual_type_and_gives_other_words_the_mean():
    examples = [
        e for e in generate("spans", "generated:trivia:dev").examples if e.group != "location"
    ]
    bias = word_groups.WordGroupBias.fit(examples, lambda p: entity_types("generated:tagger", p))
    rows = [
        QAExample("", "", "Ada left Oslo Lima", (Answer("Ada", 0),)),
        QAExample("", "", "No one"),
    ]
    log_probs = bias.predict(rows)
    person, other, place, _ = log_probs[0][:, 0]
    assert person > place + 2
    assert other == pytest.approx((person + 2 * place) / 3, abs=1e-5)
    np.testing.assert_allclose(np.exp(log_probs[0]).sum(axis=0), 1, 1e-5)
    np.testing.assert_allclose(np.exp(log_probs[1]), 0.5)


def test_the_group_models_gradient_is_right():
    from scipy.optimize import check_grad

    draw = np.random.default_rng(0)
    arguments = draw.integers(1, 5, (6, 4)), draw.integers(0, 2, (6, 4, 2)) + np.eye(4)[0][:, None]
    value, gradient = (
        lambda x, i=i: word_groups._loss_and_gradient(x, *arguments)[i] for i in (0, 1)
    )
    assert check_grad(value, gradient, draw.normal(size=6)) < 1e-5


@pytest.mark.hub
def test_the_real_tagger_tags_words_across_windows():
    passage = "It rained. " * 175 + "Then Angela Merkel flew to Ouagadougou."
    types = entity_types("dslim/bert-base-NER", [passage, "", "Hello, Paris!"])
    location, person = 1, 4
    assert types[0][-7:].tolist() == [0, person, person, 0, 0, location, 0]
    assert types[2].tolist() == [0, 0, location, 0]
