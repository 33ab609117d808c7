"""Data frames, Arrow tables and Hugging Face data sets, as files that the readers take."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from debias_jax.errors import UserError
from debias_jax.storage.files import atomically, digest_rows

_UNNAMED_INDEX = "__index_level_"


def to_table(frame: Any) -> pa.Table:
    """Of a data frame, a Hugging Face `Dataset`, a dict of columns or a list of rows."""
    if hasattr(frame, "with_format") and not hasattr(frame, "select"):
        raise UserError(
            f"A {type(frame).__name__} cannot be read as a table. Give one split of the data set, "
            "and do not stream it."
        )
    try:
        if hasattr(frame, "with_format"):
            # Slicing applies its selections, and the metadata names its class labels.
            table = frame.with_format("arrow")[:]
            return table.replace_schema_metadata(frame.features.arrow_schema.metadata)
        table = (
            pa.Table.from_struct_array(pa.array(frame))
            if isinstance(frame, list)
            else pa.table(frame)
        )
    except (pa.ArrowException, AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"A {type(frame).__name__} cannot be read as a table ({error}). Give a path, or a "
            "data frame whose columns each hold one type."
        ) from error
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # Parquet cannot write Polars's categories.
            table = table.set_column(place, field.name, pa.array(table[place].to_pylist()))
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
