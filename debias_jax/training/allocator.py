"""Keeps freed memory in the process, so that each step does not fault its buffers in afresh."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """Tells glibc to serve large blocks from one heap that does not shrink. Elsewhere, a no-op.

    XLA allocates a step's temporary arrays as one block, which glibc maps and unmaps each time.
    The page faults cost a small model a third of its step. Call this before threads start.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_TRIM_THRESHOLD, -1)
