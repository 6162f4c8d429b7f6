"""Runs a pretrained network's frozen layers once for each view, and keeps their maps on disk."""

import dataclasses
import functools
import math
import shutil
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Float16, Int, UInt8
from ml_collections import ConfigDict

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import replacing
from jaxleaf.core.progress import progress_bar
from jaxleaf.data.batches import Indices
from jaxleaf.data.views import Views, change_views
from jaxleaf.models.backbone import Backbone
from jaxleaf.models.compilation import use_compilation_cache
from jaxleaf.models.network import Variables, to_input
from jaxleaf.training.allocator import keep_freed_memory
from jaxleaf.training.devices import AXIS, Devices
from jaxleaf.training.hosts import failing_together, is_main_process

_PIECE = 128  # maps in a file: the most work that a killed run loses
_SHARE_OF_A_CORE = 4  # photos whose activations stay in its cache


@dataclasses.dataclass(frozen=True)
class StoredMaps:
    """`count` maps in float16, as files of bare values."""

    folder: Path
    count: int
    shape: tuple[int, ...]

    @property
    def bytes_of_a_map(self) -> int:
        return 2 * math.prod(self.shape)

    def file(self, row: int) -> Path:
        return self.folder / f"{row // _PIECE}.float16"

    def missing(self) -> list[range]:
        """Returns the rows of each file that is still to be written, or that was cut short."""
        pieces = (range(i, min(i + _PIECE, self.count)) for i in range(0, self.count, _PIECE))
        return [
            rows
            for rows in pieces
            if not self.file(rows.start).is_file()
            or self.file(rows.start).stat().st_size != len(rows) * self.bytes_of_a_map
        ]

    def write(self, rows: range, maps: Float16[np.ndarray, "rows *map"]) -> None:
        with replacing(self.file(rows.start)) as draft:
            draft.write_bytes(maps.tobytes())

    def read(self, rows: Indices) -> Float16[np.ndarray, "rows *map"]:
        """Any thread may call this."""
        maps = np.empty((len(rows), *self.shape), np.float16)
        for row, room in zip(rows.tolist(), maps, strict=True):
            with self.file(row).open("rb") as file:
                file.seek(row % _PIECE * self.bytes_of_a_map)
                file.readinto(room)
        return maps


def store_maps(
    config: ConfigDict,
    network: Backbone,
    variables: Variables,
    views: Views,
    images: Callable[[Indices], UInt8[np.ndarray, "photos size size 3"]],
    folder: Path,
) -> StoredMaps:
    """Computes the maps that `folder` lacks. All hosts call this, and share the work.

    A map follows from the seed and its row alone, so a run that is resumed gets the same ones.
    """
    use_compilation_cache()
    devices = Devices.of(Devices.for_batch(config.batch_size).mesh.local_devices)
    if devices.on_cpu:
        keep_freed_memory()
    dtype = _quickest_type(config, network, devices)
    run = functools.partial(_maps_of, network, config.augment, dtype)
    key = jax.random.key_data(jax.random.fold_in(jax.random.key(config.seed), 1))
    photos, shared = views.photos, (variables, np.asarray(key), np.int32(len(views.plain)))
    one = jax.eval_shape(run, *shared, np.zeros(1, np.int32), images(photos[:1]))
    maps = StoredMaps(folder, len(photos), one.shape[1:])

    with failing_together():  # which also keeps each host from writing until all have looked
        missing = maps.missing()
        _require_room(folder, sum(map(len, missing)) * maps.bytes_of_a_map)
    own = missing[jax.process_index() :: jax.process_count()]
    specs = (P(), P(), P(), P(AXIS), P(AXIS))
    spread = jax.jit(
        jax.shard_map(run, mesh=devices.mesh, in_specs=specs, out_specs=P(AXIS), check_vma=False)
    )
    shared = jax.tree.map(lambda x: jax.device_put(x, devices.replicated), shared)
    size = devices.count * (
        _SHARE_OF_A_CORE if devices.on_cpu else math.ceil(_PIECE / devices.count)
    )
    quiet = not (own and is_main_process())
    with (
        failing_together(),
        progress_bar("Frozen layers", sum(map(len, own)), "view", disable=quiet) as bar,
    ):
        for rows in own:
            batches = np.resize(np.array(rows, np.int32), (math.ceil(len(rows) / size), size))
            parts = [spread(*shared, batch, images(photos[batch])) for batch in batches]
            maps.write(rows, np.concatenate(jax.device_get(parts))[: len(rows)])
            bar.update(len(rows))
    return maps


def _maps_of(
    network: Backbone,
    settings: ConfigDict,
    dtype: DTypeLike,
    variables: Variables,
    key: Array,
    plain: Int[Array, ""],
    rows: Int[Array, "batch"],
    images: UInt8[Array, "batch size size 3"],
) -> Float[Array, "batch *map"]:
    """The first `plain` rows are photos as they are."""
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.wrap_key_data(key), rows)
    as_they_are = (rows < plain)[:, None, None, None]
    pixels = jax.lax.cond(
        as_they_are.all(),
        lambda: images / 255,
        lambda: jnp.where(as_they_are, images / 255, change_views(keys, images, settings)),
    )
    maps = network.apply(variables, to_input(pixels).astype(dtype), method="frozen_layers")
    return jnp.asarray(maps, jnp.float16)


def _quickest_type(config: ConfigDict, network: Backbone, devices: Devices) -> DTypeLike:
    """Some CPUs multiply bfloat16 at twice the speed, though not in a training step's gradients."""
    if config.precision == "auto" and devices.on_cpu and network.gains_by_bfloat16:
        processor = Path("/proc/cpuinfo")
        if processor.is_file() and "avx512_bf16" in processor.read_text().split():
            return jnp.bfloat16
    return devices.dtype(config.precision)


def _require_room(folder: Path, needed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"While it trains, this run needs {needed / 1e9:.1f} GB in {folder}, and the disk has "
            f"{free / 1e9:.1f} GB free. Make room, give a --workdir on another disk, or lower "
            "image_size."
        )
