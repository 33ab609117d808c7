import pytest

from debias_jax.data.examples import Answer, QAExample
from debias_jax.shortcuts.questions import distractors, prepend


def asked(question, answer):
    return QAExample(question, question, f"It is {answer}.", (Answer(answer, 6),))


@pytest.mark.parametrize(
    ("first", "second", "sentence"),
    [
        (("Who founded Rome?", "Romulus"), ("Who ruled Troy?", "Priam"), "Priam founded Troy."),
        (("When did Ann leave?", "1901"), ("When did Bo come?", "1750"), "Bo leave in 1750."),
        (("Where is Ann?", "Oslo"), ("Where was Bo?", "Lima"), "Bo is in Lima."),
        (
            ("How many ships did Ann sink?", "12"),
            ("How many men had Bo?", "40"),
            "Bo sink 40 ships.",
        ),
        (("甲住在哪里？", "北京"), ("乙住在哪里？", "上海"), "乙住在哪里上海。"),
    ],
)
def test_a_distractor_has_another_subject_and_another_answer(first, second, sentence):
    assert distractors([asked(*first), asked(*second)])[0] == sentence


def test_there_is_no_distractor_without_a_wrong_answer():
    rows = [asked("Who founded Rome?", "Romulus"), asked("Who killed Remus?", "Romulus")]
    assert distractors(rows) == [None, None]


def test_an_answer_keeps_its_place_behind_a_new_first_sentence():
    moved = prepend(asked("Who?", "Ann"), "It rained.")
    assert [moved.passage[start:end] for start, end in moved.spans] == ["Ann"]
