"""CSV and TSV: which separator a file has, and what its quotes mean.

`csv.Sniffer` and `clevercsv` misjudge quotes where prose holds some of its own, which merges rows
or changes their text. So a dialect is chosen by reading the whole file in it.
"""

import csv
import dataclasses
import functools
import itertools
import logging
import re
from collections.abc import Collection, Iterator

from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables import cells
from debias_jax.text import list_some

_log = logging.getLogger(__name__)

_SEPARATORS = ",\t;|"


@dataclasses.dataclass(frozen=True)
class _Dialect:
    separator: str
    quoted: bool = True
    """If not, a line is a row, and a quote is a character like any other."""
    backslashes: bool = False
    """R and Spark write a quote inside quotes as `\\"`."""
    padded: bool = False
    """Spaces may come between a separator and an opening quote."""


class _BrokenQuotes(UserError):  # noqa: N818
    pass


def read_rows(file: DataFile, expected: Collection[str]) -> cells.Rows:
    """A file's rows. `expected` are column names, by which the separator is recognised."""
    head = _head(file)
    fits = {separator: _fit(head, separator, expected) for separator in _SEPARATORS}
    is_tsv = bool({".tsv", ".tab"} & file.suffixes)
    separator = max(fits, key=lambda s: (*fits[s][:2], is_tsv and s == "\t", fits[s][2]))
    *_, width = fits[separator]
    limits.check_width(width, file)
    dialect = _dialect(file, separator, width)
    merged = []
    empty = []
    for number, row, lines in _records(file, dialect):
        if separator == "\t" and len(lines) > 1 and len(row) > 1 and _each_fits(lines, len(row)):
            merged.append(str(number))
        if not row:
            empty.append((number, row))
            continue
        yield from empty  # Empty lines at the end are no rows.
        empty.clear()
        yield number, row
    if merged:
        _log.warning(
            "%s: quotes join lines that could each be a row (line %s). If they are rows, double "
            "those quotes, and put their cells in quotes.",
            file,
            list_some(merged),
        )


def _head(file: DataFile) -> list[str]:
    """The first lines, which are fewer if they are long."""
    head = []
    size = 0
    for line in itertools.islice(_lines(file), 4 * cells.HEADER_WITHIN):
        head.append(line)
        if (size := size + len(line)) > limits.LONGEST_CELL:
            break
    return head


def _fit(head: list[str], separator: str, expected: Collection[str]) -> tuple[int, int, int]:
    """The header's count of expected names, how many rows are as wide, and its width."""
    try:
        rows = [row for row in csv.reader(head, delimiter=separator, skipinitialspace=True) if row]
    except csv.Error:
        rows = []
    if not rows:
        return 0, 0, 1
    place, found = cells.find_header(rows[: cells.HEADER_WITHIN], expected)
    width = len(rows[place])
    return found, sum(len(row) == width > 1 for row in rows), width


def _dialect(file: DataFile, separator: str, width: int) -> _Dialect:
    """The first dialect that the file is valid in. MNLI opens quotes that it never closes."""
    plain = _Dialect(separator)
    for dialect in (plain, _Dialect(separator, backslashes=True)):
        if _is_valid(file, dialect, width):
            return dialect
    if separator != "\t":
        padded = re.compile(f'(?:^|[{separator}]) +"')
        return _Dialect(separator, padded=any(map(padded.search, _lines(file))))
    return plain if _needs_quotes(file, plain, width) else _Dialect(separator, quoted=False)


def _is_valid(file: DataFile, dialect: _Dialect, width: int) -> bool:
    """Whether quotes only enclose whole cells, as in RFC 4180, and swallow no rows."""
    cell = f'(?:"(?:[^"]++|"")*+"|[^"{dialect.separator}]*+)'
    record = re.compile(f"{cell}(?:[{dialect.separator}]{cell})*+[\r\n]*")
    try:
        return all(
            ('"' not in (text := "".join(lines)) or record.fullmatch(text))
            and not _swallows(row, lines, width)
            for _, row, lines in _records(file, dialect)
        )
    except _BrokenQuotes:
        return False


def _needs_quotes(file: DataFile, dialect: _Dialect, width: int) -> bool:
    """Whether some row fits the header only if its quotes count, and none only if they do not."""
    needed = False
    try:
        for _, row, lines in _records(file, dialect):
            if _swallows(row, lines, width):
                return False
            needed |= len(row) == width and not _each_fits(lines, width)
    except _BrokenQuotes:
        return False
    return needed


def _swallows(row: list[str], lines: list[str], width: int) -> bool:
    return len(row) != width > 1 and _each_fits(lines, width)


def _each_fits(lines: list[str], width: int) -> bool:
    return all(line.count("\t") == width - 1 for line in lines)


def _records(file: DataFile, dialect: _Dialect) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row's line number, its cells, and the lines that hold them."""
    taken: list[str] = []
    number = 1
    size = 0

    def lines() -> Iterator[str]:
        nonlocal size
        for line in _lines(file):
            taken.append(line.replace('\\"', '""') if dialect.backslashes else line)
            if (size := size + len(line)) > limits.LONGEST_ROW:
                raise limits.too_long(f"{file}, line {number}")
            yield taken[-1]

    reader = csv.reader(
        lines(),
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=dialect.padded,
        strict=True,
    )
    try:
        for row in reader:
            yield number, row, taken
            number = reader.line_num + 1
            size = 0
            taken = []
    except csv.Error as error:
        raise _BrokenQuotes(
            f"{file}, line {number}: broken CSV ({error}). Check that its quotes are closed "
            f"and its cells under {limits.LONGEST_CELL:,} characters."
        ) from error


def _lines(file: DataFile) -> Iterator[str]:
    csv.field_size_limit(limits.LONGEST_CELL)
    with file.open_text(newline="") as stream:
        read = functools.partial(stream.readline, limits.LONGEST_ROW)
        for number, line in enumerate(iter(read, ""), 1):
            if len(line) == limits.LONGEST_ROW:
                raise limits.too_long(f"{file}, line {number}")
            yield line.removeprefix("\ufeff") if number == 1 else line
