"""The run folder: its name, and who may write to it."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxleaf.core.config import flatten
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import drafts_of, read_json, require_writable

PathLike = str | os.PathLike[str]

CONFIG = "config.json"
SPLIT = "split.csv"
MODEL = "model"
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"  # in the model's folder
PREDICTIONS = "predictions.csv"
MARKS = "marks.csv"  # each test photo's hash, group and result, for reports and comparisons
REPORT = "report.html"
LEFT_OUT = "left_out.csv"
METRICS = "metrics.json"  # written after the model and the predictions, so it marks a finished run
LOCK = ".lock"
WRITTEN_BY_TRAIN = {
    CONFIG, SPLIT, MODEL, PREDICTIONS, MARKS, LEFT_OUT, METRICS, REPORT, "checkpoints",
}  # fmt: skip

# Where the photos and the parent model lie, and how photos reach the devices, changes no result.
_INCIDENTAL = {
    "init_from",
    "data.source",
    "data.more_sources",
    "data.loading",
    "steps_per_dispatch",
}


def _identity(description: dict[str, Any]) -> dict[str, Any]:
    """What makes two runs the same, out of a `config.json`."""
    fields = flatten(json.loads(json.dumps(description["config"])))  # as stored: no tuples
    return {
        **{name: value for name, value in fields if name not in _INCIDENTAL},
        "the photos' fingerprint": description["data"]["fingerprint"],
        "the weights of init_from": description.get("parent"),
        "the fold": description.get("fold"),
    }


def _stored_identity(folder: Path) -> dict[str, Any] | None:
    try:
        return _identity(read_json(folder / CONFIG))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def default_run_folder(description: dict[str, Any]) -> Path:
    """Names a folder so that the same command finds it again, and any change starts another."""
    digest = hashlib.sha256(json.dumps(_identity(description), sort_keys=True).encode()).hexdigest()
    name = f"{description['config']['name']}-{description['data']['name']}-{digest[:8]}"
    return Path("runs", name)


@contextlib.contextmanager
def claimed(folder: Path, flag: str = "--workdir") -> Iterator[None]:
    """Holds a run folder against other processes. The system lets go if this one is killed."""
    is_new = not folder.exists()
    if not (is_new or is_run(folder) or _is_empty(folder)):
        raise UserError(f"{folder} holds something other than a run. Choose a new {flag}.")
    if (folder / METRICS).is_file() and not os.access(folder, os.W_OK):
        yield  # a finished run is only read
        return
    require_writable(folder, flag)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"{folder} is busy: another process is training in it. "
            f"Wait for that one, or choose another {flag}."
        ) from None
    try:
        yield
    finally:
        if is_new and [path.name for path in folder.iterdir()] == [LOCK]:
            (folder / LOCK).unlink()  # a run that never began leaves nothing behind
            folder.rmdir()
        lock.release()


def _is_empty(folder: Path) -> bool:
    harmless = {LOCK, drafts_of(CONFIG), ".DS_Store"}
    return folder.is_dir() and all(path.name in harmless for path in folder.iterdir())


def require_same_run(folder: Path, description: dict[str, Any], flag: str = "--workdir") -> None:
    """Refuses a folder that holds a run of another config, or of other photos."""
    if not (stored := _stored_identity(folder)):
        raise UserError(f"{folder / CONFIG} does not describe a jaxleaf run. Choose a new {flag}.")
    wanted = _identity(description)
    changes = [
        f"{name} is {stored.get(name)!r:.20} there and {wanted.get(name)!r:.20} here"
        for name in wanted | stored
        if stored.get(name) != wanted.get(name)
    ]
    if changes:
        raise UserError(
            f"{folder} holds another run: {'; '.join(changes[:3])}. Choose a new {flag}."
        )


def is_run(folder: Path) -> bool:
    """Whether `train` or `reproduce` wrote this folder. Other programs write a config.json too."""
    if not (folder / CONFIG).is_file():
        return False
    return (folder / SPLIT).exists() or bool(_stored_identity(folder))


def is_onnx(path: PathLike) -> bool:
    path = Path(path).expanduser()
    return path.suffix.lower() == ".onnx" and not path.is_dir()
