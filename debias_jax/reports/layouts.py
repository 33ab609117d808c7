"""Lays reports out as one offline page or for a terminal, and tables as Markdown or LaTeX."""

import base64
import re
from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from debias_jax.progress import printable
from debias_jax.reports.document import Banner, Chart, Folded, Part, Report, Table
from debias_jax.storage.files import write_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {"±": r"$\pm$", "[": "{[}", "]": "{]}"}


def write_page(report: Report, folder: Path) -> None:
    import jinja2

    def as_address(chart: Chart) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(chart.draw().encode()).decode()

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda part: type(part).__name__
    page = templates.get_template("page.html").render(report=report, as_address=as_address)
    write_text(folder / "report.html", printable(page))


def for_terminal(report: Report) -> Group:
    parts: list[RenderableType] = [_plain(report.title, "bold")]
    for section in (section for section in report.sections if section.in_terminal):
        parts += [_plain(f"\n{section.title}", "bold")] if section.title else []
        parts += [line for part in section.parts for line in _in_terminal(part)]
    return Group(*parts)


def as_markdown(text: str) -> str:
    """Text that Markdown shows as it is: with no tag, link, emphasis or end of a cell."""
    return re.sub(r"([|\\<*`]|(?<=\])\()", r"\\\1", " ".join(printable(text).split()))


def markdown(table: Table) -> str:
    rule = ["---" if at < table.text_columns else "---:" for at in range(len(table.header))]
    header, *rows = (list(map(as_markdown, row)) for row in [table.header, *table.rows])
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def latex(table: Table) -> str:
    """A `tabular`, which needs the package booktabs."""
    columns = ("l" * table.text_columns).ljust(len(table.header), "r")
    header, *rows = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
        for row in [table.header, *table.rows]
    )
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _in_terminal(part: Part) -> list[RenderableType]:
    match part:
        case Chart() | Folded():
            return []
        case Table():
            return [_rich_table(part)]
        case Banner(headline, _, points):
            lines = [_plain(f"{title}: ", "bold") + _plain(text) for title, text in points.items()]
            return [_plain(f"\n{headline}", "bold"), *lines]
    return [_plain(part)]


def _plain(text: str, style: str = "") -> Text:
    """A user's text is not markup."""
    return Text(printable(text), style)


def _rich_table(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, title in enumerate(table.header):
        is_text = at < table.text_columns
        drawn.add_column(_plain(title), justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_plain, row))
    return drawn
