"""How networks are compiled: in which forms, and where the result is kept between processes."""

import contextlib
import contextvars
import math
import os
from collections.abc import Iterator

import jax
from jax.experimental.compilation_cache import compilation_cache

from jaxleaf.core.cache import cache_folder
from jaxleaf.core.errors import UserError

_plain = contextvars.ContextVar("plain", default=False)


def cpu_forms() -> bool:
    """Whether layers should take the forms that XLA runs fastest on a CPU."""
    return jax.default_backend() == "cpu" and not _plain.get()


@contextlib.contextmanager
def plain_forms() -> Iterator[None]:
    """What is traced in here has plain convolutions and pools, whatever the device."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def cpu_effort(level: int) -> dict[str, int] | None:
    """The `compiler_options` for so much optimisation on a CPU, unless XLA_FLAGS has chosen."""
    option = "xla_backend_optimization_level"
    chosen = option in os.environ.get("XLA_FLAGS", "")
    return {option: level} if jax.default_backend() == "cpu" and not chosen else None


def use_compilation_cache() -> None:
    """Turns on JAX's persistent cache, unless the caller has set up their own.

    It only saves time. So one that is read-only is only read, and one that cannot be made is not
    missed.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with contextlib.suppress(UserError):
        folder = cache_folder("compiled")
        worth_keeping = 0.1 if os.access(folder, os.W_OK) else math.inf
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", worth_keeping)
        compilation_cache.reset_cache()  # JAX looks at the setting once, at its first compilation
