"""Tables in and out: JSON Lines, JSON, TSV, CSV, Parquet, and Hugging Face's Arrow folders.

A table's format is told from its contents. Text is never reinterpreted: `n/a` stays `n/a`.
"""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from debias_jax.data.files import DataFile, atomically, parse_json, write_text
from debias_jax.errors import UserError

Record = dict[str, Any]

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_FORMULA = re.compile(r"(?![+-]?[\d.]*$)[=+\-@\t\r]")
_OUTPUT_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".parquet")


def read_records(file: DataFile) -> Iterator[Record]:
    """Streams the rows. A class label whose names the file holds comes out as its name."""
    if file.path.is_dir():
        yield from _read_arrow(file)
        return
    with file.open_bytes() as stream:
        magic = stream.read(4)
    if magic in (b"PAR1", b"\xff\xff\xff\xff"):
        yield from _read_arrow(file, parquet=magic == b"PAR1")
        return
    with file.open_text() as stream:
        first = next((line.strip() for line in stream if line.strip()), "")
    if first.startswith("["):
        rows: Iterable[object] = file.read_json()
    elif first.startswith("{"):
        rows = (parse_json(line, file, first_line=number) for number, line in _lines(file))
    else:
        rows = _with_header(_tsv_cells(file) if "\t" in first else _csv_cells(file, first), file)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise UserError(f"{file}, row {number}: it is not a JSON object. Name its columns.")
        yield row


def _lines(file: DataFile) -> Iterator[tuple[int, str]]:
    with file.open_text() as stream:
        yield from ((n, line.rstrip("\r\n")) for n, line in enumerate(stream, 1) if line.strip())


def _tsv_cells(file: DataFile) -> Iterator[tuple[int, list[str]]]:
    """A line is always a row, because MNLI's sentences open quotes that they never close."""
    quoted = _has_csv_quoting(cell for _, line in _lines(file) for cell in line.split("\t"))
    for number, line in _lines(file):
        cells = line.split("\t")
        if quoted:
            cells = [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells]
        yield number, cells


def _has_csv_quoting(cells: Iterable[str]) -> bool:
    """Whether a spreadsheet added the quotes: all are well formed, and some cannot be prose."""
    evidence = False
    for place, cell in enumerate(cells):
        if '"' in cell:
            if not _QUOTED_CELL.fullmatch(cell):
                return False
            evidence |= place == 0 or '""' in cell[1:-1]
    return evidence


def _csv_cells(file: DataFile, header: str) -> Iterator[tuple[int, list[str]]]:
    with file.open_text() as stream:
        reader = csv.reader(stream, delimiter=max(",;", key=header.count), strict=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
        except csv.Error as error:
            raise UserError(
                f"{file}, line {reader.line_num}: broken CSV ({error}). "
                "Check its quotes, or save it as JSON Lines."
            ) from error


def _with_header(rows: Iterator[tuple[int, list[str]]], file: DataFile) -> Iterator[Record]:
    header = [name.strip() for name in next(rows, (0, []))[1]]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{file}: two columns are named {repeated[0]}. Rename one.")
    for number, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{file}, line {number}: {len(cells)} cells under {len(header)} column names. "
                "Put the header first, and keep the separator out of the text."
            )
        yield dict(itertools.zip_longest(header, cells[: len(header)]))


def _read_arrow(file: DataFile, *, parquet: bool = False) -> Iterator[Record]:
    import pyarrow as pa
    from pyarrow import parquet as pq

    parts, info = [file], {}
    if file.path.is_dir():
        # `datasets` leaves the results of its own `map` calls in the same folder.
        paths = (p for p in sorted(file.path.glob("*.arrow")) if not p.name.startswith("cache-"))
        parts = [DataFile(path) for path in paths]
        if not parts:
            raise UserError(f"{file}: this folder has no .arrow file. Give one split's folder.")
        if (file.path / "dataset_info.json").is_file():
            info = DataFile(file.path / "dataset_info.json").read_json()
    for part in parts:
        try:
            with part.open_bytes() as stream:
                table = pq.read_table(stream) if parquet else pa.ipc.open_stream(stream).read_all()
        except pa.ArrowException as error:
            raise UserError(f"{part}: it cannot be read ({error}). Export it again.") from error
        own_info = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info")
        features = (info or own_info or {}).get("features") or {}
        names = {k: dict(enumerate(f["names"])) for k, f in features.items() if "names" in f}
        for row in itertools.chain.from_iterable(b.to_pylist() for b in table.to_batches(10_000)):
            yield row | {k: named.get(row[k], row[k]) for k, named in names.items() if k in row}


def check_output(path: Path) -> None:
    if path.suffix not in _OUTPUT_SUFFIXES:
        raise UserError(f"{path}: end the name in one of {', '.join(_OUTPUT_SUFFIXES)}.")


def write_records(path: Path, records: Sequence[Record]) -> None:
    """Writes the format that the suffix names.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    check_output(path)
    columns = list(dict.fromkeys(key for record in records for key in record))
    if path.suffix == ".parquet":
        import pyarrow as pa
        from pyarrow import parquet as pq

        with atomically(path) as partial:
            pq.write_table(pa.table({c: [r.get(c) for r in records] for c in columns}), partial)
    elif path.suffix == ".json":
        write_text(path, json.dumps(records, default=str, indent=2) + "\n")
    elif path.suffix == ".jsonl":
        write_text(path, "".join(json.dumps(record, default=str) + "\n" for record in records))
    else:
        text = io.StringIO()
        writer = csv.writer(text, delimiter="," if path.suffix == ".csv" else "\t")
        rows: list[list[Any]] = [
            columns,
            *([record.get(column) for column in columns] for record in records),
        ]
        writer.writerows([_as_text(cell) for cell in row] for row in rows)
        write_text(path, text.getvalue().replace("\r\n", "\n"))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
