"""The `model/` folder: all that prediction needs, with no pickle and no code."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Int8, UInt8
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.analysis.novelty import THRESHOLD, Novelty
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import read_json, replacing, write_json
from jaxleaf.core.runs import CONFIG, MODEL, PathLike
from jaxleaf.inference.heads import load_head
from jaxleaf.inference.loading import is_onnx
from jaxleaf.inference.model import Model

FORMAT_VERSION = 1

_DESCRIPTION = "model.json"
_WEIGHTS = "weights.safetensors"
_HEAD = "head.safetensors"
_NOVELTY = "novelty.safetensors"
_SEEN = "photos.safetensors"


class Seen(NamedTuple):
    """The photos of one side of a model's split, by which `evaluate` knows them again."""

    sha256: UInt8[np.ndarray, "photos 32"]
    signatures: Int8[np.ndarray, "photos 256"]  # these also match a resized or turned copy


def save_model(folder: Path, model: Model, seen: dict[str, Seen]) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "network": {"name": model.network_name, "options": model.options},
        "classes": model.classes,
        "preprocessing": {
            "image_size": model.image_size,
            "colour": "upright sRGB",
            "resize": "whole photo, antialiased bilinear",
            "range": [-1, 1],
        },
        "head": model.head.name if model.head else "softmax",
        "calibration": model.calibration._asdict(),
        "unknown_above": THRESHOLD if model.novelty else None,
        "augmentation": model.augmentation,
        "drawn": model.drawn,
    }
    photos = {side: arrays._asdict() for side, arrays in seen.items()}
    trees = {_WEIGHTS: model.variables, _SEEN: photos}
    if model.novelty:
        trees[_NOVELTY] = model.novelty._asdict()
    with replacing(folder) as draft:
        draft.mkdir()
        for name, tree in trees.items():
            flat = traverse_util.flatten_dict(tree, sep="/")
            (draft / name).write_bytes(safetensors.save(jax.tree.map(np.ascontiguousarray, flat)))
        if model.head:
            model.head.save(draft / _HEAD)
        checksums = {name: _checksum((draft / name).read_bytes()) for name in trees}
        write_json(draft / _DESCRIPTION, description | {"sha256": checksums})


def find_model(path: PathLike) -> Path:
    """Returns the model folder of a run, or the folder itself if it is one."""
    path = Path(path).expanduser()
    for folder in (path, path / MODEL):
        if (folder / _DESCRIPTION).is_file():
            return folder
    if is_onnx(path) and path.exists():
        raise UserError(f"{path} only serves to predict. Give the run folder that it came from.")
    if (path / "fold-1").is_dir():
        raise UserError(f"{path} holds a run for each fold. Give one, such as {path / 'fold-1'}.")
    if (path / CONFIG).is_file():
        raise UserError(f"{path} has no model yet. Run its train command again to finish it.")
    raise UserError(f"There is no model at {path}. Give a run folder, or its model/ folder.")


def load(path: PathLike) -> Model:
    """Opens a trained model: a run folder, or its `model/` folder."""
    folder = find_model(path)
    with _reading(folder / _DESCRIPTION):
        description = read_json(folder / _DESCRIPTION)
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(f"A newer jaxleaf wrote {folder}. Upgrade jaxleaf to open it.")
        network, head = description["network"], None
        if description["head"] != "softmax":
            head = load_head(folder / _HEAD)
        model = Model(
            network_name=network["name"],
            options=network["options"],
            classes=tuple(description["classes"]),
            image_size=description["preprocessing"]["image_size"],
            variables=_read_tree(folder / _WEIGHTS),
            head=head,
            calibration=Calibration(**description["calibration"]),
            novelty=description["unknown_above"] and Novelty(**_read_tree(folder / _NOVELTY)),
            augmentation=description["augmentation"],
            drawn=description["drawn"],
        )
        if not model.network.fits(model.variables, model.image_size):
            raise ValueError("it does not describe the weights beside it")
    return model


def load_seen(path: PathLike) -> dict[str, Seen]:
    """Returns the photos that trained a model, and those that validated it."""
    file = find_model(path) / _SEEN
    with _reading(file):
        return {side: Seen(**arrays) for side, arrays in _read_tree(file).items()}


def _read_tree(file: Path) -> dict:
    """Safetensors has no checksum, and damaged weights would answer without complaint."""
    with _reading(description := file.with_name(_DESCRIPTION)):
        checksums = dict(read_json(description)).get("sha256")  # the first models have none
    with _reading(file):
        content = file.read_bytes()
        if checksums and checksums[file.name] != _checksum(content):
            raise ValueError(f"its checksum is not the one in {_DESCRIPTION}")
        return traverse_util.unflatten_dict(safetensors.load(content), sep="/")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{file} is missing or damaged ({error}). Copy the whole model folder again."
        ) from error
