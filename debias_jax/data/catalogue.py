"""The published files that configs can name, and where their makers keep them."""

from typing import NamedTuple


class Download(NamedTuple):
    url: str
    filename: str
    checksum: str | None = None
    """SHA-256, or MD5 where that is all that the makers give."""


class Entry(NamedTuple):
    download: Download
    folders: tuple[str, ...]
    """The subfolders of a data directory that are searched. A download goes in the first."""
    names: tuple[str, ...]
    """The names of the file in order of preference, also inside a downloaded archive."""
    rows: int | None = None
    needs: str | None = None
    """Another entry that must lie beside this one."""
    sampled: bool = False
    """Whether a file with more than `rows` is cut down to a sample of that size."""
    is_gone: bool = False
    """Whether its host is reported dead, so that the user must bring a copy."""


def _file(url: str, folder: str, checksum: str | None = None, rows: int | None = None) -> Entry:
    name = url.rpartition("/")[2]
    return Entry(Download(url, name, checksum), (folder, ""), (name,), rows)


def _adversarial_squad(bundle: str, name: str, sha256: str, rows: int) -> Entry:
    url = f"https://worksheets.codalab.org/rest/bundles/{bundle}/contents/blob/"
    return Entry(Download(url, name, sha256), ("squad", ""), (name,), rows)


def _mnli(part: str, rows: int) -> Entry:
    sha256 = "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822"
    entry = _file("https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip", "mnli", sha256, rows)
    names = f"multinli_1.0_{part}.jsonl", f"multinli_1.0_{part}.txt"
    return entry._replace(folders=("mnli", "", "multinli_1.0", "mnli/multinli_1.0"), names=names)


def _mrqa(part: str, name: str, md5: str, rows: int, other: str = "") -> Entry:
    """One part of one of MRQA's sets.

    The two parts' files share a name, so one that lies loose in `mrqa` is taken for dev.
    `other` is the path of a file in SQuAD's layout that is used if it is there.
    """
    url = f"https://s3.us-east-2.amazonaws.com/mrqa/release/v2/{part}/{name}.jsonl.gz"
    folders = (f"mrqa/{part}", "mrqa", "") if part == "dev" else (f"mrqa/{part}", "")
    names = f"{name}.jsonl" if part == "dev" else f"mrqa/train/{name}.jsonl", other
    return Entry(Download(url, f"{name}.jsonl.gz", md5), folders, tuple(filter(None, names)), rows)


def _robustqa(file: str, name: str, md5: str, rows: int) -> Entry:
    """One of Vasko's dev sets. It has no public address, so a sample of MRQA's stands in."""
    entry = _mrqa("dev", name, md5, rows)
    return entry._replace(names=(f"robustqa/oodomain_val/{file}.json", *entry.names), sampled=True)


def _triviaqa_cp(drive_id: str, name: str, *preferred: str) -> Entry:
    url = f"https://drive.google.com/uc?export=download&id={drive_id}"
    return Entry(Download(url, name), ("triviaqa_cp", "triviaqa"), (*preferred, name))


def _vqa_cp(part: str) -> dict[str, Entry]:
    url = f"https://computing.ece.vt.edu/~aish/vqacp/vqacp_v2_{part}_{{}}.json"
    annotations = f"vqa_cp:{part}_annotations"
    questions = _file(url.format("questions"), "vqa")._replace(needs=annotations, is_gone=True)
    return {
        f"vqa_cp:{part}": questions,
        annotations: _file(url.format("annotations"), "vqa")._replace(is_gone=True),
    }


_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset/"
_GITHUB = "https://raw.githubusercontent.com/"
_TREC = "https://cogcomp.seas.upenn.edu/Data/QA/QC/"
_TRIVIAQA_CP_DEV = "1mNt2GvXrra5EKmfHkQBMwpWuZAtiQ0am"

