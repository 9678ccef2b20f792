"""Settings of the interpreter and the process that suit a long-running sidecar."""

import ctypes
import gc
import os
import resource
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a spinning thread per core
    sys.setswitchinterval(0.0002)  # beside a busy thread, each system call or numpy step of the loop waits this long
    gc.set_threshold(5_000, 10, 30)  # full collections pause everything, and find next to nothing here
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240) if hard > 0 else 10_240), hard))
    with suppress(AttributeError):  # only glibc has it
        mallopt = ctypes.CDLL(None).mallopt
        # Each second's arrays would otherwise go back to the kernel, and be faulted in again page by page.
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 12 * 2**20)
        mallopt(_M_ARENA_MAX, 1)  # threads take turns anyway, and so can reuse each other's memory
