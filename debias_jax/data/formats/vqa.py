"""Visual questions and their votes, as VQA v2 (Goyal et al. 2017) and VQA-CP v2 hold them."""

import collections
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from debias_jax.data.examples import Split, VisualExample, check_unique_ids
from debias_jax.errors import UserError
from debias_jax.metrics.vqa import normalize, question_words
from debias_jax.storage.files import DataFile, digest, write_json
from debias_jax.text import list_some

NO_TYPE = "none of the above"
_SCORE_BY_VOTES = (0.0, 0.3, 0.6, 0.9, 1.0)


def read(file: DataFile, *, labelled: bool = True) -> Split[VisualExample]:
    """Reads a file of questions, and if `labelled`, the annotations that lie beside it."""
    try:
        questions = [
            VisualExample(str(row["question_id"]), row["question"] + "", str(row["image_id"]))
            for row in _rows(file, "questions")
        ]
    except (KeyError, TypeError) as error:
        raise UserError(
            f"{file}: {error} is missing or wrong. Give the file of questions, whose records "
            "have a question_id, a question and an image_id."
        ) from error
    check_unique_ids((example.id for example in questions), str(file))
    if not labelled:
        return Split(str(file), questions, sha256=file.sha256())
    beside = _annotations_beside(file)
    annotated = {example.id: example for example in read_annotations(beside).examples}
    if missing := [example.id for example in questions if example.id not in annotated]:
        raise UserError(
            f"{beside}: {len(missing):,} question(s) have no annotation ({list_some(missing)}). "
            "Use the two files of one split."
        )
    examples = [annotated[e.id]._replace(question=e.question, image=e.image) for e in questions]
    return Split(str(file), examples, sha256=digest([file.sha256(), beside.sha256()]))


def read_annotations(file: DataFile) -> Split[VisualExample]:
    """All that scoring needs. The examples have no question."""
    split = Split[VisualExample](str(file))
    for number, row in enumerate(_rows(file, "annotations"), 1):
        try:
            votes = tuple(str(vote["answer"]) for vote in row["answers"])
            usual = row.get("multiple_choice_answer") or max(votes, key=votes.count)
            types = row.get("question_type"), row.get("answer_type")
            split.examples.append(
                VisualExample(str(row["question_id"]), "", "", votes, usual, *types)
            )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{file}, record {number}: {error} is missing or wrong. Give the file of "
                "annotations, whose records have a question_id and answers."
            ) from error
    check_unique_ids((example.id for example in split.examples), str(file))
    return split


def write(folder: Path, name: str, examples: Sequence[VisualExample]) -> None:
    """Writes `NAME_questions.json` and `NAME_annotations.json`, as VQA-CP's bare lists."""
    ids = [{"question_id": as_written(e.id), "image_id": as_written(e.image)} for e in examples]
    questions = [keys | {"question": e.question} for keys, e in zip(ids, examples, strict=True)]
    annotations = [
        keys
        | {"question_type": e.question_type, "answer_type": e.answer_type}
        | {"multiple_choice_answer": e.answer, "answers": [{"answer": vote} for vote in e.votes]}
        for keys, e in zip(ids, examples, strict=True)
    ]
    write_json(folder / f"{name}_questions.json", questions, indent=None)
    write_json(folder / f"{name}_annotations.json", annotations, indent=None)


def as_written(key: str) -> int | str:
    """An id as the official files have it, which is as a number."""
    return int(key) if key.isdecimal() and str(int(key)) == key else key


def with_types(examples: Sequence[VisualExample], prefixes: Sequence[str]) -> list[VisualExample]:
    """The examples, in which a question with no type takes the longest prefix that fits it."""
    longest_first = sorted(prefixes, key=len, reverse=True)

    def type_of(question: str) -> str:
        text = " ".join(question_words(question)) + " "
        return next((prefix for prefix in longest_first if text.startswith(prefix + " ")), NO_TYPE)

    return [e._replace(question_type=e.question_type or type_of(e.question)) for e in examples]


def _rows(file: DataFile, key: str) -> list[Any]:
    document = file.read_json()
    rows = document.get(key) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise UserError(f'{file}: it is neither a list nor has it "{key}". Give VQA\'s {key} file.')
    return rows


def _annotations_beside(file: DataFile) -> DataFile:
    head, found, tail = file.path.name.removesuffix(".gz").rpartition("questions")
    name = f"{head}annotations{tail}".replace("OpenEnded_", "")
    for path in (file.path.with_name(name + suffix) for suffix in ("", ".gz")):
        if found and path.is_file():
            return DataFile(path, encoding=file.encoding)
    raise UserError(
        f"{file}: its annotations are not beside it. Name the two files X_questions.json and "
        "X_annotations.json."
    )


def common_answers(examples: Sequence[VisualExample], least: int) -> tuple[str, ...]:
    """The answers that a model chooses from: those given at least `least` times.

    Each has its commonest spelling, since the scorer takes unanimous votes to the letter.
    """
    spellings = collections.defaultdict(list)
    for example in examples:
        spellings[normalize(example.answer)].append(example.answer)
    return tuple(
        sorted(statistics.mode(found) for found in spellings.values() if len(found) >= least)
    )


def soft_scores(
    examples: Sequence[VisualExample], answers: Sequence[str]
) -> "scipy.sparse.csr_array":
    """The soft targets of Anderson et al. (2018), as `[examples, answers]`."""
    columns = {normalize(answer): column for column, answer in enumerate(answers)}
    cells = [
        (row, columns[answer], _SCORE_BY_VOTES[min(count, 4)])
        for row, example in enumerate(examples)
        for answer, count in collections.Counter(map(normalize, example.votes)).items()
        if answer in columns
    ]
    rows, places, scores = np.array(cells).reshape(-1, 3).T
    shape = len(examples), len(answers)
    return scipy.sparse.csr_array(
        (scores, (rows.astype(int), places.astype(int))), shape, np.float32
    )
