"""One error for a step that does not fit, however XLA says so."""

import contextlib
from collections.abc import Iterator

import jax


class OutOfMemoryError(Exception):
    """The step does not fit on its devices."""


@contextlib.contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """Turns XLA's ways to say that a device is full into `OutOfMemoryError`."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower():
            raise OutOfMemoryError from error
        raise
