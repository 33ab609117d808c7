"""A report, before it is laid out as a page or in a terminal. All of its text is plain."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from debias_jax.progress import printable
from debias_jax.text import excerpt


class Table(NamedTuple):
    """Rows of cells under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many of the first columns hold words. The rest hold figures."""

    def without_empty_columns(self) -> "Table":
        used = [at for at in range(len(self.header)) if any(row[at] for row in self.rows)]
        header, *rows = ([row[at] for at in used] for row in [self.header, *self.rows])
        return Table(header, rows, self.text_columns)


class Marked(str):
    """Text in which a page highlights some character ranges, which are given in order."""

    pieces: list[str]
    """Every second one is highlighted."""

    def __new__(cls, text: str, ranges: Iterable[Sequence[int]]) -> "Marked":
        marked = super().__new__(cls, text)
        cuts = [0]
        for start, end in ranges:
            cuts += max(start, cuts[-1]), max(end, cuts[-1])
        marked.pieces = [text[start:end] for start, end in itertools.pairwise([*cuts, len(text)])]
        return marked


class Chart(NamedTuple):
    description: str
    draw: Callable[[], str]
    """Gives the SVG. A terminal never asks for it."""


class Folded(NamedTuple):
    """A table of users' rows, which may be offensive, and so is hidden until it is clicked."""

    summary: str
    table: Table


class Banner(NamedTuple):
    """A conclusion, and its grounds under short headings."""

    headline: str
    tone: Literal["good", "mixed", "bad"]
    points: Mapping[str, str]


Part = str | Table | Chart | Folded | Banner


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


def shortened(name: str, most: int = 40) -> str:
    """A user's name or spec, on one line and cut to a length that suits a heading or an axis."""
    return excerpt(" ".join(printable(name).split()), most)
