"""A report, before it is laid out as a page or in a terminal. All of its text is plain."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many of the first columns hold words. The rest hold figures."""


class Chart(NamedTuple):
    description: str
    draw: Callable[[], str]
    """Gives the SVG. A terminal never asks for it."""


Part = str | Table | Chart


class Section(NamedTuple):
    title: str
    parts: Sequence[Part]
    in_terminal: bool = False


class Report(NamedTuple):
    title: str
    sections: Sequence[Section]


def grouped(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Leaves a row's first cell blank where it repeats the one above."""
    above = ["", *(row[0] for row in rows)]
    return [
        ["" if row[0] == last else row[0], *row[1:]] for row, last in zip(rows, above, strict=False)
    ]
