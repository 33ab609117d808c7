"""Picks a passage for each question from TriviaQA's documents (Clark and Gardner 2018)."""

import dataclasses
import re
import tarfile
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from debias_jax.data.formats import triviaqa
from debias_jax.errors import UserError
from debias_jax.progress import progress_bar
from debias_jax.storage import cache
from debias_jax.storage.files import DataFile

MOST_TOKENS = 400
TOKEN = re.compile(r"\w+|[^\w\s]")
_DOCUMENTS = {"EntityPages": "wikipedia", "SearchResults": "web"}


class Passage(NamedTuple):
    file: Path
    document: dict[str, Any]
    """The question's own record of it: one of its `EntityPages` or `SearchResults`."""
    start: int
    end: int


@dataclasses.dataclass(frozen=True)
class Candidates:
    """One question's passages, with what the ranker sees of them."""

    passages: list[Passage]
    features: np.ndarray
    has_answer: np.ndarray


class Documents:
    """The files under `evidence`. The questions spell some in another case or Unicode form."""

    def __init__(self, root: Path) -> None:
        top = root / "evidence"
        paths = (path for kind in _DOCUMENTS.values() for path in (top / kind).rglob("*"))
        files = {path.relative_to(top).as_posix(): path for path in paths if path.is_file()}
        self._files = {_folded(name): files[name] for name in sorted(files)} | files
        self.missing: set[str] = set()

    def of(self, record: dict[str, Any]) -> Iterator[tuple[Path, dict[str, Any]]]:
        """A question's documents with their files. Those that have none are added to `missing`."""
        for key, kind in _DOCUMENTS.items():
            for document in record.get(key) or ():
                name = f"{kind}/{document.get('Filename')}"
                if file := self._files.get(name) or self._files.get(_folded(name)):
                    yield file, document
                else:
                    self.missing.add(name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def unpacked(path: Path) -> Path:
    """The folder with `qa` and `evidence`. An archive is unpacked into the cache, once."""

    def unpack(folder: Path) -> None:
        try:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise UserError(f"{path}: it cannot be unpacked ({error}). Get it again.") from error

    if path.is_file():
        with cache.data_set("triviaqa", DataFile(path).stamp(), unpack) as folder:
            return unpacked(folder)
    for root in (path, *sorted(path.glob("*/"))):
        if (root / "qa").is_dir() and (root / "evidence").is_dir():
            return root
    raise UserError(f"{path}: it has no folders qa and evidence. Give TriviaQA's triviaqa-rc.")


def cut_passages(text: str) -> Iterator[tuple[int, int]]:
    """Merges paragraphs into passages of at most 400 tokens, and cuts longer ones up."""
    start = end = size = 0
    for paragraph in re.finditer(r"[^\n]+", text):
        tokens = [token.span() for token in TOKEN.finditer(text, *paragraph.span())]
        for first in range(0, len(tokens), MOST_TOKENS):
            part = tokens[first : first + MOST_TOKENS]
            if size + len(part) > MOST_TOKENS:
                yield start, end
                size = 0
            start, end, size = start if size else part[0][0], part[-1][1], size + len(part)
    if size:
        yield start, end


def candidates(documents: Documents, records: Sequence[dict[str, Any]]) -> list[Candidates]:
    found = []
    with progress_bar("Reading documents", len(records), "questions") as show:
        for record in records:
            found.append(_candidates(documents, record))
            show(len(found), "")
    return found


def fit_ranker(training: Sequence[Candidates]) -> np.ndarray:
    """Weights that predict which passages hold an answer. With nothing to learn from, TF-IDF's."""
    has_answer = np.concatenate([c.has_answer for c in training])
    if has_answer.all() or not has_answer.any():
        return np.eye(5)[0]
    features = np.concatenate([c.features for c in training])
    return LogisticRegression(max_iter=1_000).fit(features, has_answer).coef_[0]


def best_passage(options: Candidates, ranker: np.ndarray) -> dict[str, Any] | None:
    """The release's fields for the highest-ranked passage that holds an answer."""
    if not options.has_answer.any():
        return None
    scores = np.where(options.has_answer, options.features @ ranker, -np.inf)
    file, document, start, end = options.passages[scores.argmax()]
    text = _read(file)[start:end]
    return {"Passage": text, "Document": document, "CharStart": start, "CharEnd": end}


def _candidates(documents: Documents, record: dict[str, Any]) -> Candidates:
    """A question's passages, by TF-IDF, being first, the tokens before, and shared words."""
    asked = {
        w for w in re.findall(r"\w+", record["Question"]) if w.lower() not in ENGLISH_STOP_WORDS
    }
    lowered = {word.lower() for word in asked}
    names = triviaqa.aliases(record)
    passages = []
    texts = []
    rows = []
    for file, document in documents.of(record):
        text = _read(file)
        before = 0
        for start, end in cut_passages(text):
            words = TOKEN.findall(text, start, end)
            exact = len(asked.intersection(words))
            loose = len(lowered.intersection(map(str.lower, words)))
            rows.append([before == 0, np.log1p(before / MOST_TOKENS), exact, loose - exact])
            passages.append(Passage(file, document, start, end))
            texts.append(text[start:end])
            before += len(words)
    try:
        vectorizer = TfidfVectorizer(strip_accents="unicode", stop_words="english")
        cosines = (
            vectorizer.fit_transform(texts) @ vectorizer.transform([record["Question"]]).T
        ).toarray()
    except ValueError:  # The documents have no words.
        cosines = np.zeros((len(texts), 1))
    has_answer = np.array([bool(triviaqa.find_answers(text, names)) for text in texts], bool)
    return Candidates(passages, np.hstack([cosines, np.reshape(rows, (-1, 4))]), has_answer)


def _read(file: Path) -> str:
    with DataFile(file).open_text() as stream:
        return stream.read()
