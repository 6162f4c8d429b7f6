"""The files of a published model, from huggingface.co or from a local folder."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import say

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ADVICE = (
    "Give a name on huggingface.co such as facebook/dinov2-small, or a folder that holds "
    "config.json and model.safetensors."
)


def read_settings(weights: str) -> dict[str, Any]:
    file = find_file(weights, "config.json")
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error}). Delete it and fetch it again.") from error


def read_tensors(weights: str) -> dict[str, np.ndarray]:
    file = find_file(weights, "model.safetensors")
    try:
        return safetensors.numpy.load_file(file)
    except safetensors.SafetensorError as error:
        raise UserError(f"{file} is damaged ({error}). Delete it and fetch it again.") from error


def find_file(weights: str, name: str) -> Path:
    """A folder wins over a name. A file that was downloaded before needs no network."""
    folder = Path(weights).expanduser()
    if weights and folder.is_dir():
        if not (folder / name).is_file():
            raise UserError(f"{folder} has no {name}. {_ADVICE}")
        return folder / name
    if not _HUB_NAME.fullmatch(weights):
        raise UserError(f"There is no folder {weights!r}. {_ADVICE}")

    import huggingface_hub as hub

    try:
        if isinstance(kept := hub.try_to_load_from_cache(weights, name), str):
            return Path(kept)
        say(f"Downloading {name} of {weights} from huggingface.co.")
        return Path(hub.hf_hub_download(weights, name))
    except Exception as error:  # the client raises its HTTP library's kinds as well as its own
        raise UserError(
            f"{weights} is no folder, and huggingface.co did not give its {name} "
            f"({type(error).__name__}). Check the name, and the network connection, which the "
            f"first use needs. {_ADVICE}"
        ) from error
