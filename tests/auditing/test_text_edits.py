import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from debias_jax.auditing.revealing_words import revealing_words
from debias_jax.auditing.text_edits import TextEditor
from debias_jax.data.examples import TextExample
from debias_jax.shortcuts.cue_model import Labelled

SHOPS = {"good": "Northgate", "bad": "Riverside"}
FILLER = "we it was on the box day came a".split()


def editor_of(make_texts, fields=("text",)):
    draw = random.Random(0)
    rows = [
        TextExample(
            str(n), make_texts(label, draw), label, None, {"shop": SHOPS[label], "n": label}
        )
        for n, label in enumerate(["good", "bad"] * 40)
    ]
    return TextEditor(Labelled.of(rows, ["bad", "good"]), fields)


def words(draw, count=5):
    return " ".join(draw.sample(FILLER, count))


SIGNED = editor_of(lambda label, draw: (f"{words(draw)} at {SHOPS[label]}.",))
PAIRS = editor_of(lambda _, draw: (words(draw, 6), words(draw, 2)), ("a", "b"))


def edit(editor, spec, *texts, columns=None):
    row = TextExample("1", texts, "good", None, columns)
    _, edited, neutral = editor.stress_set(spec, [row]).rows[0]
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
    editor = editor_of(lambda label, draw: ("".join(draw.sample("一二三四五", 3)) + shops[label],))
    (edited,), (neutral,) = edit(editor, "tokens:京东,淘宝", "一二京东三")
    assert edited == "一二淘宝三"
    assert (len(neutral), "京东" in neutral) == (5, True)


def test_a_field_is_taken_away_or_as_many_words_of_the_other():
    edited, neutral = edit(PAIRS, "field:b", "one two three", "four five")
    assert (edited, neutral) == (("one two three", ""), ("one", "four five"))


def test_overlap_is_raised_or_the_text_only_lengthened():
    edited, neutral = edit(PAIRS, "overlap", "one two", "two three")
    assert edited == ("one two three", "two three")
    assert neutral[0].removeprefix("one two ") in FILLER


@pytest.mark.parametrize("spec", ["length", "column:n", "field:text"])
def test_a_shortcut_with_no_words_of_its_own_has_no_stress_set(spec):
    assert SIGNED.stress_set(spec, SIGNED.train.examples) is None


@given(st.text(), st.text())
def test_any_text_can_be_edited_and_only_the_edit_moves_the_cue(before, after):
    row = TextExample("1", (f"{before} it Northgate {after}",), "good")
    _, edited, neutral = SIGNED.stress_set("tokens:northgate,riverside", [row]).rows[0]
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
    editor = TextEditor(Labelled.of(rows, ["bad", "good"]), ("text",))
    assert set(revealing_words("topic", editor.train)) == {"cat", "dog"}
    assert edit(editor, "column:topic", "it was a superb cat")[0] == ("it was a superb",)
