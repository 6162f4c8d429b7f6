"""Orbax checkpoints: all that an exact resume needs."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import checksum, read_json, write_json
from jaxleaf.models.network import Variables
from jaxleaf.training.echoes import without_echoes
from jaxleaf.training.focus import Attention
from jaxleaf.training.state import TrainState

Record = dict[str, float]

_ITEM = "progress"
_SEAL = "sha256.json"


class Progress(NamedTuple):
    """A run so far. All random keys follow from the state's step."""

    state: TrainState
    kept: Variables  # the weights that the model would have if the run ended here
    history: list[Record]  # one for each validation
    attention: Attention


class _SealingHandler(ocp.StandardCheckpointHandler):
    """Lists each file's checksum, before Orbax gives the checkpoint its final name."""

    def finalize(self, directory: os.PathLike[str]) -> None:
        super().finalize(directory)
        folder = Path(directory)
        files = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
        seal = {file.as_posix(): checksum((folder / file).read_bytes()) for file in files}
        write_json(folder / _SEAL, seal)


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
        handler = _SealingHandler(use_ocdbt="[" not in str(folder.resolve()))
        registry = ocp.DefaultCheckpointHandlerRegistry()
        for arguments in (ocp.args.StandardSave, ocp.args.StandardRestore):
            registry.add(_ITEM, arguments, handler)
        self._manager = ocp.CheckpointManager(
            folder.resolve(), options=options, handler_registry=registry
        )

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, progress: Progress) -> None:
        step = int(progress.state.step)
        if step == self.latest_step:
            return
        arrays = _arrays(progress)
        notes = {
            "history": progress.history,
            "attention": np.stack(progress.attention).tolist(),
            "shapes": _shapes(arrays),
        }
        item = ocp.args.StandardSave(arrays, custom_metadata=notes)
        try:
            with without_echoes():
                self._manager.save(step, args=ocp.args.Composite(**{_ITEM: item}), force=True)
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise UserError(
                f"Cannot save the checkpoint in {self.folder} ({_cause(error)}). Check that the "
                "disk has room and may be written to. The same command goes on from the last one "
                "that was saved."
            ) from error

    def restore(self, fresh: Progress) -> Progress:
        """Returns the newest checkpoint, on the devices that hold `fresh`, or else `fresh`."""
        if (step := self.latest_step) is None:
            return fresh
        # Both checks come first. TensorStore would read a flipped bit as another number, and when
        # one read fails Orbax abandons the others, which print tracebacks at any later time.
        if damaged := _damaged_file(self.folder / str(step) / _ITEM):
            earlier = [other for other in self._manager.all_steps() if other < step]
            raise UserError(
                f"The checkpoint of step {step} cannot be read: {damaged} is missing or has "
                f"changed. Remove {self.folder / str(step)} to go on from step "
                f"{max(earlier, default=0)}."
            )
        notes, arrays = self._manager.item_metadata(step)[_ITEM].custom_metadata, _arrays(fresh)
        misfit = UserError(
            f"The checkpoints in {self.folder} are of a network or optimiser of another shape. "
            "Go on with the code that wrote them, or give another --workdir."
        )
        if notes["shapes"] != _shapes(arrays):
            raise misfit
        item = ocp.args.StandardRestore(jax.tree.map(ocp.utils.to_shape_dtype_struct, arrays))
        try:
            restored = self._manager.restore(step, args=ocp.args.Composite(**{_ITEM: item}))[_ITEM]
        except ValueError as error:  # it compares the trees, empty nodes too, before it reads
            raise misfit from error
        attention = Attention(*np.array(notes["attention"], np.float32))
        return Progress(**restored, history=notes["history"], attention=attention)

    def close(self) -> None:
        self._manager.close()


def _arrays(progress: Progress) -> dict[str, Any]:
    return {"state": progress.state, "kept": progress.kept}


def _shapes(arrays: dict[str, Any]) -> dict[str, str]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): f"{leaf.dtype}{leaf.shape}"
        for path, leaf in jax.tree.leaves_with_path(arrays)
    }


def _damaged_file(folder: Path) -> Path | None:
    try:
        seal = dict(read_json(folder / _SEAL))
    except (FileNotFoundError, TypeError, ValueError):
        return folder / _SEAL
    for name, expected in seal.items():
        if not (file := folder / name).is_file() or checksum(file.read_bytes()) != expected:
            return file
    return None if seal else folder / _SEAL


def _cause(error: Exception) -> str:
    """TensorStore gives a chain of contexts before the cause, and its own settings after."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return re.split(r" \[\w+=", str(error))[0].rpartition(": ")[2][:200]
