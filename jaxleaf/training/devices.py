"""The devices of a run, and the two ways to spread a function over them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jax.typing import DTypeLike
from jaxlib import xla_client

from jaxleaf.core.cores import usable_cores
from jaxleaf.core.errors import UserError
from jaxleaf.models.compilation import cpu_effort

AXIS = "batch"
_PER_STEP = P(None, AXIS)  # arrays of [steps, batch, ...]
_HOST_ROOM = 2**30
_LEAST_SHARE_OF_A_CORE = 8  # photos; fewer would not pay for its copy of the optimiser's work


@dataclasses.dataclass(frozen=True)
class Devices:
    """Devices that each hold the whole model and a share of every batch."""

    mesh: Mesh
    parallel: str = "jit"

    @classmethod
    def of(cls, devices: Sequence[jax.Device], parallel: str = "jit") -> "Devices":
        if parallel == "pmap" and jax.process_count() > 1:
            raise UserError('parallel="pmap" runs on one host. Use "jit" for several.')
        return cls(Mesh(np.array(devices), (AXIS,)), parallel)

    @classmethod
    def for_batch(cls, batch_size: int, parallel: str = "jit", per_core: bool = True) -> "Devices":
        """Returns all devices or, on one host, as many as divide the batch evenly.

        With `per_core`, a lone CPU device gives way to one for each core.
        """
        devices = jax.devices()
        lone_cpu = len(devices) == 1 and devices[0].platform == "cpu"
        if per_core and lone_cpu and jax.config.values["jax_num_cpu_devices"] < 1:
            devices = _device_per_core()[: max(batch_size // _LEAST_SHARE_OF_A_CORE, 1)]
        count = max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)
        if count < len(devices) and jax.process_count() > 1:
            raise UserError(
                f"batch_size={batch_size} cannot be shared among {len(devices)} devices. "
                f"Make it a multiple of {len(devices)}."
            )
        return cls.of(devices[:count], parallel)

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def first(self) -> jax.Device:
        return self.mesh.local_devices[0]

    @property
    def on_cpu(self) -> bool:
        return self.first.platform == "cpu"

    def __str__(self) -> str:
        return f"{self.count} × {self.first.device_kind}"

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, P())

    @property
    def by_example(self) -> NamedSharding:
        """For arrays of [examples, ...]."""
        return NamedSharding(self.mesh, P(AXIS))

    @property
    def by_batch(self) -> NamedSharding:
        """For arrays of [steps, batch, ...]."""
        return NamedSharding(self.mesh, _PER_STEP)

    def room_for_data(self) -> int:
        """Returns the bytes of photos that may stay on each device, beside the network."""
        if self.on_cpu:
            return _HOST_ROOM
        return (self.first.memory_stats() or {}).get("bytes_limit", 0) // 3

    def dtype(self, precision: str) -> DTypeLike:
        """Resolves a config's `precision`. GPUs have bfloat16 units from compute capability 8."""
        if precision != "auto":
            return jnp.dtype(precision)
        capability = str(getattr(self.first, "compute_capability", "0")).partition(".")[0]
        pays = self.first.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)
        return jnp.dtype(jnp.bfloat16 if pays else jnp.float32)

    def spread(
        self, function: Callable[..., Any], shared: int, split: int, donate: bool = False
    ) -> Callable[..., Any]:
        """Compiles a function that is written for one device, with `AXIS` naming them all.

        Args:
            function: its result must be the same on every device.
            shared: how many arguments, at the front, every device gets whole.
            split: how many arguments of [steps, batch, ...] follow; each device gets its share.
            donate: whether the result may overwrite the first argument.
        """
        donated = (0,) if donate else ()
        if self.parallel == "jit":
            specs = (P(),) * shared + (_PER_STEP,) * split
            mapped = jax.shard_map(
                function, mesh=self.mesh, in_specs=specs, out_specs=P(), check_vma=False
            )
            # Libraries do the products as fast as what XLA would take long to compile for them.
            on_gpu = self.first.platform == "gpu"
            options = {"xla_gpu_enable_triton_gemm": False} if on_gpu else cpu_effort(1)
            return jax.jit(mapped, donate_argnums=donated, compiler_options=options)

        pmapped = jax.pmap(
            function,
            AXIS,
            in_axes=(None,) * shared + (1,) * split,
            out_axes=None,
            devices=list(self.mesh.devices),
            donate_argnums=donated,
        )

        def with_device_axis(*arguments: Any) -> Any:
            shares = [x.reshape(len(x), self.count, -1, *x.shape[2:]) for x in arguments[shared:]]
            return pmapped(*arguments[:shared], *shares)

        return with_device_axis


@functools.cache
def _device_per_core() -> list[jax.Device]:
    """XLA splits a small operation over cores badly, so each core gets a share of the batch.

    JAX fixes its own devices when it starts. A second client leaves those to the caller, and gives
    the same run whether or not JAX was started before.
    """
    client: Any = xla_client.make_cpu_client(num_devices=usable_cores())
    return client.devices()
