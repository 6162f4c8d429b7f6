"""When one write fails, Orbax abandons the others, and each prints a complaint of its own."""

import contextlib
import functools
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def without_echoes() -> Iterator[None]:
    """Mutes them around a save, and for good if it fails.

    They begin before the error reaches us, and end whenever the garbage is collected.
    """
    after_success = contextlib.ExitStack()
    after_success.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
    sys.unraisablehook = functools.partial(_unless_echo, sys.unraisablehook)
    after_success.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
    after_success.callback(_mute_log("asyncio"))
    unmute_orbax = _mute_log("absl")  # which the caller's program may use too
    try:
        yield
    finally:
        unmute_orbax()
    after_success.close()


def _mute_log(name: str) -> Callable[[], None]:
    """Returns what undoes it."""
    log = logging.getLogger(name)
    undo = functools.partial(log.setLevel, log.level)
    log.setLevel(logging.CRITICAL)
    return undo


def _unless_echo(hook: Callable[[Any], object], unraisable: Any) -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        hook(unraisable)
