import platform
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import ctypes, sys
from debias_jax.training import process

if sys.argv[1] == "ours":
    process.reuse_freed_memory()
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_size_t
large = libc.malloc(5_000_000)  # Once glibc has cut a large hole, it prefers that to small ones.
blocks = [libc.malloc(size) for _ in range(2_000) for size in (200, 200, 700, 700)]
for block in [large, *blocks[::2]]:
    libc.free(ctypes.c_size_t(block))
process.fill_small_holes()
print(len({*blocks} & {libc.malloc(size) for _ in range(2_000) for size in (200, 700)}))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It tunes glibc's allocator.")
def test_small_holes_are_taken_out_of_use_in_a_process_of_ours_and_in_no_other():
    def reused(owner):
        command = [sys.executable, "-c", PROGRAM, owner]
        return int(subprocess.check_output(command, cwd=Path(__file__).parents[2]))

    assert reused("ours") < 100
    assert reused("a caller's") > 3_000
