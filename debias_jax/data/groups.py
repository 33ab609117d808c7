"""The groups that a table's columns put its rows in."""

import collections
import json
import logging
import re
from collections.abc import Iterable, Sequence

import numpy as np

from debias_jax.data.examples import Split
from debias_jax.errors import UserError
from debias_jax.metrics.groups import LEAST_ROWS, Groups
from debias_jax.tables.numbers import to_numbers
from debias_jax.text import normalize_name, normalize_value, valid_unicode

BLANK = "(blank)"

_log = logging.getLogger(__name__)

_MOST_GROUPS = 1_000
_FLAGS = dict.fromkeys(["true", "yes", "t", "y"], "1") | dict.fromkeys(
    ["false", "no", "f", "n"], "0"
)
_QUOTED = re.compile("'([^']*)'|\"([^\"]*)\"")

Names = list[list[str]]
"""The names of each row's groups."""


def groups_in(split: Split, columns: Sequence[str]) -> Groups | None:
    """The groups that these columns name, or None if the split has none of the columns.

    A column of values or of lists has a group for each value, which is called `COLUMN=VALUE` if
    there are several columns. A column of flags, or of raters' fractions that count from 0.5, is
    one group, called as the column is. Alone, it also has the group of the other rows.
    """
    values = {column: column_values(split, column) for column in columns}
    found = [
        _names(column, cells, is_alone=len(values) == 1)
        for column, cells in values.items()
        if any(cells)
    ]
    rows = [[name for names in row for name in names] for row in zip(*found, strict=True)]
    sizes = collections.Counter(name for row in rows for name in row)
    if len(sizes) > _MOST_GROUPS:
        kept = {name for name, size in sizes.items() if size >= LEAST_ROWS}
        if len(kept) > _MOST_GROUPS:
            raise UserError(
                f"{split.source}: {', '.join(columns)} makes {len(kept):,} groups of {LEAST_ROWS} "
                f"rows or more, and the limit is {_MOST_GROUPS:,}. Give --group a coarser column."
            )
        rows = [[name for name in row if name in kept] for row in rows]
    return Groups.of(rows) if found else None


def column_values(split: Split, column: str) -> list[str]:
    """Each row's cell, which is empty where the row has none."""
    name = normalize_name(column)
    rows = (getattr(example, "columns", None) or {} for example in split.examples)
    return [row.get(name, "").strip() for row in rows]


def _names(column: str, cells: list[str], *, is_alone: bool) -> Names:
    shares = _shares(cells)
    # Alone, a column of flags is a column of two values.
    if shares is not None and (not is_alone or ((shares > 0) & (shares < 1)).any()):
        if not (shares >= 0.5).any():
            _log.warning("The group %s is empty, since no row has 0.5 or more there.", column)
        outside = [f"not {column}"] if is_alone else []
        return [[column] if share >= 0.5 else outside if share < 0.5 else [] for share in shares]
    lists = {cell: _items(cell) for cell in set(cells)}
    if all(items is None for items in lists.values()):
        rows = [[cell or BLANK] for cell in cells]
    else:
        rows = [[cell] if (items := lists[cell]) is None else items for cell in cells]
    spelt = _spellings(value for row in rows for value in row if value)
    prefix = "" if is_alone else f"{column}="
    return [sorted({prefix + spelt[value] for value in row if value}) for row in rows]


def _shares(cells: list[str]) -> np.ndarray | None:
    """Each cell's number, or NaN for a blank, if all are flags or lie between 0 and 1."""
    digits = {cell: _FLAGS.get(normalize_name(cell), cell) for cell in set(cells)}
    numbers = to_numbers([digits[cell] for cell in cells])
    return None if numbers is None or (numbers < 0).any() or (numbers > 1).any() else numbers


def _items(cell: str) -> list[str] | None:
    """The values of a list, written as JSON or as Python and pandas write one."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        items = ["".join(match) for match in _QUOTED.findall(cell)] or None
    return items and [str(item).strip() for item in items if item is not None]


def _spellings(values: Iterable[str]) -> dict[str, str]:
    """For each spelling of a value, the commonest one."""
    counts = collections.Counter(values)
    usual: dict[str, str] = {}
    for value, _ in counts.most_common():
        usual.setdefault(normalize_value(value), valid_unicode(" ".join(value.split())))
    return {value: usual[normalize_value(value)] for value in counts}


def named_groups(split: Split, columns: Sequence[str]) -> Groups | None:
    """`groups_in` for the columns of `--group`, each of which the file must have."""
    has_columns = hasattr(split.examples[0], "columns")
    for column in columns:
        if not has_columns or groups_in(split, [column]) is None:
            raise UserError(f"{split.source} has no classes, or no column {column}. Check --group.")
    return groups_in(split, columns) if columns else None
