"""Stress sets, and how often a model's answer flips on them.

A stress set holds a user's rows, each with a shortcut edited and with a neutral edit of that size.
"""

import itertools
import json
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from debias_jax.data.examples import TEXT_SEPARATOR, MultiLabelExample, QAExample, TextExample
from debias_jax.data.segments import is_unspaced
from debias_jax.data.shortcut import Edit
from debias_jax.metrics import mlqa, squad
from debias_jax.metrics.intervals import Z_95
from debias_jax.storage.files import digest, write_text

Row = QAExample | TextExample | MultiLabelExample

PredictFn = Callable[[Sequence[tuple[str, ...]]], Sequence[str]]
"""A model: from rows of texts to an answer for each. Several labels are joined by commas."""

_EXAMPLES_SHOWN = 3
_BEFORE, _EXCERPT = 60, 220


class Versions(NamedTuple):
    """One row of a stress set."""

    original: Row
    edited: Row
    neutral: Row


class StressSet(NamedTuple):
    """The edited rows of one shortcut, and what was done to them."""

    spec: str
    edit: str
    neutral_edit: str
    rows: Sequence[Versions]
    cues: int = 0

    @classmethod
    def of(cls, spec: str, edit: Edit, rows: Sequence[Row]) -> "StressSet | None":
        """The set of those rows that can be edited, if any can. A row's texts seed its edit."""
        pairs = ((row, edit.apply(row, random.Random(repr(row.texts)))) for row in rows)
        versions = [Versions(row, *pair) for row, pair in pairs if pair]
        made = cls(spec, edit.description, edit.neutral_description, versions, edit.cues)
        return made if versions else None

    def describe(self) -> dict[str, Any]:
        return self._asdict() | {"rows": len(self.rows)}

    def write(self, workdir: Path, fields: Sequence[str], label: str | None) -> str:
        """Writes it as JSON Lines that `eval` reads, and returns the path within `workdir`.

        It is named by its content, so a set that the user has since corrected is never replaced.
        """
        records = [_record(versions, fields, label or "label") for versions in self.rows]
        kind = re.sub(r"\W", "_", Path(self.spec.partition(":")[0]).stem)
        name = f"stress/{kind}-{digest(records)[:8]}.jsonl"
        if not (workdir / name).exists():
            lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            write_text(workdir / name, lines.encode(errors="backslashreplace").decode())
        return name


def _record(versions: Versions, fields: Sequence[str], label: str) -> dict[str, Any]:
    """The edited row under the user's own column names, and the other two beside it."""
    edited = versions.edited
    record: dict[str, Any] = {"id": edited.id}
    if isinstance(edited, QAExample):
        fields = ("question", "context")
        texts, starts = zip(*edited.answers, strict=True)
        record["answers"] = {"text": texts, "answer_start": starts}
    elif isinstance(edited, MultiLabelExample):
        record[label] = edited.labels
    else:
        record[label] = edited.label
    record |= dict(zip(fields, edited.texts, strict=True))
    for name, row in (("original", versions.original), ("neutral", versions.neutral)):
        record |= {f"{field}_{name}": text for field, text in zip(fields, row.texts, strict=True)}
    return record


def score(row: Row, answer: str) -> float:
    """Whether a label is right, or all of several, or else an answer's F1."""
    if isinstance(row, QAExample):
        return squad.score_answer(answer, row.accepted, _normalizer(row)).f1
    if isinstance(row, MultiLabelExample):
        return float(set(answer.split(", ")) == set(", ".join(row.labels).split(", ")))
    return float(answer == row.label)


def measure(
    stress_sets: Sequence[StressSet],
    model: PredictFn,
    scorer: Callable[[Row, str], float] | None = score,
) -> list[dict[str, Any]]:
    """For each set: flip rates and scores in percent, and a few rows that only its edit flips.

    Flips are counted on the model's raw answers. `row_flips` has each row's, as 0 or 1 in the set's
    order, so that two models can be paired.

    Args:
        scorer: Scores a raw answer from 0 to 1. With None, `scores` is empty.
    """
    rows = (row for stress in stress_sets for versions in stress.rows for row in versions)
    inputs = list(dict.fromkeys(row.texts for row in rows))
    known = dict(zip(inputs, model(inputs) if inputs else (), strict=True))
    measured = []
    for stress in stress_sets:
        pairs = [(versions, [known[row.texts] for row in versions]) for versions in stress.rows]
        figures = _flips(pairs)
        figures["scores"] = {}
        if scorer is not None:
            scores = 100 * np.mean([list(map(scorer, *pair)) for pair in pairs], axis=0)
            figures["scores"] = dict(zip(Versions._fields, scores.tolist(), strict=True))
        measured.append(figures)
    return measured


def _flips(pairs: Sequence[tuple[Versions, Sequence[str]]]) -> dict[str, Any]:
    flips = {
        name: [int(_differ(rows.original, answers[0], answers[at])) for rows, answers in pairs]
        for at, name in ((1, "edited"), (2, "neutral"))
    }
    excess = np.subtract(flips["edited"], flips["neutral"])
    return {
        "flips": {name: 100 * sum(flipped) / len(pairs) for name, flipped in flips.items()},
        "row_flips": flips,
        "excess_interval": _interval(excess),
        "examples": [_example(*pairs[at]) for at in np.flatnonzero(excess > 0)[:_EXAMPLES_SHOWN]],
    }


def _interval(excess: np.ndarray) -> list[float]:
    """The mean's 95% interval. Half a row more of each outcome gives it a width if all agree."""
    count = len(excess) + 2
    mean = excess.sum() / count
    margin = Z_95 * (((np.abs(excess).sum() + 1) / count - mean**2) / count) ** 0.5
    return (100 * np.clip([mean - margin, mean + margin], -1, 1)).tolist()


def _differ(row: Row, first: str, second: str) -> bool:
    if isinstance(row, QAExample):
        return _normalizer(row)(first) != _normalizer(row)(second)
    return first != second


def _normalizer(row: QAExample) -> squad.Normalizer:
    return mlqa.normalize if is_unspaced(row.question) else squad.normalize


def _example(versions: Versions, answers: Sequence[str]) -> dict[str, str]:
    """The texts around their first difference."""
    original, edited = (
        row.passage if isinstance(row, QAExample) else TEXT_SEPARATOR.join(row.texts)
        for row in versions[:2]
    )
    letters = enumerate(itertools.zip_longest(original, edited))
    start = max(next((at for at, (old, new) in letters if old != new), 0) - _BEFORE, 0)
    row = versions.original
    question = row.question + TEXT_SEPARATOR if isinstance(row, QAExample) else ""

    def excerpt(text: str) -> str:
        lead, tail = "…" if start else "", "…" if len(text) > start + _EXCERPT else ""
        return f"{question}{lead}{text[start : start + _EXCERPT]}{tail}"

    texts = {"original": excerpt(original), "edited": excerpt(edited)}
    before, after = (answer or "(none)" for answer in answers[:2])
    return {"id": row.id, **texts, "answer": before, "edited_answer": after}
