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

_chosen = contextvars.ContextVar("forms", default="")


def forms() -> str:
    """The platform whose quickest forms the layers take. All but "cpu" and "gpu" get plain ones."""
    return _chosen.get() or jax.default_backend()


@contextlib.contextmanager
def forms_for(platform: str) -> Iterator[None]:
    """What is traced in here takes these forms, such as "plain", whatever the device."""
    token = _chosen.set(platform)
    try:
        yield
    finally:
        _chosen.reset(token)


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
