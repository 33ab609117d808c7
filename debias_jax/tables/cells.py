"""Rows of cells, and the header that names them in delimited text and in workbooks."""

import ast
import collections
import contextlib
import itertools
import json
import logging
import math
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.text import list_some, normalize_name

_log = logging.getLogger(__name__)

HEADER_WITHIN = 50
_BY_PLACE = re.compile(r"column_\d+")
_NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s+dtype=[\w'<]+)?\)(?=, '|\}|$)", re.DOTALL)
_NUMPY_ITEM = re.compile(r"'[^']*+'|[\d.]++")
_NUMPY_LIST = re.compile(rf"\[(?:\s*+(?:{_NUMPY_ITEM.pattern}))++\s*+\]")

Record = dict[str, Any]
Rows = Iterator[tuple[int, list[Any]]]
"""Each row's line number and cells."""


class NumberedClass(str):
    """The name of a class that a file stores by its number. A negative number is no class."""

    number: int

    @classmethod
    def of(cls, cell: Any, names: Sequence[str]) -> Any:
        if isinstance(cell, list):
            return [cls.of(item, names) for item in cell]
        if not isinstance(cell, int) or cell >= len(names):
            return cell
        named = cls(names[cell] if cell >= 0 else cell)
        named.number = cell
        return named


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def is_blank(cells: Collection[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def parse_nested(cell: Any) -> Any:
    """The list or object that a cell holds as JSON or as Python prints it, or else the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")) and len(cell) < limits.LONGEST_CELL:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
        # NumPy prints no commas, and Python would join its strings into one.
        text = _NUMPY_ARRAY.sub(r"\1", cell)
        if _NUMPY_LIST.fullmatch(text):
            text = f"[{', '.join(_NUMPY_ITEM.findall(text))}]"
        with (
            contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            if isinstance(value := ast.literal_eval(text), list | dict):
                return value
    return cell


def find_header(rows: Sequence[list[Any]], expected: Collection[str]) -> tuple[int, int]:
    """The place of the first row with the most expected names, and how many it has.

    Where no row has any, it is the first with two cells filled.
    """
    wanted = set(map(normalize_name, expected))
    filled = [[normalize_name(cell) for cell in row if not is_blank([cell])] for row in rows]
    found = [len(wanted.intersection(names)) for names in filled]
    if any(found):
        return found.index(max(found)), max(found)
    return max(range(len(rows)), key=lambda place: min(len(filled[place]), 2), default=0), 0


def under_header(
    rows: Rows, expected: Collection[str], file: DataFile, *, keep_blank: bool, open_ended: bool
) -> Iterator[Record]:
    """Names each row's cells. If `open_ended`, a row may be longer than the header."""
    header, rows = _take_header(rows, expected, file)
    folded = list(map(normalize_name, header))
    counts = collections.Counter(filter(None, folded))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise UserError(f"{file}: two columns are named {repeated[0]}. Rename one.")
    width = max((at + 1 for at, name in enumerate(header) if name), default=0)
    names = [name or f"Unnamed: {at}" for at, name in enumerate(header[:width])]
    remarks = collections.defaultdict(list)
    for number, cells in rows:
        if is_blank(cells) and not (cells and keep_blank):
            if cells or width == 1:  # In a lone column, an empty line may be an empty text.
                remarks["blank row(s) skipped"].append(str(number))
            continue
        if width > 1 and _repeats(cells, folded):
            remarks["repeat(s) of the header skipped"].append(str(number))
            continue
        if len(cells) > len(header) and not open_ended:
            if not is_blank(cells[len(header) :]):
                raise UserError(
                    f"{file}, line {number}: {len(cells)} cells under {len(header)} column names. "
                    "Name every column, and put text that holds the separator in quotes."
                )
            remarks["row(s) with more separators than the header"].append(str(number))
        beyond = {
            f"Unnamed: {at}": c for at, c in enumerate(cells[width:], width) if not is_blank([c])
        }
        if beyond:
            remarks["row(s) that run on under columns with no name"].append(str(number))
        yield dict(itertools.zip_longest(names, cells[:width])) | beyond
    for what, lines in remarks.items():
        _log.warning("%s: %s %s (line %s)", file, f"{len(lines):,}", what, list_some(lines))


def _repeats(cells: list[Any], header: list[str]) -> bool:
    return normalize_name(cells[0]) == header[0] and list(map(normalize_name, cells)) == header


def _take_header(rows: Rows, expected: Collection[str], file: DataFile) -> tuple[list[str], Rows]:
    """The columns' names, and the rows under them."""
    head = list(
        itertools.islice(itertools.dropwhile(lambda r: is_blank(r[1]), rows), HEADER_WITHIN)
    )
    if not head:
        return [], rows
    widest = max(len(cells) for _, cells in head)
    limits.check_width(widest, file)
    place, found = find_header([cells for _, cells in head], expected)
    if not found and any(_BY_PLACE.fullmatch(normalize_name(name)) for name in expected):
        _log.warning("%s is read with no header, so its first line is a row.", file)
        return [f"column_{n + 1}" for n in range(widest)], itertools.chain(head, rows)
    line, cells = head[place]
    below = head[place + 1 :]
    if place:
        _log.warning("%s: %d row(s) above the header on line %d skipped", file, place, line)
    header = ["" if name is None else str(name).strip() for name in cells]
    filled = [cells for _, cells in below if cells]
    if _have_row_names(filled, len(header)):
        header.insert(0, "")
    return header, itertools.chain(below, rows)


def _have_row_names(rows: list[list[Any]], width: int) -> bool:
    """Whether a first column that the header leaves out numbers the rows, as R writes them."""
    firsts = {str(cells[0]) for cells in rows if len(cells) == width + 1 and cells[-1] != ""}
    return len(firsts) == len(rows) > 1 and all(map(str.isdecimal, firsts))
