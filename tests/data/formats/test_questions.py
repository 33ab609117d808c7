"""MRQA and TriviaQA files, shares of a source, and the parts of the TriviaQA-CP builder."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from debias_jax.data.examples import QAExample
from debias_jax.data.formats.triviaqa import find_answers
from debias_jax.data.loading import read_questions, read_split
from debias_jax.errors import UserError
from debias_jax.metrics.triviaqa import normalize
from debias_jax.papers import evidence, question_labels
from debias_jax.tables.writing import write_records


def write_lines(path, *values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return str(path)


def test_mrqa_spans_include_their_end_and_may_differ_from_the_answer(tmp_path):
    found = [{"text": "acid", "char_spans": [[3, 6], [50, 60]]}]
    record = {
        "qid": "q",
        "question": "What?",
        "answers": ["acid", "lye"],
        "detected_answers": found,
    }
    path = write_lines(tmp_path / "set", {"header": {}}, {"context": "By ACID.", "qas": [record]})
    split = read_split(read_questions, path, None)
    assert split.examples[0].answers == (("ACID", 3),)
    assert split.examples[0].accepted == ("acid", "lye")
    assert list(split.remarks.values()) == [["q"]]


def test_a_broken_mrqa_line_is_named(tmp_path):
    path = write_lines(tmp_path / "set", {"header": {}}, {"context": "x", "qas": [{"qid": "q"}]})
    with pytest.raises(UserError, match="line 2: 'question' is missing"):
        read_split(read_questions, path, None)


def test_every_mention_of_every_alias_is_a_gold_span():
    passage = "The Isle-of-Man, or Mann. A mannequin on isle of the man."
    assert [answer.text for answer in find_answers(passage, ["isle of man", "MANN", "the"])] == [
        "Isle-of-Man",
        "Mann",
        "isle of the man",
    ]
    assert normalize("The O’Neil_twins-B") == ["o", "neil", "twins", "b"]


def test_shares_of_a_source_split_it_by_passage(write_squad):
    path = write_squad([(str(n), "?", f"x {n % 40}", [("x", 0)]) for n in range(120)])
    first, second = (
        read_split(read_questions, f"{path}{s}", None).examples for s in ("[:70%]", "[70%:]")
    )
    assert len(first) + len(second) == 120
    assert len(first) > len(second)
    assert not {e.passage for e in first} & {e.passage for e in second}


@given(st.lists(st.integers(0, 900), max_size=6))
def test_passages_hold_every_token_once_and_at_most_400(sizes):
    text = "\n\n".join(" w" * size for size in sizes)
    counts = [text[start:end].count("w") for start, end in evidence.cut_passages(text)]
    assert sum(counts) == sum(sizes)
    assert all(0 < count <= 400 for count in counts)


def test_the_best_ranked_passage_with_an_answer_is_kept(tmp_path):
    (tmp_path / "evidence/web").mkdir(parents=True)
    parts = ["Oslo has trams.", "Which city has fjord ferries?", "Fjord ferries leave Oslo."]
    (tmp_path / "evidence/web/a").write_text("\n".join(part + " zz" * 300 for part in parts))
    record = {"Question": parts[1], "Answer": {"Aliases": ["Oslo"]}}
    record["SearchResults"] = [{"Filename": "a", "Rank": 0}]
    (options,) = evidence.candidates(evidence.Documents(tmp_path), [record])
    assert options.has_answer.tolist() == [True, False, True]
    best = evidence.best_passage(options, np.eye(5)[0])
    assert best["Passage"].startswith(parts[2])
    assert best["Document"] == {"Filename": "a", "Rank": 0}


def test_evidence_is_found_in_another_case_or_unicode_form(tmp_path):
    stored = ["Ale\u0301sund.txt", "AIDS.txt", "Aids.txt", "Oslo.txt"]
    (tmp_path / "evidence/wikipedia").mkdir(parents=True)
    for name in stored:
        (tmp_path / "evidence/wikipedia" / name).touch()
    spelt = ["Al\u00e9sund.txt", "AIDS.txt", "Aids.txt", "Lost.txt", "OSLO.txt"]
    documents = evidence.Documents(tmp_path)
    found = documents.of({"EntityPages": [{"Filename": name} for name in spelt]})
    assert [file.name for file, _ in found] == stored
    assert documents.missing == {"wikipedia/Lost.txt"}


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        ("Who painted the bridge?", "person"),
        ("Which French poet was born in which city?", "person"),
        ("What is the family name of the twins?", "person"),
        ("In which Asian country is the tower?", "location"),
        ("What is the job of a man who mends clocks?", None),
        ("Which country's flag colour is green?", None),
        ("Who was Ada Lovelace?", None),
        ("In the 80s who wrote it?", "person"),
        ("Who was PRESIDENT OF THE UNITED STATES OF AMERICA AT THE TIME in 1960?", "person"),
    ],
)
def test_patterns(question, kind):
    assert question_labels.by_pattern(question) == kind


def test_categories_come_from_wordnet_or_a_table(tmp_path):
    (tmp_path / "data.noun").write_text(
        "  1 licence\n01 15 n 01 Oslo 0 001 @i 09 n 0000 | a city\n02 18 n 01 baker 0 000 | a job\n"
    )
    (tmp_path / "index.noun").write_text("oslo n 1 1 @i 1 0 01\nbaker n 1 0 1 0 02\n")
    (tmp_path / "own.csv").write_text("name,category\nOslo,Location\nbaker,job\n")
    for location in (tmp_path, tmp_path / "own.csv"):
        categories = question_labels.read_categories(str(location))
        assert question_labels.by_category(["The OSLO", "unknown"], categories) == "location"
        assert question_labels.by_category(["baker"], categories) is None


PASSAGE = "The bridge was built in 1800."
FLAT = [
    {"id": f"q{n}", "context": PASSAGE, "question": "When?"}
    | {"answers": {"text": ["1800"], "answer_start": [24]}}
    for n in range(2)
]
LISTED = [{"text": "1800", "answer_start": 24}]
PANDAS = "{'text': array(['1800'], dtype=object), 'answer_start': array([24], dtype=int32)}"


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        *(
            (f"rows.{suffix}", FLAT)
            for suffix in ("jsonl", "json", "csv", "tsv", "parquet", "xlsx")
        ),
        ("pandas.csv", [row | {"answers": PANDAS} for row in FLAT]),
        ("listed.jsonl", [row | {"answers": LISTED} for row in FLAT]),
        ("plain.xlsx", [row | {"answers": 1800, "Answer_Start": 24} for row in FLAT]),
        ("wrapped.jsonl", [{"version": "1", "data": FLAT}]),
        ("simple.json", [{"context": PASSAGE, "qas": [row | {"answers": LISTED}]} for row in FLAT]),
    ],
)
def test_questions_come_in_every_format_that_tables_do(tmp_path, name, rows):
    write_records(tmp_path / name, rows)
    split = read_split(read_questions, str(tmp_path / name), None)
    assert split.examples == [QAExample(f"q{n}", "When?", PASSAGE, (("1800", 24),)) for n in (0, 1)]
    assert not split.remarks


@pytest.mark.parametrize(
    ("cells", "accepted"),
    [
        ({"answers": float("nan")}, ""),
        ({"answers": "NA"}, ""),
        ({"answers": [""]}, ""),
        ({"answers": "Ann", "is_impossible": "TRUE"}, ""),
        ({"answers": "Ann", "is_impossible": "False"}, "Ann"),
        ({"answers": "None"}, "None"),
    ],
)
def test_each_way_to_mark_no_answer_is_read_as_that(tmp_path, cells, accepted):
    row = {"question": "Who?", "context": "None but Ann knew of NATO's finances."} | cells
    path = write_lines(tmp_path / "rows.jsonl", row, row)
    split = read_split(read_questions, path, None, unanswerable=True)
    assert (split.examples[0].accepted, split.remarks) == ((accepted,), {})
