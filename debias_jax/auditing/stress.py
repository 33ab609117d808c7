"""A stress set: a user's rows, each with a shortcut edited and with a neutral edit of that size."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from debias_jax.data.examples import QAExample, TextExample
from debias_jax.shortcuts import specs
from debias_jax.storage.files import digest, write_text

Row = QAExample | TextExample


class Versions(NamedTuple):
    original: Row
    edited: Row
    neutral: Row


class StressSet(NamedTuple):
    spec: str
    edit: str
    neutral_edit: str
    rows: Sequence[Versions]

    def describe(self) -> dict[str, Any]:
        return self._asdict() | {"rows": len(self.rows)}

    def write(self, workdir: Path, fields: Sequence[str], label: str | None) -> str:
        """As JSON Lines that `eval` reads. Returns the file's path within `workdir`.

        It is named by its content, so a set that the user has since corrected is never replaced.
        """
        records = [_record(versions, fields, label or "label") for versions in self.rows]
        name = f"stress/{specs.split(self.spec)[0]}-{digest(records)[:8]}.jsonl"
        if not (workdir / name).exists():
            lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            write_text(workdir / name, lines.encode(errors="backslashreplace").decode())
        return name


def sample(rows: Sequence[int], most: int) -> list[int]:
    """The same few every time, in order."""
    return sorted(random.Random(0).sample(rows, min(most, len(rows))))


def _record(versions: Versions, fields: Sequence[str], label: str) -> dict[str, Any]:
    """The edited row under the user's own column names, and the other two beside it."""
    edited = versions.edited
    record: dict[str, Any] = {"id": edited.id}
    if isinstance(edited, QAExample):
        fields = ("question", "context")
        texts, starts = zip(*edited.answers, strict=True)
        record["answers"] = {"text": texts, "answer_start": starts}
    else:
        record[label] = edited.label
    record |= dict(zip(fields, edited.texts, strict=True))
    for name, row in (("original", versions.original), ("neutral", versions.neutral)):
        record |= {f"{field}_{name}": text for field, text in zip(fields, row.texts, strict=True)}
    return record
