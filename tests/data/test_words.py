import zipfile

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from debias_jax.data import word_vectors
from debias_jax.data.words import tokenize
from debias_jax.errors import UserError


@pytest.mark.parametrize("splitting", ["english", "unicode"])
@given(text=st.text() | st.text("a .京。น้ำか\u0301\u200d😀𛀁\n"))
@example(text="  Zoë\xa0met 😀.\n\nIn 1914–1918.[3] ")
def test_offsets_point_at_the_words_and_only_spaces_are_left_out(splitting, text):
    words = tokenize([text], splitting)
    assert [text[start:end] for start, end in words.offsets[0]] == words.text(0)
    assert "".join(words.text(0)) == "".join(text.split())


def test_words_and_sentences():
    words = tokenize(["x", " Dr. Lee's 1914–1918 war.  It ended \ud83d", "x"])
    assert " ".join(words.text(1)) == "Dr. Lee 's 1914 – 1918 war . It ended ?"
    assert words.sentences[1].tolist() == [0] * 8 + [1] * 3
    assert words.text(0) == words.text(2) == ["x"]


def test_a_closing_quote_stays_in_its_sentence():
    words = tokenize(["«It rained.» We left."])
    assert words.sentences[0].tolist() == [0] * 5 + [1] * 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("桥建于1800年。很长！", ["桥 建 于 1800 年 。", "很 长 ！"]),
        ("หมอนนี้ดี พัดลมพัง", ["หมอน นี้ ดี", "พัดลม พัง"]),
        ("यह अच्छा है।वह नहीं", ["यह अच्छा है ।", "वह नहीं"]),
        ("Dr. Li's cafe\u0301. It shut", ["Dr. Li 's cafe\u0301 .", "It shut"]),
    ],
)
def test_the_unicode_splitting_needs_no_spaces(text, expected):
    words = tokenize([text], "unicode")
    pairs = list(zip(words.text(0), words.sentences[0], strict=True))
    assert [" ".join(w for w, at in pairs if at == number) for number in (0, 1)] == expected


def test_the_english_splitting_leaves_a_clause_whole():
    assert tokenize(["桥建于1800年。"], "english").text(0) == ["桥建于1800年", "。"]


@pytest.mark.parametrize("header", ["4 2\n", ""], ids=["fasttext", "glove"])
@pytest.mark.parametrize("zipped", [True, False])
def test_vector_files_are_streamed_and_filtered(tmp_path, monkeypatch, header, zipped):
    monkeypatch.setattr(word_vectors, "COMMON_WORDS", 2 + bool(header))
    text = header + "the 1 2 \n. . . 3 4\nrare 5 6\nzoë 7 8\n"
    path = tmp_path / ("vectors.zip" if zipped else "vectors.txt")
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("vectors.vec", text)
    else:
        path.write_text(text, "utf-8")
    vectors = word_vectors.load(str(path), None, lambda: {"Zoë"})
    found = word_vectors.from_arrays(vectors.to_arrays()).lookup(["The", ". . .", "rare", "Zoë"])
    assert found.tolist() == [[1, 2], [3, 4], [0, 0], [7, 8]]


@pytest.mark.parametrize("line", ["cut 1", "word 1 x", "word 1 nan"])
def test_a_damaged_vector_file_names_the_line(tmp_path, line):
    (tmp_path / "vectors.txt").write_text(f"the 1 2\n{line}\n")
    with pytest.raises(UserError, match="line 2: expected a word and 2 numbers"):
        word_vectors.load(str(tmp_path / "vectors.txt"), None, set)


@pytest.mark.hub
def test_an_encoders_table_gives_every_word_a_vector():
    vectors = word_vectors.load("hub:google/bert_uncased_L-2_H-128_A-2", None, set)
    table = word_vectors.from_arrays(vectors.to_arrays()).lookup(
        ["Cat", "dog", "treaty", "catdoggish"]
    )
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    assert np.isfinite(table).all()
    assert table[0] @ table[1] > table[0] @ table[2] + 0.2


def test_a_long_run_with_no_space_is_cut_without_losing_a_character():
    text = "Well " + "!?" * 2_000 + "x" * 3_000 + " done."
    words = tokenize([text])
    assert "".join(words.text(0)) == text.replace(" ", "")
    assert [text[start:end] for start, end in words.offsets[0]] == words.text(0)
    assert max(map(len, words.text(0))) <= 1_000
