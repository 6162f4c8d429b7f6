"""Opens a model of either kind, and imports only what runs that kind."""

from pathlib import Path
from typing import TYPE_CHECKING

from jaxleaf.core.runs import PathLike, is_onnx

if TYPE_CHECKING:
    from jaxleaf.inference.exported import OnnxModel
    from jaxleaf.inference.model import Model


def load_either(path: PathLike) -> "Model | OnnxModel":
    """Opens a trained model: a run folder, its `model/` folder, or the ONNX file of `export`."""
    if is_onnx(path):
        from jaxleaf.inference.exported import load_onnx

        return load_onnx(Path(path).expanduser())
    from jaxleaf.inference import storage

    return storage.load(path)
