"""A table's labels: which spellings are one class, which are flags, and which are doubtful."""

import collections
import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from debias_jax.data.examples import Split
from debias_jax.errors import UserError
from debias_jax.tables.numbers import to_numbers
from debias_jax.text import list_some, natural_order, normalize_name

_log = logging.getLogger(__name__)

MOST_CLASSES = 1_000
_FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MANY_ROWS = _MANY_NUMBERS = 20
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)?")
_OFTEN_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", "tbd"}
_OFTEN_MISSING |= {"unlabeled", "unlabelled", "missing", "#ref!", "#value!", "#name?", "#div/0!"}
_OFTEN_MISSING |= {".", "#num!", "#null!", "undefined", "unknown"}


class Spellings:
    """The spellings of a file's labels. Those that differ only in case or spaces are one class."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._rows: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)

    def add(self, label: str, row_id: str) -> str:
        """Returns the key of its class."""
        key = normalize_name(label)
        self._rows[key].setdefault(" ".join(label.split()), []).append(row_id)
        if len(self._rows) > MOST_CLASSES:
            raise UserError(
                f"{self._source}: by id {row_id} there are more than {MOST_CLASSES:,} different "
                "labels. Check that the label column holds classes, and not text, amounts or ids."
            )
        return key

    def names(self, split: Split, standard: Collection[str]) -> dict[str, str]:
        """Each class's commonest spelling, by its key. What is doubtful goes in the remarks."""
        names = {}
        for key, rows in self._rows.items():
            usual = max(rows, key=lambda spelling: len(rows[spelling]))
            names[key] = key if key in standard else usual
            for row_id in (row for spelling in rows if spelling != usual for row in rows[spelling]):
                split.remark("label(s) merged that differ only in case or spaces", row_id)
            if doubt := _doubt(key, self._rows.keys()):
                for row_id in (row for ids in rows.values() for row in ids):
                    split.remark(f"row(s) kept as the class {usual}, {doubt}", row_id)
            elif len(rows) == len(rows[usual]) == 1 and len(split.examples) >= _MANY_ROWS:
                split.remark(
                    "label(s) that only one row has, which may be a broken row", rows[usual][0]
                )
        if _look_like_amounts(names):
            _log.warning(
                "%s: its %d labels look like amounts (%s), but each becomes a class, with no order "
                "among them. Round them into a few classes first.",
                self._source,
                len(names),
                list_some(list(names)),
            )
        return names


def without_point(label: str) -> str:
    """A whole number without its `.0`, which pandas adds in a column with gaps."""
    whole, point, zeros = label.partition(".")
    is_whole = point and whole.removeprefix("-").isdigit() and not zeros.strip("0")
    return whole if is_whole else label


def to_shares(cells: Sequence[str]) -> np.ndarray | None:
    """The share of raters who set each flag, or None if the cells are not flags or fractions.

    A blank is NaN. So is -1, with which Jigsaw marks the rows that nobody rated.
    """
    # The added 0 makes even a blank column one of numbers.
    numbers = to_numbers(["0", *(_FLAGS.get(cell.lower(), cell) for cell in cells)])
    if numbers is None:
        return None
    shares = np.where(numbers == -1, np.nan, numbers)[1:]
    return None if ((shares < 0) | (shares > 1)).any() else shares


def to_fractions(cells: Sequence[str]) -> np.ndarray | None:
    """`to_shares`, if the cells are plain numbers and some lie between 0 and 1. Otherwise None."""
    filled = {cell.lower() for cell in set(cells)} - _OFTEN_MISSING - {""}
    shares = to_shares(cells) if all(map(_NUMBER.fullmatch, filled)) else None
    return shares if shares is not None and ((shares > 0) & (shares < 1)).any() else None


def sort_labels(labels: Iterable[str], numbers: Mapping[str, int]) -> tuple[str, ...]:
    """The labels by the numbers that a file stores them as, or else by name, with 2 before 10."""

    def place(label: str) -> tuple[object, ...]:
        name = normalize_name(label)
        value = float(name.replace(",", ".")) if _NUMBER.fullmatch(name) else float("inf")
        return numbers.get(label, len(numbers) + MOST_CLASSES), value, natural_order(name), name

    return tuple(sorted(labels, key=place))


def _doubt(key: str, keys: Collection[str]) -> str | None:
    # Among -1, 0 and 1, or beside 0, 1, 2 and so on, -1 is as often a marker as a class.
    below_zero = [other for other in keys if re.fullmatch(r"-\d+", other)]
    if key in _OFTEN_MISSING or (below_zero == [key] and set(keys) != {"-1", "1"}):
        return "which often marks a missing label; if it does here, empty those cells"
    parts = [part.strip(" '\"") for part in re.split("[,;|#]", key.strip("[]"))]
    if len(parts) > 1 and not _NUMBER.fullmatch(key) and all(part in keys for part in parts):
        return "which looks like several labels; if it is, write them as a JSON list"
    return None


def _look_like_amounts(keys: Collection[str]) -> bool:
    """Whether they have decimals, or are many whole numbers that do not count up as classes do."""
    values = to_numbers([key for key in keys if key not in _OFTEN_MISSING])
    if values is None or len(values) < 3:
        return False
    if not all(value.is_integer() for value in values):
        return True
    return len(values) > _MANY_NUMBERS and max(values) > 1.2 * len(values)
