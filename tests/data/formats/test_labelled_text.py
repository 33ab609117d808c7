import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records
from debias_jax.tables.writing import write_records

ROWS = [
    ('"An open quote, and no end', "n/a", "neutral"),
    ("Zoë left; NA\u2028", 'and a close"', "entailment"),
    ("No agreement", "null", "-"),
    ("Last", "row", "contradiction"),
]
EXPECTED = [(row[:2], row[2]) for row in ROWS if row[2] != "-"]


def read(path):
    return [(e.texts, e.label) for e in read_split(read_labelled_text, str(path), None).examples]


def numbered(names):
    return [
        {"premise": p, "hypothesis": h, "label": names.index(label) if label in names else -1}
        for p, h, label in ROWS
    ]


def write_glue(path, newline="\n", encoding="utf-8"):
    lines = ["index\tsentence1\tsentence2\tlabel1\tgold_label"]
    lines += [f"{n}\t{p}\t{h}\tneutral\t{label}" for n, (p, h, label) in enumerate(ROWS)]
    path.write_bytes((newline.join(lines) + newline * 2).encode(encoding))


def write_official(path):
    rows = [
        {"annotator_labels": ["neutral"], "gold_label": g, "sentence1": p, "sentence2": h}
        for p, h, g in ROWS
    ]
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def write_hub_lines(path):
    path.write_text(
        "\n".join(map(json.dumps, numbered(["entailment", "neutral", "contradiction"])))
    )


NAMES = ["contradiction", "entailment", "neutral"]
FEATURES = {"features": {"label": {"names": NAMES, "_type": "ClassLabel"}}}


def write_parquet(path):
    metadata = {"huggingface": json.dumps({"info": FEATURES})}
    parquet.write_table(pa.Table.from_pylist(numbered(NAMES), metadata=metadata), path)


def write_arrow_folder(path):
    path.mkdir()
    (path / "dataset_info.json").write_text(json.dumps(FEATURES))
    table = pa.Table.from_pylist(numbered(NAMES))
    for name in ("data-00000-of-00001.arrow", "cache-1234.arrow"):
        with pa.ipc.new_stream(str(path / name), table.schema) as stream:
            stream.write_table(table)


@pytest.mark.parametrize(
    "write",
    [
        write_glue,
        lambda path: write_glue(path, "\r\n", "utf-16"),
        write_official,
        write_hub_lines,
        write_parquet,
        write_arrow_folder,
    ],
)
def test_every_layout_gives_the_same_examples(tmp_path, caplog, write):
    write(tmp_path / "pairs")
    assert read(tmp_path / "pairs") == EXPECTED
    assert "1 row(s) with no gold label dropped" in caplog.text


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"])
def test_what_is_written_reads_back(tmp_path, suffix):
    records = [{"premise": p, "hypothesis": h, "label": label} for p, h, label in ROWS]
    write_records(tmp_path / f"out{suffix}", records)
    assert list(read_records(DataFile(tmp_path / f"out{suffix}"))) == records


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sentence1\tsentence2\tlabel1\na\tb\tneutral", "no label column.*label1"),
        ("first,second,label\na,b,c", "no text column.*first, second"),
        ("text\tlabel\na\tb\tc", "line 2: 3 cells under 2"),
        ('text,label\n"a,b\nc,d', "broken CSV"),
        ('{"text": "a", "label": "b"}\n{"text": [1], "label": "b"}', "row 2: text holds a list"),
        ('{"text": "a", "label": "b"}\n{"text": ', "line 2, column 10: broken JSON"),
        ("", "no usable examples"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
    (tmp_path / "bad").write_text(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "bad")


@pytest.mark.data
def test_the_genuine_mnli_layouts_agree(data_dir):
    whole = {
        (p.strip(), h.strip()): label
        for (p, h), label in read(data_dir / "mnli/multinli_1.0_dev_matched.jsonl.gz")
    }
    for name in (
        "glue_mnli_dev_matched.tsv",
        "multinli_1.0_dev_matched.txt",
        "multinli_1.0_dev_matched.jsonl",
        "hf_save_to_disk_validation_matched",
    ):
        examples = read(data_dir / "formats" / name)
        assert [whole[p.strip(), h.strip()] for (p, h), _ in examples] == [e[1] for e in examples]


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "rows", "labels"),
    [
        ("glue_mnli_train.48rows_unbalanced_quotes.tsv", 48, NAMES),
        ("hf_glue_mnli.jsonl", 200, NAMES),
        ("snli_1.0_dev.jsonl", 200, NAMES),
        ("hans_heuristics_evaluation_set.30rows.txt", 30, ["entailment", "non-entailment"]),
    ],
)
def test_genuine_files_lose_no_row_in_silence(data_dir, name, rows, labels):
    split = read_split(read_labelled_text, str(data_dir / "formats" / name), None)
    assert len(split.examples) + sum(map(len, split.remarks.values())) == rows
    assert sorted({example.label for example in split.examples}) == labels
