"""How much of the processor is ours."""

import os


def usable_cores() -> int:
    """The cores on which this process may run, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decoding_threads() -> int:
    """Each may hold a photo at full size, and more than 8 would only wait for the GIL."""
    return min(usable_cores(), 8)
