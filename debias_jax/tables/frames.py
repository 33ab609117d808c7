"""Data frames, Arrow tables and Hugging Face data sets, as files that the readers take."""

import contextlib
import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from debias_jax.errors import UserError
from debias_jax.storage.files import atomically, digest_rows
from debias_jax.tables.writing import as_text, fits_parquet

_UNNAMED_INDEX = "__index_level_"
_UNTYPED = pa.ArrowException, OverflowError, TypeError, ValueError


def to_table(frame: Any) -> pa.Table:
    """The table of a data frame, a Hugging Face `Dataset`, a dict of columns or a list of rows.

    A column that Parquet has no type for, such as one of mixed types, becomes text.
    """
    if hasattr(frame, "with_format") and not hasattr(frame, "select"):
        raise UserError(
            f"A {type(frame).__name__} cannot be read as a table. Give one split of the data set, "
            "and do not stream it."
        )
    try:
        if hasattr(frame, "with_format"):
            # Slicing applies its selections, and the metadata names its class labels.
            table = frame.with_format("arrow")[:]
            frame = table.replace_schema_metadata(frame.features.arrow_schema.metadata)
        elif isinstance(frame, list):
            names = dict.fromkeys(name for row in frame for name in row.keys())  # noqa: SIM118
            frame = {name: [row.get(name) for row in frame] for name in names}
        try:
            table = pa.table(frame)
        except _UNTYPED:
            table = pa.table(_with_mixed_columns_as_text(frame))
    except (*_UNTYPED, AttributeError) as error:
        raise UserError(
            f"A {type(frame).__name__} cannot be read as a table ({error}). Give a path, or a "
            "data frame."
        ) from error
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # Parquet cannot write Polars's categories.
            table = table.set_column(place, field.name, pa.array(table[place].to_pylist()))
        elif not fits_parquet(field.type):
            table = table.set_column(place, field.name, as_text(table[place].to_pylist()))
    return table.drop_columns([n for n in table.column_names if n.startswith(_UNNAMED_INDEX)])


def store(frame: Any, folder: Path) -> Path:
    """Writes it as Parquet, under a name that depends on its cells alone."""
    table = to_table(frame)
    cells = [
        json.dumps(row, default=str) for b in table.to_batches(10_000) for row in b.to_pylist()
    ]
    names = (table.schema.metadata or {}).get(b"huggingface", b"").decode()
    path = folder / f"frame-{digest_rows([names, *cells])[:12]}.parquet"
    if not path.exists():
        with atomically(path) as partial, partial.open("wb") as stream:
            parquet.write_table(table, stream)
    return path


def _with_mixed_columns_as_text(frame: Any) -> Any:
    frame = frame.copy()
    for name, cells in list(frame.items()):
        try:
            pa.array(cells)
        except _UNTYPED:
            frame[name] = as_text(map(_plain, cells)).to_pylist()
    return frame


def _plain(cell: Any) -> Any:
    """Python's own value for one of NumPy's or pandas's, with None for every kind of gap."""
    with contextlib.suppress(*_UNTYPED):
        return pa.scalar(cell, from_pandas=True).as_py()
    return cell
