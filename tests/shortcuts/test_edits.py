import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import MultiLabelExample, Split, TextExample
from debias_jax.shortcuts import specs, stress

SHOPS = {"good": "Northgate", "bad": "Riverside"}
FILLER = "we it was on the box day came a".split()


def corpus_of_rows(rows, labels=("bad", "good")):
    return Corpus({"train": Split("", rows)}, labels)


def stress_set(corpus, spec, rows):
    return specs.parse(spec, specs.FOR_CLASSES, ()).stress_set(corpus, rows)


def corpus_of(make_texts):
    draw = random.Random(0)
    rows = [
        TextExample(
            str(n), make_texts(label, draw), label, None, {"shop": SHOPS[label], "n": label}
        )
        for n, label in enumerate(["good", "bad"] * 40)
    ]
    return corpus_of_rows(rows)


def words(draw, count=5):
    return " ".join(draw.sample(FILLER, count))


SIGNED = corpus_of(lambda label, draw: (f"{words(draw)} at {SHOPS[label]}.",))
PAIRS = corpus_of(lambda _, draw: (words(draw, 6), words(draw, 2)))


def edit(corpus, spec, *texts, columns=None):
    row = TextExample("1", texts, "good", None, columns)
    _, edited, neutral = stress_set(corpus, spec, [row]).rows[0]
    return edited.texts, neutral.texts


@pytest.mark.parametrize("spec", ["column:shop", "tokens:northgate,riverside", "regex:[A-Z]\\w{8}"])
def test_a_cue_is_swapped_for_its_rival_and_the_neutral_edit_swaps_another_word(spec):
    text = "it came from Northgate."
    (edited,), (neutral,) = edit(SIGNED, spec, text, columns={"shop": "Northgate"})
    assert edited == "it came from Riverside."
    assert neutral.endswith("Northgate.")
    assert sum(a != b for a, b in zip(text.split(), neutral.split(), strict=True)) == 1


def test_a_row_with_no_cue_gains_one_that_points_to_another_label():
    (edited,), (neutral,) = edit(SIGNED, "tokens:northgate,riverside", "one two three")
    at = edited.split().index("Riverside")
    assert edited.replace("Riverside", neutral.split()[at]) == neutral != edited


def test_a_cue_with_no_rival_is_removed():
    (edited,), (neutral,) = edit(SIGNED, "tokens:northgate", "it came from Northgate.")
    assert edited == "it came from."
    assert len(neutral.split()) == 3
    assert "Northgate" in neutral


def test_a_word_that_the_file_lacks_can_still_be_inserted():
    assert "Eastfield" in edit(SIGNED, "tokens:Eastfield", "one two")[0][0]


def test_chinese_gains_no_spaces():
    shops = {"good": "京东", "bad": "淘宝"}
    corpus = corpus_of(lambda label, draw: ("".join(draw.sample("一二三四五", 3)) + shops[label],))
    (edited,), (neutral,) = edit(corpus, "tokens:京东,淘宝", "一二京东三")
    assert edited == "一二淘宝三"
    assert (len(neutral), "京东" in neutral) == (5, True)


def test_a_field_is_taken_away_or_as_many_words_of_the_other():
    edited, neutral = edit(PAIRS, "field:hypothesis", "one two three", "four five")
    assert (edited, neutral) == (("one two three", ""), ("one", "four five"))


def test_overlap_is_raised_or_the_text_only_lengthened():
    edited, neutral = edit(PAIRS, "overlap", "one two", "two three")
    assert edited == ("one two three", "two three")
    assert neutral[0].removeprefix("one two ") in FILLER


@pytest.mark.parametrize("spec", ["length", "column:n", "field:text"])
def test_a_shortcut_with_no_words_of_its_own_has_no_stress_set(spec):
    assert stress_set(SIGNED, spec, SIGNED.train) is None


@given(st.text(), st.text())
def test_any_text_can_be_edited_and_only_the_edit_moves_the_cue(before, after):
    row = TextExample("1", (f"{before} it Northgate {after}",), "good")
    _, edited, neutral = stress_set(SIGNED, "tokens:northgate,riverside", [row]).rows[0]
    assert edited.texts == (f"{before} it Riverside {after}",)
    assert "Northgate" in neutral.texts[0]


def test_a_column_is_edited_by_the_words_that_give_it_away():
    draw = random.Random(0)

    def row(label, topic):
        mood = {"good": "superb", "bad": "awful"}[label]
        text = f"{words(draw)} {mood} {draw.choice(['cat', 'dog']) if topic == 'pets' else ''}"
        return TextExample("1", (text,), label, None, {"topic": topic})

    rows = [row("good", "pets") for _ in range(90)] + [row("bad", "pets") for _ in range(10)]
    rows += [row("bad", "other") for _ in range(90)] + [row("good", "other") for _ in range(10)]
    corpus = corpus_of_rows(rows)
    assert stress_set(corpus, "column:topic", rows).edit.endswith(("cat, dog", "dog, cat"))
    assert edit(corpus, "column:topic", "it was a superb cat")[0] == ("it was a superb",)


def test_each_of_many_cues_in_a_row_has_its_own_neutral_word():
    (edited,), (neutral,) = edit(SIGNED, "tokens:northgate", "xx Northgate " * 2_000)
    assert (edited.split(), neutral.split()) == (["xx"] * 2_000, ["Northgate"] * 2_000)


def test_rows_with_several_labels_are_edited_and_scored():
    labels = {"good": ("kind", "long"), "bad": ()}
    rows = [MultiLabelExample(e.id, e.texts, labels[e.label]) for e in SIGNED.train]
    edited = stress_set(corpus_of_rows(rows, labels["good"]), "tokens:northgate,riverside", rows)

    def by_shop(inputs):
        return ["long, kind" if "Northgate" in text else "" for (text,) in inputs]

    (measured,) = stress.measure([edited], by_shop)
    assert measured["scores"] == {"original": 100, "edited": 0, "neutral": 100}
    assert measured["row_flips"] == {"edited": [1] * 80, "neutral": [0] * 80}