CATALOGUE = {
    "squad:train": _file(
        _SQUAD + "train-v1.1.json",
        "squad",
        "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
        87_599,
    ),
    "squad:dev": _file(
        _SQUAD + "dev-v1.1.json",
        "squad",
        "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
        10_570,
    ),
    "squad:add_sent": _adversarial_squad(
        "0xb765680b60c64d088f5daccac08b3905",
        "sample1k-HCVerifyAll.json",
        "40e3602aa5195cdacd03904a9c301ceb17ccf730cc32bd3ab998b66b4401e660",
        3_560,
    ),
    "squad:add_one_sent": _adversarial_squad(
        "0x3ac9349d16ba4e7bb9b5920e3b1af393",
        "sample1k-HCVerifySample.json",
        "50420ac8d8b7547cd3715347c9a276802bc9466328ba0814adce4c20495e2889",
        1_787,
    ),
    "mnli:train": _mnli("train", 392_702),
    "mnli:dev": _mnli("dev_matched", 9_815),
    "hans:test": _file(
        _GITHUB + "tommccoy1/hans/master/heuristics_evaluation_set.txt", "hans", rows=30_000
    )._replace(names=("heuristics_evaluation_set.txt", "heuristics_evaluation_set.jsonl")),
    "mrqa:squad_train": _mrqa("train", "SQuAD", "efd6a551d2697c20a694e933210489f8", 86_588),
    "mrqa:squad_dev": _mrqa("dev", "SQuAD", "05f3f16c5c31ba8e46ff5fa80647ac46", 10_507),
    "mrqa:newsqa_train": _mrqa("train", "NewsQA", "182f4e977b849cb1dbfb796030b91444", 74_160),
    "mrqa:newsqa_dev": _mrqa("dev", "NewsQA", "5c188c92a84ddffe2ab590ac7598bde2", 4_212),
    "mrqa:natural_questions_train": _mrqa(
        "train",
        "NaturalQuestionsShort",
        "e27d27bf7c49eb5ead43cef3f41de6be",
        104_071,
        "nq/nq-train-sample.json",
    ),
    "mrqa:natural_questions_dev": _mrqa(
        "dev", "NaturalQuestionsShort", "c0347eebbca02d10d1b07b9a64efe61d", 12_836, "nq/nq-dev.json"
    ),
    "robustqa:duorc": _robustqa(
        "duorc", "DuoRC.ParaphraseRC", "b325c0ad2fa10e699136561ee70c5ddd", 126
    ),
    "robustqa:race": _robustqa("race", "RACE", "ba8063647955bbb3ba63e9b17d82e815", 128),
    "robustqa:relation_extraction": _robustqa(
        "relation_extraction", "RelationExtraction", "266be75954fcb31b9dbfa9be7a61f088", 128
    ),
    "triviaqa_cp:train": _triviaqa_cp("1Qjfpyb-Y2cvwmiT7tsBQF_LqC-rWVskn", "train.json"),
    "triviaqa_cp:dev": _triviaqa_cp(_TRIVIAQA_CP_DEV, "dev.json"),
    "triviaqa_cp:small": _triviaqa_cp(
        _TRIVIAQA_CP_DEV, "dev.json", "wikipedia-dev-short-passages.json"
    ),
    "trec:train": _file(_TREC + "train_5500.label", "trec"),
    "trec:test": _file(_TREC + "TREC_10.label", "trec"),
    **_vqa_cp("train"),
    **_vqa_cp("test"),
    "vqa:question_types": _file(
        _GITHUB + "GT-Vision-Lab/VQA/master/QuestionTypes/mscoco_question_types.txt", "vqa"
    ),
    "bottom_up:trainval": _file(
        "https://storage.googleapis.com/up-down-attention/trainval_36.zip", "vqa"
    )._replace(names=("trainval_resnet101_faster_rcnn_genome_36.tsv",), is_gone=True),
    "fasttext:crawl": _file(
        "https://dl.fbaipublicfiles.com/fasttext/vectors-english/crawl-300d-2M.vec.zip", "vectors"
    )._replace(names=("crawl-300d-2M.vec",)),
    "glove:6b": _file("http://nlp.stanford.edu/data/glove.6B.zip", "vectors")._replace(
        names=("glove.6B.300d.txt",)
    ),
}
