"""A model that `export` wrote, run by ONNX Runtime. This imports no JAX."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.analysis.novelty import THRESHOLD
from jaxleaf.core.cores import usable_cores
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import checksum
from jaxleaf.inference.classifier import Classifier, Pixels, Scores

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read at the import

import onnxruntime

FORMAT_VERSION = 1
INPUT = "images"
UNSIGNED = "-" * 64  # stands in for the checksum while that is computed

_PIXELS_IN_A_BATCH = 2**16  # so that the activations stay in the processor's cache


class OnnxModel(Classifier):
    """Answers as the `Model` that it was exported from does, but has no heatmaps."""

    def __init__(self, content: bytes, name: str = "The ONNX file") -> None:
        try:
            self._session = start_session(content)
        except Exception as error:  # ONNX Runtime's errors share no base
            raise UserError(
                f"{name} is damaged, or no ONNX model. Copy it again, or export it again."
            ) from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "jaxleaf_format" not in metadata:
            raise UserError(
                f"{name} was not written by jaxleaf, so its classes and preprocessing are unknown. "
                "Give a file that `jaxleaf export` wrote, or a run folder."
            )
        # ONNX has no checksum of its own, and damaged weights would answer without complaint.
        stated = metadata.get("sha256", UNSIGNED)
        if checksum(content.replace(stated.encode(), UNSIGNED.encode())) != stated:
            raise UserError(
                f"{name} is damaged, or was changed after its export. Copy it again, or export "
                "it again."
            )
        if int(metadata["jaxleaf_format"]) > FORMAT_VERSION:
            raise UserError(f"A newer jaxleaf wrote {name}. Upgrade jaxleaf to open it.")
        self.classes = tuple(json.loads(metadata["classes"]))
        self.image_size = json.loads(metadata["image_size"])
        self.calibration = Calibration(**json.loads(metadata["calibration"]))
        self.drawn = json.loads(metadata["drawn"])

    def scores(self, images: Pixels) -> Scores:
        """The graph resizes, so these images may have any one size."""
        size = max(_PIXELS_IN_A_BATCH // self.image_size**2, 1)
        batches = (images[start : start + size] for start in range(0, len(images), size))
        parts = [self._session.run(Scores._fields, {INPUT: batch}) for batch in batches]
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))


def load_onnx(file: Path) -> OnnxModel:
    try:
        return OnnxModel(file.read_bytes(), str(file))
    except OSError as error:
        raise UserError(
            f"There is no model at {file}: {error.strerror}. Give a file that `export` wrote."
        ) from error


def metadata_of(model: Classifier) -> dict[str, str]:
    """All that a reader of the graph's outputs needs. Each value but the checksum is JSON."""
    values = {
        "jaxleaf_format": FORMAT_VERSION,
        "classes": model.classes,
        "unsure_below": model.calibration.unsure_below,
        "unknown_above": THRESHOLD,
        "calibration": model.calibration._asdict(),
        "image_size": model.image_size,
        "drawn": model.drawn,
    }
    return {key: json.dumps(value) for key, value in values.items()} | {"sha256": UNSIGNED}


def signed(content: bytes) -> bytes:
    """Puts a serialised model's checksum into its metadata, which comes last."""
    before, _, after = content.rpartition(UNSIGNED.encode())
    return before + checksum(content).encode() + after


def start_session(content: bytes, **settings: Any) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # what fails is raised too
    options.intra_op_num_threads = usable_cores()
    # Threads that wait by spinning would take the cores from those that decode photos.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(
        content, options, ["CPUExecutionProvider"], enable_fallback=False
    )
