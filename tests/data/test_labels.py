"""The one rule that matches a model's labels to a file's."""

import shlex

import pytest

from debias_jax.data.labels import AmbiguousLabels, match_labels, match_several
from debias_jax.errors import UserError

NLI = "entailment neutral contradiction"


def labels(text):
    return [f"LABEL_{k}" for k in range(text)] if isinstance(text, int) else text.split()


def match(model, file, *given, **facts):
    """The file's label for each of the model's, with a dash where it has none."""
    mapping = match_labels(labels(model), labels(file), *given, **facts)
    return " ".join(mapping.get(label, "-") for label in labels(model))


@pytest.mark.parametrize(
    ("model", "file", "expected"),
    [
        ("Sad Glad", "GLAD sad", "sad GLAD"),
        ("positive negative", "bad good", "good bad"),
        ("toxic non-toxic", "non_toxic toxic", "toxic non_toxic"),
        ("toxic not_toxic", "normal toxic", "toxic normal"),
        ("0 1 2", "1.0 2.0", "- 1.0 2.0"),
        ("1 0", "False True", "True False"),
        (5, "1 2 3 4 5", "1 2 3 4 5"),
        (5, "1 2 5", "1 2 - - 5"),
        (3, "-1 0 1", "-1 0 1"),
        (3, "0 2 4", "0 2 4"),
        (12, " ".join(map(str, range(1, 13))), " ".join(map(str, range(1, 13)))),
        (2, "no yes", "no yes"),
        ("0 1", "1 2", "1 2"),
        ("negative positive", "0 1", "0 1"),
        (f"{NLI}", "entailment non-entailment", "entailment non-entailment non-entailment"),
    ],
)
def test_labels_are_matched_by_name_and_then_by_order(model, file, expected):
    assert match(model, file) == expected


@pytest.mark.parametrize(
    ("model", "file"),
    [
        (2, "negative positive"),
        (3, NLI),
        (3, "1 2"),
        ("positive negative", "0 1"),
        ("toxic non-toxic", "0 1"),
        ("negative neutral positive", "0 1"),
        ("contradiction neutral entailment", "0 1 2"),
        ("spam ham", "0 1"),
        ("toxic neutral", "0 1"),
        ("north south", "bad good"),
        ("bad good neutral", "bad good mixed"),
    ],
)
def test_where_two_readings_make_sense_every_offered_map_is_accepted(model, file):
    with pytest.raises(AmbiguousLabels) as refusal:
        match(model, file)
    flags = [shlex.split(line)[0] for line in str(refusal.value).splitlines()[1:]]
    readings = {match(model, file, flag.removeprefix("--label_map=")) for flag in flags}
    assert len(readings) == len(flags) > 0


def test_an_entailment_files_numbers_are_the_hubs_and_say_nothing_of_a_models():
    assert match("CONTRADICTION NEUTRAL ENTAILMENT", "0 1 2", is_nli=True) == "2 1 0"
    assert match("0 1 2", "contradiction entailment neutral", is_nli=True) == NLI
    for model, file in ((3, "0 1 2"), (NLI, "0 1")):
        with pytest.raises(AmbiguousLabels):
            match(model, file, is_nli=True)


def test_a_file_that_numbers_its_named_classes_counts_unnamed_outputs():
    assert match(2, "ham spam", class_numbers={"spam": 0, "ham": 1}) == "spam ham"


def test_answers_that_happen_to_be_few_are_not_taken_for_all_the_labels():
    assert match("good", "bad good", is_complete=False) == "good"
    assert match("LABEL_2", "1 2 3", is_complete=False) == "3"


def test_a_map_may_merge_labels_and_leave_the_rest_to_their_names():
    assert match("a b c", "a x", "B=x, c=X") == "a x x"
    assert match(2, "a,b c", {0: "c", 1: "a,b"}) == match(2, "a,b c", "0=c,1=a,b") == "c a,b"
    with pytest.raises(UserError, match="no label d"):
        match("a b c", "a x", "d=x")


def test_several_labels_are_never_matched_by_order():
    assert match_several(["toxic", "insult"], ["Insult"]) == {"insult": "Insult"}
    assert match_several(["LABEL_0"], ["toxic"]) == {"LABEL_0": "toxic"}
    with pytest.raises(AmbiguousLabels, match="LABEL_0=a,LABEL_1=b"):
        match_several(labels(2), ["a", "b"])


def test_labels_that_are_only_sorted_follow_their_meaning_or_are_left_open():
    assert match("hate normal", "0 1", has_order=False) == "1 0"
    assert match("NEGATIVE POSITIVE", "0 1", has_order=False, is_complete=False) == "0 1"
    assert match("cats dogs", "0 1") == "0 1"
    with pytest.raises(AmbiguousLabels):
        match("cats dogs", "0 1", has_order=False)
