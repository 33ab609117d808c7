"""This process's cores, memory and signals. Nothing here imports JAX."""

import atexit
import contextlib
import ctypes
import gc
import importlib.util
import mmap
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterator

CAN_PIN = hasattr(os, "sched_setaffinity")
_ACCELERATOR_PLUGINS = "jax_plugins", "libtpu"
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8
_HUGE_PAGED_BYTES = 2 << 30
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_HOLE_SIZES = 1_024, 512, 256, 128, 64, 32
_BLOCK_HEADER = 8
_MOST_ROUNDS, _BLOCKS_OF_A_ROUND = 1_000, 32

_has_one_heap = False


def cores() -> list[int]:
    """The cores that this process may run on."""
    return sorted(os.sched_getaffinity(0) if CAN_PIN else range(os.cpu_count() or 1))


def may_have_accelerator() -> bool:
    if platforms := os.environ.get("JAX_PLATFORMS"):
        return platforms != "cpu"
    return any(map(importlib.util.find_spec, _ACCELERATOR_PLUGINS))


def tune_memory() -> None:
    """Tunes the collector and the allocator, for a process of ours and never for a caller's.

    Call it before any thread starts, and so before JAX can say which devices it has.
    """
    # Importing and tracing make millions of lasting objects, which Python would scan in vain.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if not may_have_accelerator():
        reuse_freed_memory()


def reuse_freed_memory() -> None:
    """Tells glibc to serve large blocks from one heap that does not shrink. Elsewhere, a no-op.

    XLA allocates a step's temporary arrays as one block, which glibc maps and unmaps each time.
    The page faults cost a small model a third of its step on a CPU. Huge pages save a tenth more.
    """
    global _has_one_heap
    if platform.libc_ver()[0] == "glibc":
        _has_one_heap = True
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        # The block is never touched, so it takes no memory. The heap keeps the advice.
        libc.valloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(_HUGE_PAGED_BYTES)
        if block := ctypes.c_void_p(libc.valloc(size)):
            libc.madvise(block, size, mmap.MADV_HUGEPAGE)
            libc.free(block)


def fill_small_holes() -> None:
    """Takes the small free blocks of that one heap out of use, for good.

    Compiling leaves tens of thousands, some megabytes in all. glibc hands out the oldest first,
    so each of a step's many small allocations would miss the CPU's caches while it holds the lock.
    """
    if not _has_one_heap:
        return
    malloc = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(("malloc", ctypes.CDLL(None)))
    for size in _HOLE_SIZES:
        malloc(2 * _HOLE_SIZES[0])  # Or glibc would go on cutting the large hole that it cut last.
        for _ in range(_MOST_ROUNDS):
            blocks = [malloc(size - _BLOCK_HEADER) for _ in range(_BLOCKS_OF_A_ROUND)]
            # Blocks that lie side by side are cut from a large hole, so no smaller one is left.
            if blocks[-1] - blocks[0] == (_BLOCKS_OF_A_ROUND - 1) * size:
                break


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """A block that holds back SIGTERM and Ctrl-C. A second Ctrl-C stops at once.

    Yields:
        A function that gives the signal received, or 0.
    """
    received = [0]

    def note(number: int, _frame: object) -> None:
        if number == received[-1] == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note))
        yield lambda: received[-1]
