"""Excel workbooks, read and written so that no cell changes its value."""

import datetime
import decimal
import io
import itertools
import logging
import re
import zipfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.files import DataFile
from debias_jax.tables import cells
from debias_jax.text import list_some

_log = logging.getLogger(__name__)

LONGEST_CELL = 32_767
MOST_ROWS = 1_048_575
_DIGITS = 15
_FIRST_DAY = datetime.date(1900, 3, 1)
# Excel spells what XML cannot hold as _x000D_, and so must spell that spelling too.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
# A formula whose result is empty text has the type "str".
_UNCOMPUTED = re.compile(
    rb'<c r="(\w++)"(?![^<>]* t="str")[^<>]*+><f[^<]*+</f>(?:<v ?/>|<v></v>)?</c>'
)


def read_rows(file: DataFile, expected: Collection[str]) -> cells.Rows:
    """Reads the sheet that `file` names, or else the one whose header fits best."""
    import openpyxl

    with file.open_bytes() as stream:
        stored = io.BytesIO(stream.read())
    try:
        _check_cells(stored, file)
        book = openpyxl.load_workbook(stored, read_only=True, data_only=True)
        yield from _sheet_rows(_choose_sheet(book, file, expected))
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise UserError(
            f"{file}: it is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV."
        ) from error


def _check_cells(stored: io.BytesIO, file: DataFile) -> None:
    """Refuses a huge cell, and reports the formulas that no spreadsheet has computed yet.

    The XML parser would build a cell of any size, and take such a formula for an empty cell.
    """
    uncomputed = []
    with zipfile.ZipFile(stored) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            with archive.open(name) as part:
                while piece := part.read(limits.LONGEST_ROW):
                    if len(piece) == limits.LONGEST_ROW and b"<" not in piece:
                        raise limits.too_long(file)
                    uncomputed += [cell.decode() for cell in _UNCOMPUTED.findall(piece)]
    if uncomputed:
        _log.warning(
            "%s: %s formula(s) have no saved value, and are read as empty (%s). Open the workbook "
            "in a spreadsheet program, and save it.",
            file,
            f"{len(uncomputed):,}",
            list_some(uncomputed),
        )


def _choose_sheet(book: Any, file: DataFile, expected: Collection[str]) -> Any:
    found = {}
    for sheet in (sheet for sheet in book.worksheets if file.sheet in (None, sheet.title)):
        filled = (row for _, row in _sheet_rows(sheet) if not cells.is_blank(row))
        if head := list(itertools.islice(filled, cells.HEADER_WITHIN)):
            found[sheet.title] = cells.find_header(head, expected)[1]
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) != 1:
        raise UserError(
            f"{file}: say which sheet holds the table, as {file.path}::SHEET. "
            f"Choose from: {', '.join(best or book.sheetnames)}."
        )
    return book[best[0]]


def _sheet_rows(sheet: Any) -> cells.Rows:
    """A sheet's rows. Empty ones after the last filled one are only formatting."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs record too small a size, which would cut rows off.
    following = 1
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = [unescape(value) if isinstance(value, str) else value for value in values]
        while row and row[-1] is None:
            row.pop()
        if row:
            yield from ((empty, [None]) for empty in range(following, number))
            following = number + 1
            yield number, row


def is_held_exactly(value: object) -> bool:
    """Whether Excel has a type for it. It has no time zones, and 15 digits."""
    if isinstance(value, datetime.datetime | datetime.time) and (
        value.tzinfo or value.microsecond % 1_000 or getattr(value, "nanosecond", 0)
    ):
        return False
    if isinstance(value, datetime.date):
        return value.toordinal() >= _FIRST_DAY.toordinal()
    if isinstance(value, int | decimal.Decimal):
        return len(decimal.Decimal(value).as_tuple().digits) <= _DIGITS
    if isinstance(value, datetime.timedelta):
        is_coarse = not (value.microseconds % 1_000 or getattr(value, "nanoseconds", 0))
        return is_coarse and value.days >= 0
    return isinstance(value, datetime.time)


def escape(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def write_rows(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Writes a workbook in which text is stored as text, so that it never runs as a formula."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(value: Any) -> Any:
        if not isinstance(value, str | float):
            return value
        cell = WriteOnlyCell(sheet)
        if isinstance(value, float):  # openpyxl would round it to 16 digits.
            cell.value, cell.data_type = repr(float(value)), "n"
        else:
            cell.value, cell.data_type = escape(value), "s"
        return cell

    for row in rows:
        sheet.append([typed(value) for value in row])
    book.save(path)
