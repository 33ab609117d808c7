import functools
import operator
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from debias_jax import background


def test_the_call_is_made_in_another_process_and_may_print():
    with background.started("Asking", os.getpid) as result:
        assert result() != os.getpid()
    with background.started("Printing", functools.partial(print, "noise")) as result:
        assert result() is None


def test_it_finds_what_its_caller_can_import(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def doubled(text): return 2 * text")
    monkeypatch.syspath_prepend(tmp_path)
    sys.path.append(tmp_path / "not a string")
    text = "é\ud800" * 100_000  # More than a pipe holds.
    call = functools.partial(__import__("only_here").doubled, text)
    with background.started("Doubling", call) as result:
        assert result() == 2 * text


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (functools.partial(operator.truediv, 1, 0), "ZeroDivisionError"),
        (functools.partial(signal.raise_signal, signal.SIGKILL), "it was killed"),
    ],
)
def test_a_failure_is_named(call, cause):
    with (
        background.started("Dividing", call) as result,
        pytest.raises(OSError, match=rf"Dividing failed \({cause}"),
    ):
        result()


def test_the_process_ends_with_the_block():
    before = {*psutil.Process().children()}
    with background.started("Sleeping", functools.partial(time.sleep, 3_600)):
        (child,) = {*psutil.Process().children()} - before
    assert not child.is_running()


def test_the_process_ends_when_its_caller_is_killed(tmp_path):
    fifo = tmp_path / "held open"
    os.mkfifo(fifo)
    work = f"import time; file = open({str(fifo)!r}, 'w'); time.sleep(60); file.write('lived on')"
    script = (
        "import functools; from debias_jax import background\n"
        f"call = functools.partial(exec, {work + '; file.close()'!r}, {{}})\n"
        "with background.started('Sleeping', call) as result: result()"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as caller, fifo.open() as written:
        caller.kill()
        assert written.read() == ""
