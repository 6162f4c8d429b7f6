"""The `model/` folder: all that prediction needs, with no pickle and no code."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util
from jaxtyping import Int8, UInt8
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.analysis.novelty import THRESHOLD, Novelty
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import checksum, replacing, write_bytes, write_json
from jaxleaf.core.runs import CONFIG, DESCRIPTION, MODEL, WEIGHTS, PathLike, is_onnx
from jaxleaf.inference.classifier import Classifier
from jaxleaf.inference.heads import HEADS
from jaxleaf.inference.model import Model, changed_code
from jaxleaf.models.registry import NETWORKS

FORMAT_VERSION = 1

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
        "probe_logits": model.probe_logits(),
    }
    photos = {side: arrays._asdict() for side, arrays in seen.items()}
    trees = {WEIGHTS: model.variables, _SEEN: photos}
    if model.novelty:
        trees[_NOVELTY] = model.novelty._asdict()
    if model.head:
        trees[_HEAD] = vars(model.head)
    with replacing(folder) as draft:
        draft.mkdir()
        checksums = {DESCRIPTION: _checksum_of(description)}
        for name, tree in trees.items():
            flat = traverse_util.flatten_dict(tree, sep="/")
            content = safetensors.save({key: np.asarray(x, order="C") for key, x in flat.items()})
            write_bytes(draft / name, content)
            checksums[name] = checksum(content)
        write_json(draft / DESCRIPTION, description | {"sha256": checksums})


def find_model(path: PathLike) -> Path:
    """Returns the model folder of a run, or the folder itself if it is one."""
    if isinstance(path, Classifier):
        raise UserError("This needs the path of a run folder, not a loaded model.")
    path = Path(path).expanduser()
    for folder in (path, path / MODEL):
        if (folder / DESCRIPTION).is_file():
            return folder
    if is_onnx(path) and path.exists():
        raise UserError(f"{path} only serves to predict. Give the run folder that it came from.")
    if (path / "fold-1").is_dir():
        raise UserError(f"{path} holds a run for each fold. Give one, such as {path / 'fold-1'}.")
    if (path / CONFIG).is_file():
        raise UserError(f"{path} has no model yet. Run its train command again to finish it.")
    raise UserError(
        f"There is no model at {path}. Give a run folder or its model/ folder; predict and serve "
        "also take an exported file, whose name must end in .onnx."
    )


def load(path: PathLike) -> Model:
    """Opens a trained model: a run folder, or its `model/` folder."""
    folder = find_model(path)
    description = read_description(folder)

    def read(name: str) -> dict:
        return _read_tree(folder / name, description)

    network, head = description["network"], description["head"]
    model = Model(
        network_name=network["name"],
        options=network["options"],
        classes=tuple(description["classes"]),
        image_size=description["preprocessing"]["image_size"],
        variables=read(WEIGHTS),
        head=None if head == "softmax" else HEADS[head](**read(_HEAD)),
        calibration=Calibration(**description["calibration"]),
        novelty=Novelty(**read(_NOVELTY)) if description["unknown_above"] else None,
        augmentation=description["augmentation"],
        drawn=description["drawn"],
    )
    if not model.network.fits(model.variables, model.image_size):
        raise changed_code(model.network_name)
    model.expect(description["probe_logits"])
    return model


def load_seen(path: PathLike) -> dict[str, Seen]:
    """Returns the photos that trained a model, and those that validated it."""
    folder = find_model(path)
    sides = _read_tree(folder / _SEEN, read_description(folder))
    return {side: Seen(**arrays) for side, arrays in sides.items()}


def read_description(folder: Path) -> dict[str, Any]:
    with _reading(folder / DESCRIPTION):
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(f"A newer jaxleaf wrote {folder}. Upgrade jaxleaf to open it.")
        if description["sha256"][DESCRIPTION] != _checksum_of(description):
            raise ValueError("it was changed after training, and no longer has its checksum")
    if (name := description["network"]["name"]) not in NETWORKS:
        raise UserError(
            f"{folder} needs the network {name!r}, which this jaxleaf lacks. Use the code that "
            "trained it, or `export` it there: an ONNX file needs no network's code."
        )
    return description


def _checksum_of(description: dict[str, Any]) -> str:
    """Of the values, so that other line ends or indents do no harm."""
    return checksum(json.dumps(description | {"sha256": None}, sort_keys=True).encode())


def _read_tree(file: Path, description: dict[str, Any]) -> dict:
    """Safetensors has no checksum, and damaged weights would answer without complaint."""
    with _reading(file):
        content = file.read_bytes()
        if description["sha256"][file.name] != checksum(content):
            raise ValueError(f"its checksum is not the one in {DESCRIPTION}")
        return traverse_util.unflatten_dict(safetensors.load(content), sep="/")


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{file} is missing or damaged ({error}). Copy the whole model folder again; or, in "
            "its run, delete that folder and repeat the train command."
        ) from error
