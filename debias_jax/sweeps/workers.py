"""Long-lived worker processes, each on its own share of the machine, that take tasks in turn.

A worker keeps its imports, data and compiled steps from one task to the next. One that dies fails
only its task, and its successor inherits its cores and devices. A library's pool has no such
identity for a worker, and pins it only after its imports have sized their threads.
"""

import collections
import contextlib
import dataclasses
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

from debias_jax.errors import Stopped, UserError
from debias_jax.training import process
from debias_jax.training.process import deferred_signals

_log = logging.getLogger(__name__)

Item = TypeVar("Item")

_TPU_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}
"""The blocks of chips that a process may take from a TPU host."""
_PROBE = "import jax; print(jax.default_backend(), jax.local_device_count())"
_SECONDS_BETWEEN_LOOKS = 0.2
_PLAIN_OUTPUT = {"TTY_COMPATIBLE": "0", "PYTHONUNBUFFERED": "1"}
"""Without a terminal, progress is a logged line now and then, and no bar."""

Session = Callable[[], contextlib.AbstractContextManager[Callable[[Any], object]]]
"""A context that a worker enters once, for the function that does a task. It must pickle."""


@dataclasses.dataclass(frozen=True)
class Share:
    """One worker's cores, and the variables that show it only its accelerators."""

    cores: Sequence[int]
    environment: Mapping[str, str]

    @contextlib.contextmanager
    def inherited(self) -> Iterator[None]:
        """A block in which a new process has this share before any library sizes its threads."""
        with contextlib.ExitStack() as stack:
            for name in self.environment.keys() - os.environ.keys():
                stack.callback(os.environ.pop, name)
            stack.callback(os.environ.update, dict(os.environ))
            os.environ.update(self.environment)
            if process.CAN_PIN:
                stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
                os.sched_setaffinity(0, self.cores)
            yield


def run_tasks(
    session: Session,
    tasks: Mapping[str, object],
    shares: Sequence[Share],
    when_idle: Callable[[str], object] = lambda name: None,
) -> Iterator[tuple[str, str | None]]:
    """Yields each task's name as it ends, with the cause if it failed.

    Args:
        when_idle: Is called in this process with the tasks that have succeeded, one by one, for as
            long as a share has nothing left to do while another is busy.

    Raises:
        Stopped: After SIGTERM or Ctrl-C, once every worker has had SIGTERM and has exited.
    """
    waiting = collections.deque(tasks.items())
    succeeded: list[str] = []
    with deferred_signals() as received, contextlib.ExitStack() as stack:

        def start(share: Share) -> _Worker:
            return stack.enter_context(contextlib.closing(_Worker(session, share)))

        busy = [start(share).give(*waiting.popleft()) for share in shares[: len(waiting)]]
        while busy and not received():
            if was_idle := bool(succeeded) and len(busy) < len(shares):
                when_idle(succeeded.pop())
            seconds = 0 if was_idle else _SECONDS_BETWEEN_LOOKS
            ready = wait([worker.connection for worker in busy], seconds)
            for worker in [worker for worker in busy if worker.connection in ready]:
                ending = worker.receive()
                if ending is None or received():
                    continue
                yield worker.task, ending.cause
                if ending.cause is None:
                    succeeded.append(worker.task)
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
        self.share = share
        self.task = ""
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
        """Kills the process, which has work to lose only after an error or a second Ctrl-C."""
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
    """Sends a worker's log to the parent, which alone prints, so that lines are never mixed."""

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
    logger.handlers = [_Forwarder(connection)]
    logger.propagate = False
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
    """Sends this worker SIGTERM when its parent dies, so that it saves and exits."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def divide_machine(jobs: int) -> list[Share]:
    """Equal shares, so that a result does not depend on which worker it fell to."""
    platform, devices = _accelerators()
    environments: list[dict[str, str]] = [{}] * jobs
    if platform == "gpu":
        groups = _divide(devices, jobs, "GPU")
        environments = [{"CUDA_VISIBLE_DEVICES": ",".join(gpus)} for gpus in groups]
    elif platform == "tpu":
        environments = [_tpu_environment(chips) for chips in _divide(devices, jobs, "TPU chip")]
    return list(map(Share, _divide(process.cores(), jobs, "core"), environments))


def _divide(items: Sequence[Item], jobs: int, kind: str) -> list[Sequence[Item]]:
    size = len(items) // jobs
    if not size:
        raise UserError(
            f"--jobs={jobs} needs a {kind} for each job, and there are only {len(items)} to use. "
            f"Give --jobs={len(items)} or fewer."
        )
    return [items[job * size : (job + 1) * size] for job in range(jobs)]


def _tpu_environment(chips: Sequence[str]) -> dict[str, str]:
    size = max(size for size in _TPU_BOUNDS if size <= len(chips))
    return {
        "TPU_VISIBLE_CHIPS": ",".join(chips[:size]),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": _TPU_BOUNDS[size],
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    }


def _accelerators() -> tuple[str, list[str]]:
    """JAX's platform, and its devices by the names that the platform's variables take."""
    platform, count = _ask_jax()
    if platform == "tpu":
        count = len([*Path("/dev").glob("accel[0-9]*")] or [*Path("/dev/vfio").glob("[0-9]*")])
    if platform == "gpu" and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
        return platform, visible.split(",")[:count]
    return platform, [str(number) for number in range(count)]


def _ask_jax() -> tuple[str, int]:
    """The platform and its device count, from a new process: JAX holds devices until it exits."""
    if not process.may_have_accelerator():
        return "cpu", 1
    # With more than one chip in view, a pod's host would wait for the other hosts.
    environment = os.environ | _tpu_environment(["0"])
    done = subprocess.run(
        [sys.executable, "-P", "-c", _PROBE], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UserError(f"JAX could not start its devices ({cause}). Check that they are free.")
    platform, count = done.stdout.split()[-2:]
    return platform, int(count)
