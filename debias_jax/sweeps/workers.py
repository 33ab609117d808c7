"""Long-lived worker processes, each on its own share of the machine, that take tasks in turn.

A worker keeps its imports, data and compiled steps from one task to the next. Unlike in
`concurrent.futures`, one that dies fails only its own task, and is replaced.
"""

import collections
import contextlib
import dataclasses
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from debias_jax.errors import Stopped
from debias_jax.sweeps.shares import Share
from debias_jax.training import process
from debias_jax.training.process import deferred_signals

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.2
_PLAIN_OUTPUT = {"TTY_COMPATIBLE": "0", "PYTHONUNBUFFERED": "1"}
"""Without a terminal, progress is a logged line now and then, and no bar."""

Session = Callable[[], contextlib.AbstractContextManager[Callable[[Any], object]]]
"""A worker enters it once, for the function that does a task. It and the tasks are pickled."""


def run_tasks(
    session: Session, tasks: Mapping[str, object], shares: Sequence[Share]
) -> Iterator[tuple[str, str | None]]:
    """Yields each task's name as it ends, with the cause if it failed.

    Raises:
        Stopped: After SIGTERM or Ctrl-C, once every worker has had SIGTERM and has exited.
    """
    waiting = collections.deque(tasks.items())
    with deferred_signals() as received, contextlib.ExitStack() as stack:

        def start(share: Share) -> _Worker:
            return stack.enter_context(contextlib.closing(_Worker(session, share)))

        busy = [start(share).give(*waiting.popleft()) for share in shares[: len(waiting)]]
        while busy and not received():
            ready = wait([worker.connection for worker in busy], _SECONDS_BETWEEN_LOOKS)
            for worker in [worker for worker in busy if worker.connection in ready]:
                ending = worker.receive()
                if ending is None or received():
                    continue
                yield worker.task, ending.cause
                busy.remove(worker)
                if waiting:
                    successor = worker if worker.process.is_alive() else start(worker.share)
                    busy.append(successor.give(*waiting.popleft()))
                else:
                    worker.connection.close()
        for worker in busy:
            worker.process.terminate()
        for worker in busy:
            worker.connection.close()
            worker.process.join()
        if received():
            raise Stopped(received(), saved=False)


def cause_of(error: Exception) -> str:
    return str(error) or type(error).__name__


@dataclasses.dataclass(frozen=True)
class _Remark:
    level: int
    text: str


@dataclasses.dataclass(frozen=True)
class _Ending:
    cause: str | None = None


class _Worker:
    """The parent's side of a worker."""

    def __init__(self, session: Session, share: Share) -> None:
        self.share, self.task = share, ""
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        with theirs, Share(share.cores, {**share.environment, **_PLAIN_OUTPUT}).inherited():
            self.process.start()
        _send(self.connection, session)

    def give(self, name: str, task: object) -> "_Worker":
        self.task = name
        _send(self.connection, task)
        return self

    def receive(self) -> _Ending | None:
        """Logs a remark under the task's name, or returns the task's end."""
        try:
            message = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            return _Ending(_cause_of_death(self.process.exitcode or 0))
        if isinstance(message, _Ending):
            return message
        _log.log(message.level, "%s: %s", self.task, message.text)
        return None

    def close(self) -> None:
        """Only after an error, or a second Ctrl-C, can there be work to lose."""
        self.process.kill()
        self.process.join()
        self.connection.close()


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "Its process was killed. If memory ran out, give fewer --jobs."
    return f"Its process ended with status {status if status >= 0 else 128 - status}."


def _send(connection: Connection, message: object) -> None:
    with contextlib.suppress(OSError):  # The other side's death shows at the next `recv`.
        connection.send(message)


class _Forwarder(logging.Handler):
    """Only the parent prints, so that lines are never mixed."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        _send(self._connection, _Remark(record.levelno, record.getMessage()))


def _serve(connection: Connection) -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent passes it on, as SIGTERM.
    process.tune_memory()
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    logger = logging.getLogger("debias_jax")
    logger.handlers, logger.propagate = [_Forwarder(connection)], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    try:
        with connection.recv()() as do:
            while True:
                _send(connection, _attempt(do, connection.recv()))
    except (EOFError, ConnectionError):
        return
    except Stopped as stop:
        raise SystemExit(128 + stop.signal) from None


def _attempt(do: Callable[[Any], object], task: object) -> _Ending:
    try:
        do(task)
    except Exception as error:
        return _Ending(cause_of(error))
    return _Ending()


def _stop_with_parent() -> None:
    """Even if the parent is killed, its workers save and exit."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
