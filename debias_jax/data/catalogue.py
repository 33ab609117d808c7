"""The published files that configs can name, and where their makers keep them."""

from typing import NamedTuple


class Download(NamedTuple):
    url: str
    filename: str
    sha256: str | None = None


class Entry(NamedTuple):
    download: Download
    folder: str
    """The subfolder of a data directory that is searched, besides the directory itself."""
    names: tuple[str, ...]
    """The official names of the file, also inside a downloaded archive."""
    rows: int | None = None


def _squad(url: str, name: str, sha256: str, rows: int) -> Entry:
    return Entry(Download(url, name, sha256), "squad", (name,), rows)


_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset/"
_CODALAB = "https://worksheets.codalab.org/rest/bundles/{}/contents/blob/"
_MNLI = Download(
    "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
    "multinli_1.0.zip",
    "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
)
_HANS = Download(
    "https://raw.githubusercontent.com/tommccoy1/hans/master/heuristics_evaluation_set.txt",
    "heuristics_evaluation_set.txt",
)
_FASTTEXT = Download(
    "https://dl.fbaipublicfiles.com/fasttext/vectors-english/crawl-300d-2M.vec.zip",
    "crawl-300d-2M.vec.zip",
)
_GLOVE = Download("http://nlp.stanford.edu/data/glove.6B.zip", "glove.6B.zip")

CATALOGUE = {
    "squad:train": _squad(
        _SQUAD + "train-v1.1.json",
        "train-v1.1.json",
        "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
        87_599,
    ),
    "squad:dev": _squad(
        _SQUAD + "dev-v1.1.json",
        "dev-v1.1.json",
        "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
        10_570,
    ),
    "squad:add_sent": _squad(
        _CODALAB.format("0xb765680b60c64d088f5daccac08b3905"),
        "sample1k-HCVerifyAll.json",
        "40e3602aa5195cdacd03904a9c301ceb17ccf730cc32bd3ab998b66b4401e660",
        3_560,
    ),
    "squad:add_one_sent": _squad(
        _CODALAB.format("0x3ac9349d16ba4e7bb9b5920e3b1af393"),
        "sample1k-HCVerifySample.json",
        "50420ac8d8b7547cd3715347c9a276802bc9466328ba0814adce4c20495e2889",
        1_787,
    ),
    "mnli:train": Entry(
        _MNLI, "mnli", ("multinli_1.0_train.jsonl", "multinli_1.0_train.txt"), 392_702
    ),
    "mnli:dev": Entry(
        _MNLI, "mnli", ("multinli_1.0_dev_matched.jsonl", "multinli_1.0_dev_matched.txt"), 9_815
    ),
    "hans:test": Entry(_HANS, "hans", (_HANS.filename, "heuristics_evaluation_set.jsonl"), 30_000),
    "fasttext:crawl": Entry(_FASTTEXT, "vectors", ("crawl-300d-2M.vec",)),
    "glove:6b": Entry(_GLOVE, "vectors", ("glove.6B.300d.txt",)),
}
