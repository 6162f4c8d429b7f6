"""Timing the real training step, on random pixels, and the devices' matrix product beside it."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from jax.typing import DTypeLike
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxleaf.core.config import load_config
from jaxleaf.training.devices import Devices
from jaxleaf.training.memory import OutOfMemoryError
from jaxleaf.training.state import TrainState
from jaxleaf.training.trainer import Trainer

CLASSES = 6
WINDOWS = 3
WINDOW_SECONDS = 1.0
_STEPS = 2**20  # no validation cuts a call short, and no timing reaches the end of the schedule


def endless_trainer(config: ConfigDict, devices: Devices) -> Trainer:
    """Returns the config's trainer for a long run on `CLASSES` classes."""
    config = load_config(config, {"steps": _STEPS, "evaluate_every": _STEPS})
    return Trainer(config, np.full(CLASSES, 1000), devices)


class Stepper:
    """Calls `Trainer.steps` as the loop does, but on one batch that stays on the devices.

    Attributes:
        images: how many are trained on in one call.
    """

    def __init__(self, trainer: Trainer, state: TrainState) -> None:
        """`state` is on the host, so that one serves for any devices."""
        devices, size = trainer.devices, trainer.config.image_size
        shape = (trainer.schedule.steps_per_dispatch, trainer.config.batch_size)

        def batches() -> tuple[Array, Array]:
            pixels = jax.random.bits(jax.random.key(0), (shape[1], size, size, 3), jnp.uint8)
            labels = jnp.arange(shape[1]) % CLASSES
            return jnp.broadcast_to(pixels, (*shape, size, size, 3)), jnp.broadcast_to(
                labels, shape
            )

        def place(leaf: np.ndarray) -> Array:
            # A copy: a CPU device would share the host's memory, which the step overwrites.
            whole = np.array(leaf)
            return jax.make_array_from_callback(whole.shape, devices.replicated, lambda _: whole)

        self.trainer, self.images = trainer, math.prod(shape)
        self._state = jax.tree.map(place, state)
        self._inputs = np.int32(_STEPS), *jax.jit(batches, out_shardings=devices.by_batch)()

    def __call__(self) -> Array:
        self._state, losses = self.trainer.steps(self._state, *self._inputs)
        return losses

    def compile(self) -> tuple[float, int]:
        """Returns the seconds to trace and compile the step, and the bytes it needs on a device.

        Raises:
            OutOfMemoryError: on a CPU, where the system would end the process instead of saying so.
        """
        steps: Any = self.trainer.steps
        devices = self.trainer.devices
        if devices.parallel == "pmap":  # whose wrapper cannot be compiled ahead of its first call
            steps = jax.jit(steps, donate_argnums=0)
        with _without_compilation_cache():
            start = time.perf_counter()
            compiled = steps.lower(self._state, *self._inputs).compile()
            seconds = time.perf_counter() - start
        plan = compiled.memory_analysis()
        needed = plan.argument_size_in_bytes + plan.temp_size_in_bytes + plan.output_size_in_bytes
        needed -= plan.alias_size_in_bytes  # the new state overwrites the old
        if devices.on_cpu:
            too_much = needed * len(devices.mesh.local_devices) > _host_memory() / 2
            if _largest(too_much, devices):
                raise OutOfMemoryError
        return seconds, needed


def _host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@contextlib.contextmanager
def _without_compilation_cache() -> Iterator[None]:
    def enable(value: bool) -> None:
        jax.config.update("jax_enable_compilation_cache", value)
        compilation_cache.reset_cache()  # or JAX would not look at the setting again

    before = jax.config.values["jax_enable_compilation_cache"]
    enable(False)
    try:
        yield
    finally:
        enable(before)


def seconds_per_call(call: Callable[[], Array], calls: int) -> float:
    """Waits one call behind, as the training loop does, so that the devices never stand idle."""
    start = time.perf_counter()
    last = call()
    for _ in range(calls - 1):
        previous, last = last, call()
        previous.block_until_ready()
    last.block_until_ready()
    return (time.perf_counter() - start) / calls


def calls_per_second(call: Callable[[], Array], devices: Devices, seconds: float) -> list[float]:
    """Warms up, then returns the rate in each of `WINDOWS` stretches of about `seconds`."""
    call().block_until_ready()
    # A process that made one call more than the others would wait for them for ever.
    calls = _largest(math.ceil(seconds / seconds_per_call(call, 1)), devices)
    return [1 / seconds_per_call(call, calls) for _ in range(WINDOWS)]


def _largest(own: int, devices: Devices) -> int:
    """Returns the largest of the values of the processes that hold these devices."""
    if len(devices.mesh.local_devices) == devices.count:
        return own
    values = jax.make_array_from_callback(
        (devices.count,), devices.by_example, lambda _: np.array([own], np.int32)
    )
    return int(jax.jit(jnp.max, out_shardings=devices.replicated)(values))


def matmul_flops_per_second(devices: Devices, dtype: DTypeLike) -> float:
    """Returns the best rate of large square products, on all these devices at once."""
    side = 2048 if devices.on_cpu else 8192

    def matrices() -> tuple[Array, Array]:
        # Not zeros, which draw so little power that a GPU would run faster than it ever can.
        square = jax.random.uniform(jax.random.key(0), (side, side), dtype, -1, 1)
        return jnp.tile(square, (devices.count, 1)), square

    left, right = jax.jit(matrices, out_shardings=(devices.by_example, devices.replicated))()
    # Asked for a bfloat16 result, jax 0.10 leaves a CPU's bfloat16 units unused.
    matmul = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)
    product = jax.jit(matmul, out_shardings=devices.by_example)
    rates = calls_per_second(lambda: product(left, right), devices, WINDOW_SECONDS / 3)
    return max(rates) * devices.count * 2 * side**3
