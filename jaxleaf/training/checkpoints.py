"""Orbax checkpoints: all that an exact resume needs."""

from pathlib import Path
from typing import NamedTuple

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
    """Keeps the newest checkpoint. A save that is cut short leaves the one before it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(1),
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
        )
        # With OCDBT, Orbax globs the path, and a save under "trial [2]/" could not be restored.
        arrays = ocp.StandardCheckpointHandler(use_ocdbt="[" not in str(folder.resolve()))
        handlers = {"arrays": arrays, "history": ocp.JsonCheckpointHandler()}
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
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave({"state": progress.state, "kept": progress.kept}),
            history=ocp.args.JsonSave(
                {"records": progress.history, "attention": np.stack(progress.attention).tolist()}
            ),
        )
        self._manager.save(step, args=items, force=True)

    def restore(self, fresh: Progress) -> Progress:
        """Returns the newest checkpoint, on the devices that hold `fresh`, or else `fresh`."""
        if self.latest_step is None:
            return fresh
        arrays = {"state": fresh.state, "kept": fresh.kept}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardRestore(jax.tree.map(ocp.utils.to_shape_dtype_struct, arrays)),
            history=ocp.args.JsonRestore(),
        )
        try:
            restored = self._manager.restore(self.latest_step, args=items)
        except Exception as error:  # Orbax and TensorStore raise many kinds for damaged files
            raise UserError(
                f"The checkpoint of step {self.latest_step} cannot be read "
                f"({str(error)[:200]}). Remove {self.folder} to train from the start."
            ) from error
        attention = Attention(*np.array(restored.history["attention"], np.float32))
        return Progress(**restored.arrays, history=restored.history["records"], attention=attention)

    def close(self) -> None:
        self._manager.close()
