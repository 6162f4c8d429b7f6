"""When one write fails, Orbax abandons the others, and each prints a complaint of its own."""

import contextlib
import functools
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def without_echoes() -> Iterator[None]:
    """Mutes them around a save, and for good if it fails.

    They begin before the error reaches us, and end whenever Orbax's threads do and the garbage is
    collected.
    """
    after_success = contextlib.ExitStack()
    after_success.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
    sys.unraisablehook = functools.partial(_unless_echo, sys.unraisablehook)
    after_success.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
    for log in map(logging.getLogger, ("absl", "asyncio")):
        log.addFilter(_is_no_echo)
        after_success.callback(log.removeFilter, _is_no_echo)
    yield
    after_success.close()


def _is_no_echo(record: logging.LogRecord) -> bool:
    """The caller's program may log through absl too."""
    return record.name == "absl" and "orbax" not in Path(record.pathname).parts


def _unless_echo(hook: Callable[[Any], object], unraisable: Any) -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        hook(unraisable)
