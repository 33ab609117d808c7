"""Progress on standard error: a bar in a terminal, and a line now and then in a log file."""

import contextlib
import datetime
import logging
import math
import re
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

console = Console(stderr=True)
_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_BETWEEN_LINES = 30
_SECONDS_OF_A_SPEED = 600
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Text with no control characters, so that a user's cannot command the terminal."""
    return _UNPRINTABLE.sub(" ", text)


@contextlib.contextmanager
def progress_bar(
    title: str, total: int | None, unit: str, *, start: int = 0
) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(done, remark)`, which shows the count, the speed and the time left."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=15),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        transient=True,
        get_time=time.monotonic,
        speed_estimate_period=_SECONDS_OF_A_SPEED,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    bar.add_task(title, total=total, completed=start, status="starting")
    (task,) = bar.tasks
    last_line, last_update = time.monotonic(), -math.inf

    def update(done: int, remark: str) -> None:
        nonlocal last_line, last_update
        if (now := time.monotonic()) - last_update < _SECONDS_BETWEEN_UPDATES:
            return
        last_update = now
        bar.update(task.id, completed=done)
        parts = [f"{done:,}/{total:,}" if total else f"{done:,}"]
        if speed := task.speed:
            parts.append(f"{speed:,.2f} {unit}/s")
        if seconds := task.time_remaining:
            parts.append(f"{datetime.timedelta(seconds=seconds)} left")
        status = "  ".join([*parts, remark]).rstrip()
        bar.update(task.id, status=status)
        if not console.is_terminal and now - last_line >= _SECONDS_BETWEEN_LINES:
            _log.info("%s  %s", title, status)
            last_line = now

    with bar:
        yield update


@contextlib.contextmanager
def silenced(library: str = "debias_jax") -> Iterator[None]:
    """Holds back a library's remarks, where they would only be repeats or noise."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(max(level, logging.ERROR))
    try:
        yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yields a list that gains each warning, which is still shown as it would have been."""
    logger = logging.getLogger("debias_jax")
    messages: list[str] = []
    has_listeners = logger.hasHandlers()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())
            if not has_listeners and logging.lastResort:
                logging.lastResort.handle(record)

    logger.addHandler(collector := Collector(logging.WARNING))
    try:
        yield messages
    finally:
        logger.removeHandler(collector)
