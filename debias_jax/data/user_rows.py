"""A user's own rows, written back with new columns beside them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from debias_jax.data.examples import Split
from debias_jax.errors import UserError
from debias_jax.tables.writing import check_output, write_records
from debias_jax.text import normalize_name


def check(path: Path, split: Split, added: Iterable[str]) -> None:
    """Refuses an output that could not hold the rows, or that could not be read again."""
    new = set(map(normalize_name, added))
    for name in dict.fromkeys(name for record in split.records for name in record):
        if normalize_name(name) in new:
            raise UserError(f"{split.source}: it has a column {name} already. Rename that one.")
    check_output(path, split.records)


def write(path: Path, split: Split, added: Mapping[str, Iterable[Any]]) -> None:
    """A source that is no table, such as a generated set, is written as its ids and texts."""
    records = split.records or [{"id": e.id, "text": " | ".join(e.texts)} for e in split.examples]
    write_records(path, records, added, typed=split.typed_records)
