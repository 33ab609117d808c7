"""Rows in Parquet and Arrow files, and in folders of them, such as `datasets` writes."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables.cells import NumberedClass, Record
from debias_jax.text import natural_order

_ROWS_AT_ONCE = 10_000
_PART_NUMBERS = re.compile(r"[0-9a-f-]{16,}|\d+")
"""What the names of one table's parts differ in: a number, a hash or a UUID."""
_BYTES = pa.binary(), pa.large_binary(), pa.binary_view()


def read_table(file: DataFile) -> pa.Table:
    parts = [DataFile(path) for path in _parts(file.path)] if file.path.is_dir() else [file]
    try:
        table = pa.concat_tables(map(_read_part, parts), promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file}: it cannot be read ({error}). Export it again.") from error
    names = table.column_names
    limits.check_width(len(names), file)
    if len(set(names)) < len(names):
        raise UserError(f"{file}: two columns are named {max(names, key=names.count)}. Rename one.")
    return table


def read_records(file: DataFile, *, name_classes: bool) -> Iterator[Record]:
    table = read_table(file)
    classes = _class_names(table, file) if name_classes else {}
    for batch in table.to_batches(_ROWS_AT_ONCE):
        columns = {name: _plain(batch[name], name, file) for name in table.column_names}
        for name in classes.keys() & columns.keys():
            columns[name] = [NumberedClass.of(cell, classes[name]) for cell in columns[name]]
        for row in zip(*columns.values(), strict=True):
            yield dict(zip(columns, row, strict=True))


def _parts(folder: Path) -> list[Path]:
    # `datasets` leaves the results of its own `map` calls in the same folder.
    paths = [p for p in folder.iterdir() if not p.name.startswith(("cache-", ".", "_"))]
    paths.sort(key=lambda path: natural_order(path.name))
    if parts := [path for path in paths if path.suffix == ".arrow"]:
        return parts
    parts = [path for path in paths if path.suffix == ".parquet"]
    if not parts or len({_PART_NUMBERS.sub("", path.name) for path in parts}) > 1:
        raise UserError(
            f"{folder}: this folder is not one table in .arrow or .parquet parts. Give a file, or "
            "one split's folder."
        )
    return parts


def _read_part(file: DataFile) -> pa.Table:
    with file.open_bytes() as stream:
        stored = stream.read()
    if stored.startswith(b"PAR1"):
        return parquet.ParquetFile(pa.BufferReader(stored)).read()
    return (pa.ipc.open_file if stored.startswith(b"ARROW1") else pa.ipc.open_stream)(
        stored
    ).read_all()


def _class_names(table: pa.Table, file: DataFile) -> dict[str, list[str]]:
    """Each column's class names, from what `datasets` records beside a table or inside it."""
    if (file.path / "dataset_info.json").is_file():
        info = DataFile(file.path / "dataset_info.json").read_json()
    else:
        info = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info")
    features = (info or {}).get("features") or {}
    described = {name: f for name, f in features.items() if isinstance(f, dict)}
    items = {
        name: f.get("feature", f) for name, f in described.items()
    }  # A list describes its items.
    return {name: item["names"] for name, item in items.items() if "names" in item}


def _plain(column: pa.Array, name: str, file: DataFile) -> list[Any]:
    """Python's values. Bytes that are text, and times too fine for `datetime`, become text."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in _BYTES:
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.large_string())
    with contextlib.suppress(ValueError, OverflowError):
        return column.to_pylist()
    try:
        return column.cast(_with_times_as_text(column.type)).to_pylist()
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise UserError(
            f"{file}: its column {name} cannot be read ({error}). Export it without that one."
        ) from error


def _with_times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _with_times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(_with_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind
