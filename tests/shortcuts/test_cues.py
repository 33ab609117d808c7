import pytest

from debias_jax.data.examples import TextExample
from debias_jax.errors import UserError
from debias_jax.shortcuts import cues, matching

ROW = TextExample("1", ("The North cat sat.", "A cat didn’t sit #42"), "a", None, {"shop": "north"})
FIELDS = ("first", "second")


def seen(spec, text):
    row = TextExample("", (text,))
    return [cue[3:] for cue in cues.for_spec(spec, ("t",), [row])(row)]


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
    spans = cues.locator(spec, FIELDS)(ROW)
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


def test_a_word_list_has_a_phrase_on_each_line(tmp_path):
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbfNew York\r\n\r\nwell, yes\r\nold\r\n")
    spec = f"wordlist:{tmp_path}/list.txt"
    assert seen(spec, "Well, yes: new  york is bold") == ["well , yes", "new york"]
    (tmp_path / "list.txt").write_text("\n")
    with pytest.raises(UserError, match="is empty"):
        seen(spec, "")


def test_missing_numbers_do_not_turn_binning_off():
    cells = [*map(str, range(100)), "NA", "?", ""]
    rows = [TextExample("", ("",), None, None, {"price": cell}) for cell in cells]
    of_row = cues.for_spec("column:price", ("t",), rows)
    assert of_row(rows[1])[0] == of_row(rows[2])[0] == "price: from 0"
    assert [of_row(row) for row in rows[-3:]] == [["price: na"], ["price: ?"], ["price: (empty)"]]


def test_a_pattern_that_never_ends_is_named(monkeypatch):
    monkeypatch.setattr(matching, "_MOST_SECONDS", 0.01)
    with pytest.raises(UserError, match=r"regex:\(a\|aa\)\+\$ ran past its time limit"):
        seen("regex:(a|aa)+$", "a" * 80 + "b")


def test_a_cues_name_may_hold_colons():
    assert cues.split_name("Q1: comment: : a", ["Q1", "Q1: comment"]) == ("Q1: comment", ": a")
    assert cues.split_name("40% shared", ["Q1"]) == ("", "40% shared")
