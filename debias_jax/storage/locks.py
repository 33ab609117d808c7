"""Keeps a second process out of a folder or a file that one is writing to."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from debias_jax.errors import UserError
from debias_jax.storage.files import explaining_write_errors, is_remote

_log = logging.getLogger(__name__)

_RENEW_SECONDS = 10.0
_MISSED_RENEWALS = 3


def lock(folder: Path) -> contextlib.AbstractContextManager[None]:
    """A block in which no other process may use the folder. A lock dies with its process."""
    return _lease(folder) if is_remote(folder) else _file_lock(folder)


@contextlib.contextmanager
def creation_lock(path: Path) -> Iterator[bool]:
    """Waits for any other process that is making this file, and yields whether it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = path.with_name(f".{path.name}.lock")
    held = FileLock(name)
    try:
        held.acquire(blocking=False)
    except Timeout:
        _log.info("Waiting for another process, which is making %s", path)
        held.acquire()
    try:
        yield not path.exists()
        name.unlink(missing_ok=True)  # The file is there now, so no newcomer will write it.
    finally:
        held.release()


def _busy(folder: Path) -> UserError:
    return UserError(f"{folder} is in use by another run. Wait for it, or use another --workdir.")


@contextlib.contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give --workdir a folder.")
    held = FileLock(folder / ".lock", blocking=False)
    try:
        with explaining_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            held.acquire()
    except Timeout as error:
        raise _busy(folder) from error
    try:
        yield
    finally:
        if {path.name for path in folder.iterdir()} <= {".lock"}:
            with contextlib.suppress(OSError):  # A command that made nothing leaves nothing.
                (folder / ".lock").unlink()
                folder.rmdir()
        held.release()


@contextlib.contextmanager
def _lease(folder: Path) -> Iterator[None]:
    """A bucket's lock: the holder keeps rewriting an object, and a newcomer watches it."""
    path = folder / ".lease"
    released = threading.Event()
    if path.exists():
        seen = path.read_text()
        time.sleep(_MISSED_RENEWALS * _RENEW_SECONDS)
        if path.exists() and path.read_text() != seen:
            raise _busy(folder)

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                path.write_text(uuid.uuid4().hex)

    path.write_text(uuid.uuid4().hex)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        path.unlink(missing_ok=True)
