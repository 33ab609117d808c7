import gzip
import json

import pytest

from debias_jax.data.examples import Answer
from debias_jax.data.loading import read_labelled_text, read_questions, read_split
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile

PASSAGE = "  Zoë 😀 met Ann.\xa0Ann left."


def read(path, **options):
    return read_split(read_questions, str(path), None, **options)


@pytest.mark.parametrize(
    ("answer", "start", "remark"),
    [
        (("Ann", 12), 12, None),
        (("Zoë", 0), 2, "repaired"),
        (("left", None), 21, None),
        (("Ann", 13), None, "not at its offset"),
        (("Bob", 12), None, "not at its offset"),
        (("Ann", -9), None, "not at its offset"),
    ],
)
def test_offsets_are_kept_repaired_or_reported(write_squad, caplog, answer, start, remark):
    split = read(write_squad([("q7", "Who?", PASSAGE, [answer])]))
    assert split.examples[0].answers == (Answer(answer[0], start),)
    assert (remark in caplog.text and "(q7)" in caplog.text) if remark else not caplog.text


def test_unanswerable_questions_are_skipped_and_counted(write_squad, caplog):
    path = write_squad([("a", " ", PASSAGE, [("Zoë", 2)]), ("b", "Why?", PASSAGE, [])])
    assert [example.id for example in read(path).examples] == ["a"]
    assert "1 unanswerable question(s) skipped (b)" in caplog.text
    assert "1 empty question(s) kept (a)" in caplog.text
    assert len(read(path, labelled=False).examples) == 2


def test_duplicate_ids_are_refused(write_squad):
    with pytest.raises(UserError, match=r"more than once \(a\)"):
        read(write_squad([("a", "Who?", PASSAGE, [("Zoë", 2)])] * 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"data": [\n{"title": ', "line 2, column 11: broken JSON"),
        (b'{"title": "x"}', "it has title. Questions need the columns"),
        (b'{"data": []}', "no usable examples"),
        (b'{"data": [{"paragraphs": [{"context": 3}]}]}', 'paragraph 1: "context" cannot be 3'),
        (('{"data": [' + '"Zoë",\n' * 200).encode() + b'"\xeb"]}', "not UTF-8"),
        (gzip.compress(b'{"data": []}' * 99)[:-9], "damaged"),
    ],
    ids=range(6),
)
def test_bad_files_get_one_line_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.json.*{message}") as error:
        read(tmp_path / "bad.json")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_encodings_and_gzip_make_no_difference(write_squad, tmp_path, encoding):
    plain = write_squad([("a", "Who?", PASSAGE, [("Zoë", 2)])])
    text = json.dumps(DataFile(plain).read_json(), ensure_ascii=False)
    (tmp_path / "other.json.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert read(tmp_path / "other.json.gz").examples == read(plain).examples


@pytest.fixture
def tfds_dir(tmp_path, monkeypatch):
    from tensorflow_datasets.core import constants
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(constants, "DATA_DIR", str(tmp_path / "tfds"))


@pytest.mark.usefixtures("tfds_dir")
def test_tfds_squad_is_prepared_and_read(write_squad, monkeypatch):
    import tensorflow_datasets as tfds

    rows = [("a", "Who?", PASSAGE, [("Zoë", 2)]), ("b", "Where?", "In Rome.", [("Rome", 3)])]
    path = write_squad(rows)
    # TFDS's own builder runs. Only its download is replaced.
    monkeypatch.setattr(
        tfds.download.DownloadManager,
        "download_and_extract",
        lambda _, urls: dict.fromkeys(urls, path),
    )
    first, second = sorted(read("tfds:squad/v1.1:validation").examples)
    assert second == read(path).examples[1]
    assert [first.passage[start:end] for start, end in first.spans] == ["Zoë"]
    with pytest.raises(UserError, match="TFDS could not load it"):
        read("tfds:squad/v1.1:no_such_split")


@pytest.mark.usefixtures("tfds_dir")
def test_tfds_labels_are_read_by_name():
    import tensorflow_datasets as tfds

    class ToyPairs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            label = tfds.features.ClassLabel(names=["neutral", "entailment"])
            texts = {name: tfds.features.Text() for name in ("premise", "hypothesis")}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(texts | {"label": label})
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for label in (-1, 0, 1):
                yield label + 1, {"premise": str(label), "hypothesis": "h", "label": label}

    examples = read_split(read_labelled_text, "tfds:toy_pairs:train", None).examples
    assert {example.texts[0]: example.label for example in examples} == {
        "0": "neutral",
        "1": "entailment",
    }
