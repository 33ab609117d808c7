"""A call that is made in a process of its own, with the CPU time that the caller leaves.

A thread would hold Python's lock, which the training loop needs at every step. `multiprocessing`
would run a user's script again, unless that guards its `__main__`.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_NICENESS = 10


@contextlib.contextmanager
def started(title: str, call: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Yields a function that waits for the result. `call` must pickle. It ends with the block."""
    given, pipe = pickle.dumps(call), subprocess.PIPE
    folders = [entry for entry in sys.path if isinstance(entry, str)]  # As `import` reads it.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid())]
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)

    def result() -> Result:
        output, errors = exchange.result()
        if process.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"{title} failed ({cause or 'it was killed'}). Run the command again.")
        return pickle.loads(output)

    with ThreadPoolExecutor(1) as thread:
        exchange = thread.submit(process.communicate, given)
        try:
            yield result
        finally:
            process.kill()


def _end_with(parent: int) -> None:
    """A caller that is killed never leaves its block."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(_NICENESS)
        threading.Thread(target=_end_with, args=[int(sys.argv[1])], daemon=True).start()
    with contextlib.redirect_stdout(sys.stderr):
        returned = pickle.load(sys.stdin.buffer)()
    pickle.dump(returned, sys.stdout.buffer)
