"""A setting of the C allocator that training on a CPU gains by."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, for the rest of the process, instead of handing them back.

    XLA allocates a step's scratch space anew for each step. Faulting its pages in again takes a
    third of HOResNet's time on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_max = -1, -2, -4  # from malloc.h
        for option, value in {mmap_max: 0, trim_threshold: -1, top_pad: 2**26}.items():
            ctypes.CDLL(None).mallopt(option, value)
