"""Labels for question types: patterns, the answer's category, and labelled questions."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from debias_jax.data.formats.triviaqa import QUESTION_TYPES
from debias_jax.errors import UserError
from debias_jax.metrics.triviaqa import normalize
from debias_jax.storage.files import DataFile, expanded
from debias_jax.tables.reading import read_records
from debias_jax.text import normalize_name

_PEOPLE = """actor actress admiral architect artist astronaut athlete author boxer captain character
comedian composer dancer designer detective dictator director driver emperor explorer footballer
general girl golfer guitarist hero heroine husband inventor king lady leader man manager minister
monarch musician novelist painter person philosopher physicist pitcher player playwright poet
politician pope president queen ruler scientist sculptor senator singer son daughter star villain
wife woman writer""".split()
_PLACES = """airport bay borough capital city continent country county desert island kingdom lake
mountain nation ocean park peninsula place planet port province range region republic river sea
state strait street town village volcano""".split()
_MODIFIERS = r"(?:(?!(?:is|was|are|were|do|does|did|of|the|a|an|in|to|has|had)\b)[\w.'-]+ ){0,3}?"


def _asks_for(nouns: list[str]) -> str:
    """A noun that heads the phrase: "which French river", but not "which river's name"."""
    forms = "|".join(re.sub("y$", "(?:y|ies)", noun) for noun in nouns)
    lead = r"(?:\b(?:what|which)(?: (?:is|was|'s|are|were) the)?|^name (?:the|an?))"
    return rf"{lead} (?:name of the )?{_MODIFIERS}(?:{forms})s?\b(?! ?'s|-)"


_PATTERNS = {
    "person": re.compile(
        r"\bwho(?:m|se)?\b(?<!\w who)|\b(?:by|to|with|for|as|was) whom?\b|"
        r"\b(?:family|first|last|middle|real|christian|maiden|stage|pen|sur|nick) ?name\b|"
        + _asks_for(_PEOPLE)
    ),
    "location": re.compile(r"(?:^|, |from )where\b|\bwhere ?\?|" + _asks_for(_PLACES)),
}
_ASKS_FOR_A_DESCRIPTION = re.compile(r"^Who (?:is|was|'s) [A-Z][\w.'-]*(?: [A-Z][\w.'-]*)* ?\??$")
_WORDNET_FILES = {"15": "location", "18": "person"}


class LabelledQuestion(NamedTuple):
    question: str
    kind: str = "other"
    aliases: tuple[str, ...] = ()


def by_pattern(question: str) -> str | None:
    """`person` or `location`, whichever the question asks for first."""
    if _ASKS_FOR_A_DESCRIPTION.match(question):
        return None
    found = ((pattern.search(question.lower()), kind) for kind, pattern in _PATTERNS.items())
    first = min(((match.start(), kind) for match, kind in found if match), default=(0, None))[1]
    # In mid-sentence these open a clause, unless the question has no other question word.
    asking = set(re.findall(r"\b(?:who|where|what|which|when|why|how|name)\b", question.lower()))
    return first or {"who": "person", "where": "location"}.get(" ".join(asking))


def by_category(aliases: Iterable[str], categories: dict[str, str]) -> str | None:
    """The category that most of an answer's known aliases have."""
    kinds = [categories[name] for name in map(_key, aliases) if name in categories]
    usual = max(kinds, key=kinds.count, default="other")
    return None if usual == "other" else usual


def read_categories(location: str) -> dict[str, str]:
    """From WordNet's folder or zip, or from a table with the columns `name` and `category`."""
    path = expanded(location)
    if path.is_dir() or (zipfile.is_zipfile(path) and path.suffix == ".zip"):
        return _read_wordnet(path)
    categories = {}
    for number, record in enumerate(read_records(DataFile.at(location), ("name", "category")), 1):
        cells = {normalize_name(key): str(value) for key, value in record.items()}
        if not cells.keys() >= {"name", "category"}:
            raise UserError(f"{location}, row {number}: give it the columns name and category.")
        kind = normalize_name(cells["category"])
        categories[_key(cells["name"])] = kind if kind in QUESTION_TYPES else "other"
    return categories


def _read_wordnet(path: Path) -> dict[str, str]:
    """A noun's first sense decides. Only an instance, such as one named river, has a category."""

    def lines(name: str) -> list[list[str]]:
        inside = next(path.rglob(name), path / name) if path.is_dir() else f"{path}::{name}"
        with DataFile.at(inside).open_text() as stream:
            return [line.partition("|")[0].split() for line in stream if not line.startswith(" ")]

    # File 17 holds natural objects, whose instances are rivers, mountains and seas.
    files = _WORDNET_FILES | {"17": "location"}
    senses = {row[0]: files.get(row[1], "other") for row in lines("data.noun") if "@i" in row}
    return {_key(row[0]): senses.get(row[-int(row[2])], "other") for row in lines("index.noun")}


def read_labelled(file: DataFile) -> list[LabelledQuestion]:
    """TREC's lines (Li and Roth 2002), or a table of `question`, `type` and perhaps `answer`."""
    with file.open_text("latin-1") as stream:
        lines = [line.strip().partition(" ") for line in stream if line.strip()]
    if lines and all(re.fullmatch(r"[A-Z]+:\w+", label) for label, _, _ in lines):
        return [LabelledQuestion(text, _from_trec(label)) for label, _, text in lines]
    questions = []
    for number, record in enumerate(read_records(file, ("question", "type")), 1):
        cells = {normalize_name(key): str(value) for key, value in record.items() if value}
        if "question" not in cells or normalize_name(cells.get("type")) not in QUESTION_TYPES:
            raise UserError(
                f"{file}, row {number}: give it a question, and a type of {QUESTION_TYPES}."
            )
        aliases = (cells["answer"],) if "answer" in cells else ()
        questions.append(
            LabelledQuestion(cells["question"], normalize_name(cells["type"]), aliases)
        )
    return questions


def _from_trec(label: str) -> str:
    return "person" if label == "HUM:ind" else "location" if label.startswith("LOC") else "other"


def _key(name: str) -> str:
    return " ".join(normalize(name))
