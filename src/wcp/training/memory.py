"""A setting of the C allocator that speeds up training on a CPU."""

import ctypes
import platform

# These are the names and numbers of glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Let glibc reuse a step's tensors, which it would hand back and fault in again each step.

    The setting lasts as long as the process, so it is for the command and not for the library.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # This is the most that glibc accepts.
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)
