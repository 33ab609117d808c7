from types import SimpleNamespace

import pytest

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TEXT_SEPARATOR, TextExample
from debias_jax.errors import UserError
from debias_jax.settings import Settings
from debias_jax.shortcuts import phrases, specs

ROW = TextExample("1", ("The North cat sat.", "A cat didn’t sit #42"), "a", None, {"shop": "north"})
FIELDS = ("first", "second")


def parse(spec, fields=FIELDS):
    return specs.parse(spec, specs.FOR_CLASSES, fields)


def seen(spec, text):
    return [cue[3:] for cue in parse(spec, ("t",)).features(TextExample("", (text,)))]


def of_cells(cells):
    rows = [TextExample("", ("",), None, None, {"c": cell}) for cell in cells]
    return [[cue[3:] for cue in row] for row in parse("column:c").features_of(rows, rows)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("column:Shop", ["Shop: north"]),
        ("first_token:second", ["second: a"]),
        ("last_token", ["first: .", "second: 42"]),
        ("negation", ["second: didn't"]),
        ("length:FIRST", ["first: 5 tokens"]),
        ("tokens:Cat sat,dog,at", ["first: cat sat"]),
        (r"regex:#\d+", ["second: #42", "second: (a match)"]),
        ("overlap", ["20% shared"]),
    ],
)
def test_what_each_spec_sees(spec, expected):
    assert list(parse(spec).features_of([ROW], [ROW] * 4)) == [expected]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("column:Shop", [(0, "North")]),
        ("tokens:cat,north cat,at", [(0, "North cat"), (1, "cat")]),
        (r"regex:#\d+|x*", [(1, "#42")]),
        ("first_token:second", [(1, "A")]),
        ("last_token", [(0, "."), (1, "42")]),
        ("negation", [(1, "didn’t")]),
        ("overlap", [(1, "cat")]),
        ("field:first", [(0, "The North cat sat.")]),
        ("length", []),
        ("weak", []),
        ("file:bias.csv", []),
    ],
)
def test_where_each_specs_cue_is(spec, expected):
    spans = parse(spec).locate(ROW)
    assert [(text, ROW.texts[text][start:end]) for text, start, end in spans] == expected


@pytest.mark.parametrize(
    ("spec", "text", "expected"),
    [
        ("tokens:京东,淘宝", "发生中京东分得", ["京东"]),
        ("tokens:น่ารัก", "หมอนนี้น่ารักมาก", ["น่ารัก"]),
        ("tokens:café,cafe", "Un CAFE\u0301.", ["café"]),
        ("tokens:अच्छा,अच", "यह अच्छा है।", ["अच्छा"]),
        ("field:t", "买iPhone好用", ["买", "iphone", "好", "用", "买 iphone", "iphone 好", "好用"]),
        ("first_token", "หมอนนี้น่ารัก", ["หมอน"]),
        ("last_token", "so good 👍🏽", ["👍🏽"]),
    ],
)
def test_cues_need_no_spaces_and_keep_their_marks(spec, text, expected):
    assert seen(spec, text) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("identity", ["muslims", "asylum seekers"]),
        ("names", ["priya"]),
        ("places", ["new zealand"]),
    ],
)
def test_a_built_in_list_has_plurals_and_phrases_and_no_common_word(name, expected):
    text = "Will Priya tell us of Muslims and asylum seekers in New Zealand?"
    assert seen(f"lexicon:{name}", text) == expected


def test_a_list_that_is_not_built_in_is_refused():
    with pytest.raises(UserError, match="Did you mean identity"):
        parse("lexicon:identities")


def test_a_word_list_has_a_phrase_on_each_line(tmp_path):
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbfNew York\r\n\r\nwell, yes\r\nold\r\n")
    spec = f"wordlist:{tmp_path}/list.txt"
    assert seen(spec, "Well, yes: new  york is bold") == ["well , yes", "new york"]
    (tmp_path / "list.txt").write_text("\n")
    with pytest.raises(UserError, match="is empty"):
        seen(spec, "")


def test_cues_are_marked_in_both_texts_and_only_up_to_the_limit():
    texts = "Never mind.", "It is not so, and not else."
    spans = parse("tokens:never,not").spans(TextExample("id", texts, "yes"), 14)
    assert [TEXT_SEPARATOR.join(texts)[start:end] for start, end in spans] == ["Never", "not"]


def test_missing_numbers_do_not_turn_binning_off():
    cues = of_cells([*map(str, range(100)), "NA", "?", ""])
    assert cues[1][0] == cues[2][0] == "from 0"
    assert cues[-3:] == [["na"], ["?"], ["(empty)"]]


@pytest.mark.parametrize("pattern", ["{},50", "${}.50", "{},50 €"])
def test_a_price_is_a_number_however_it_is_written(pattern):
    assert of_cells(map(pattern.format, range(100))) == of_cells(f"{n}.5" for n in range(100))


def test_a_columns_values_are_spelt_as_labels_are():
    assert of_cells(["Female", "female ", "3", "3.0"] * 2)[:4] == [["female"]] * 2 + [["3"]] * 2


def test_a_pattern_too_large_to_compile_is_refused():
    with pytest.raises(UserError, match="counts of repeats"):
        parse("regex:((a{1000}){1000}){1000}")


def test_a_pattern_that_never_ends_is_named(monkeypatch):
    monkeypatch.setattr(phrases, "_MOST_SECONDS", 0.01)
    with pytest.raises(UserError, match=r"regex:\(a\|aa\)\+\$ ran past its time limit"):
        seen("regex:(a|aa)+$", "a" * 80 + "b")


def test_the_weak_learners_cached_bias_does_not_outlive_its_encoder_or_a_users_model():
    def key(sha256, model="transformer"):
        settings = Settings.model_construct(task="classification", model=model, train=None)
        encoder = SimpleNamespace(describe_inputs=lambda _: {"encoder": {"sha256": sha256}})
        return parse("weak").bias(settings, None, encoder).cache_key(Corpus({}, ()))

    assert key("old") == key("old") != key("new")
    assert key("old", model="mine.py:Model") is None
