"""Makes glibc give freed memory back, which it would otherwise keep for each thread."""

import ctypes
import gc
import platform

_ON_GLIBC = platform.libc_ver()[0] == "glibc"
_M_MMAP_THRESHOLD, _LARGE_BYTES = -3, 2**20


def never_keep_large_blocks() -> None:
    """Fixes a limit that would otherwise rise with each long message, to 32 MB."""
    if _ON_GLIBC:
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)


def give_back() -> None:
    """A model's graphs refer to one another, so only a collection frees them."""
    gc.collect()
    if _ON_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
