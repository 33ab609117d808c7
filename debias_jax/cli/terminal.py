"""What the program prints: reports on standard output, and messages on standard error."""

import io
import logging
import sys
from pathlib import Path

from rich.console import Console

from debias_jax.progress import console, printable
from debias_jax.reports.document import Report
from debias_jax.reports.layouts import for_terminal


def show(report: Report, workdir: Path | None = None) -> None:
    terminal = Console()
    # In a file or a pipe, a table's rows are better long than folded.
    width = None if terminal.is_terminal else max(terminal.width, 130)
    Console(width=width).print(for_terminal(report))
    if workdir is not None:
        print(f"\nThe whole report: {workdir / 'report.html'}")


def set_up() -> logging.Logger:
    """Takes over the process's streams, and returns the library's logger."""
    logger = logging.getLogger("debias_jax")
    logger.handlers = [_ConsoleHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    _quieten_orbax()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a user's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    return logger


def _quieten_orbax() -> None:
    """Hides the tracebacks that Orbax's threads print beside the error that it raises to us."""

    def report(unraisable: "sys.UnraisableHookArgs") -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = report


class _ConsoleHandler(logging.Handler):
    """Prints above the progress bar, and never reads the user's text as markup."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        style = {logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno)
        console.out(prefix + printable(record.getMessage()), style=style, highlight=False)
