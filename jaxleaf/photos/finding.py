"""Finds the photos in what a user gives: one photo or many, and folders of them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.outputs import HEATMAP_SUFFIX, PLOT_SUFFIX
from jaxleaf.photos.reader import is_photo_file, looks_like_photo

_SYSTEM_FOLDERS = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "#recycle",
    "$recycle.bin",
    "system volume information",
    "lost+found",
}

Parts = tuple[str, ...]  # a photo's folders below some root, then its file name

_A_MODEL = "a model, not photos. Give one model at a time, and then the photos"
_NO_PHOTOS = {
    ".zip": "a zip. Unpack it, and give the folder",
    ".onnx": _A_MODEL,
    **dict.fromkeys(
        [".csv", ".tsv", ".xlsx"], "a table. Give the photos' folder, or score it with `evaluate`"
    ),
}


def one_or_many(photos: Any) -> Iterable[Any]:
    """A file or an array is one photo, although it can be iterated."""
    is_one = is_photo_file(photos) or getattr(photos, "ndim", None) in (2, 3)
    return [photos] if is_one or not isinstance(photos, Iterable) else photos


def each_photo(photos: Any) -> Iterator[Any]:
    """Yields each photo, a path as text, and in a folder's place its photos in sorted order.

    It holds only the listings of the folders that it is in.
    """
    last, found = None, False
    for last in one_or_many(photos):
        for photo in _photos_at(last) if isinstance(last, str | os.PathLike) else [last]:
            found = True
            yield photo
    if last is not None and not found:
        raise UserError(f"There are no photos in {last}. Name photos, or folders that hold some.")


def _photos_at(given: runs.PathLike) -> Iterable[str]:
    path = Path(given).expanduser()
    if not os.fspath(given) or not os.path.lexists(path):
        raise UserError(f"There is no file or folder '{given}'. Check its spelling.")
    if not path.is_dir():
        if mistake := _NO_PHOTOS.get(path.suffix.lower()):
            raise UserError(f"{path} is {mistake}.")
        return [str(path)]
    if runs.is_run(path) or (path / runs.WEIGHTS).is_file():
        raise UserError(f"{path} holds {_A_MODEL}.")
    return (str(path.joinpath(*parts)) for parts in walk(path))


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was put there by an operating system."""
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Parts]:
    """Yields the photos in sorted order. Links are followed, unless they lead back up."""
    real = folder.resolve()
    if any(visited.is_relative_to(real) for visited in above):
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Make it readable.") from error
    if above and runs.is_run(folder):
        return  # a run that was started from inside the photos' folder: its plots are no class
    for entry in entries:
        if is_litter(entry.name) or entry.name.endswith((HEATMAP_SUFFIX, PLOT_SUFFIX)):
            continue
        if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
            yield (entry.name,)  # a broken link may stand for photos, so it is reported
        elif entry.is_dir():
            yield from ((entry.name, *parts) for parts in walk(Path(entry), (*above, real)))
        elif entry.is_file() and looks_like_photo(entry.path):
            yield (entry.name,)
