"""Orbax checkpoints: all that an exact resume needs."""

import contextlib
import functools
import json
import logging
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxleaf.core.errors import UserError
from jaxleaf.models.network import Variables
from jaxleaf.training.focus import Attention
from jaxleaf.training.state import TrainState

Record = dict[str, float]


class Progress(NamedTuple):
    """A run so far. All random keys follow from the state's step."""

    state: TrainState
    kept: Variables  # the weights that the model would have if the run ended here
    history: list[Record]  # one for each validation
    attention: Attention


class Checkpoints:
    """Keeps the two newest checkpoints. A save that is cut short leaves those before it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(2),
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
        )
        # With OCDBT, Orbax globs the path, and a save under "trial [2]/" could not be restored.
        arrays = ocp.StandardCheckpointHandler(use_ocdbt="[" not in str(folder.resolve()))
        handlers = {"arrays": arrays, "notes": ocp.JsonCheckpointHandler()}
        self._manager = ocp.CheckpointManager(
            folder.resolve(), options=options, item_handlers=handlers
        )

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, progress: Progress) -> None:
        step = int(progress.state.step)
        if step == self.latest_step:
            return
        arrays = {"state": progress.state, "kept": progress.kept}
        notes = {"history": progress.history, "attention": np.stack(progress.attention).tolist()}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            notes=ocp.args.JsonSave({**notes, "checksum": _checksum(arrays, notes)}),
        )
        try:
            with _without_echoes():
                self._manager.save(step, args=items, force=True)
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise UserError(
                f"Cannot save the checkpoint in {self.folder} ({_cause(error)}). Check that the "
                "disk has room. The same command goes on from the last one that was saved."
            ) from error

    def restore(self, fresh: Progress) -> Progress:
        """Returns the newest checkpoint, on the devices that hold `fresh`, or else `fresh`."""
        if (step := self.latest_step) is None:
            return fresh
        arrays = {"state": fresh.state, "kept": fresh.kept}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardRestore(jax.tree.map(ocp.utils.to_shape_dtype_struct, arrays)),
            notes=ocp.args.JsonRestore(),
        )
        try:
            with _without_echoes():
                restored = self._manager.restore(step, args=items)
            notes = dict(restored.notes)
            if notes.pop("checksum") != _checksum(restored.arrays, notes):
                raise ValueError("its contents have changed since it was saved")
        except Exception as error:
            earlier = [other for other in self._manager.all_steps() if other < step]
            raise UserError(
                f"The checkpoint of step {step} cannot be read ({_cause(error)}). Remove "
                f"{self.folder / str(step)} to go on from step {max(earlier, default=0)}."
            ) from error
        attention = Attention(*np.array(notes["attention"], np.float32))
        return Progress(**restored.arrays, history=notes["history"], attention=attention)

    def close(self) -> None:
        self._manager.close()


def _checksum(arrays: Any, notes: dict[str, Any]) -> int:
    """TensorStore would read a flipped bit in an array as another number."""
    total = zlib.crc32(json.dumps(notes, sort_keys=True).encode())
    for leaf in jax.tree.leaves(jax.device_get(arrays)):
        total = zlib.crc32(np.ascontiguousarray(leaf).data, total)
    return total


def _cause(error: Exception) -> str:
    """TensorStore gives a chain of contexts before the cause, and its own settings after."""
    return re.split(r" \[\w+=", str(error))[0].rpartition(": ")[2][:200]


@contextlib.contextmanager
def _without_echoes() -> Iterator[None]:
    """After one read or write fails, each of Orbax's others would print a traceback of its own."""
    orbax_log = logging.getLogger("absl")
    level = orbax_log.level
    orbax_log.setLevel(logging.CRITICAL)
    try:
        yield
    except Exception:
        sys.unraisablehook = functools.partial(_unless_echo, sys.unraisablehook)
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)
        raise
    finally:
        orbax_log.setLevel(level)


def _unless_echo(hook: Callable[[Any], object], unraisable: Any) -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        hook(unraisable)
