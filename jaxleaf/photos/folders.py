"""Finds the photos in a folder, and reads their classes and splits from its layout."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import say
from jaxleaf.photos.names import split_named, unify_labels
from jaxleaf.photos.reader import looks_like_photo
from jaxleaf.photos.records import LabelledPhoto, LeftOut, Listing

HEATMAP_SUFFIX = ".heatmap.jpg"  # these are no photos, even where they lie among some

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


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Returns each file as it was given and, in a folder's place, its photos in sorted order."""
    return [Path(path) for path in each_photo(paths)]


def each_photo(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Yields `find_photos`' paths, and holds only the listings of the folders that it is in."""
    for given in paths:
        path = Path(given).expanduser()
        if not os.fspath(given) or not os.path.lexists(path):
            raise UserError(f"There is no file or folder '{given}'. Check its spelling.")
        for parts in _walk(path) if path.is_dir() else [()]:
            yield str(path.joinpath(*parts))


def list_folder(folder: Path, shown_as: str = "") -> Listing:
    """Lists a folder of class folders, with or without split folders above them.

    `shown_as` is what messages call the folder, when it is an unpacked zip.
    """
    shown_as = shown_as or str(folder)
    files = list(_walk(folder))
    if not files:
        raise UserError(
            f"There are no photos in {shown_as}. Put them in one folder for each class, "
            "such as healthy/ and rust/."
        )
    wrappers = _wrappers(files)
    split_depth = _split_depth(_inside(files, wrappers), shown_as)

    photos, left_out = [], []
    for parts in files:
        path = str(folder.joinpath(*parts))
        folders = list(parts[len(wrappers) : -1]) if parts[: len(wrappers)] == wrappers else []
        split = ""
        if folders and split_depth is not None:
            split = split_named(folders.pop(split_depth)) if len(folders) > split_depth else ""
            if not split:
                left_out.append(LeftOut(path, "it is not in a train, validation or test folder"))
                continue
            if folders and split_named(folders[0]) == split:  # train/train/, as unzipping leaves it
                del folders[0]
        if folders and folders[0].strip():
            photos.append(LabelledPhoto(path, folders[0], split=split))
        else:
            left_out.append(LeftOut(path, "it is not in a class folder"))
    if not photos:
        raise UserError(
            f"The photos in {shown_as} have no classes. Put them in one folder for each class, "
            "such as healthy/ and rust/, or give a table with the columns path and label."
        )
    root = folder.joinpath(*wrappers)
    _mention_empty_classes(root, _inside(files, wrappers), in_splits=split_depth == 0)
    return Listing(str(root), unify_labels(photos), tuple(left_out))


def _mention_empty_classes(root: Path, files: list[Parts], in_splits: bool) -> None:
    filled = {parts[: 1 + in_splits] for parts in files}
    for path in sorted(root.glob("*/*" if in_splits else "*")):
        parts = path.relative_to(root).parts
        if parts not in filled and path.is_dir() and not any(map(is_litter, parts)):
            say(f"{path} holds no photos, so it adds no class.")


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was put there by an operating system."""
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Parts]:
    """Yields the photos in sorted order. Links are followed, unless they lead back up."""
    real = folder.resolve()
    if any(visited.is_relative_to(real) for visited in above):
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Make it readable.") from error
    if above and {"config.json", "split.csv"} <= {entry.name for entry in entries}:
        return  # a run that was started from inside the photos' folder: its plots are no class
    for entry in entries:
        if is_litter(entry.name) or entry.name.endswith(HEATMAP_SUFFIX):
            continue
        if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
            yield (entry.name,)  # a broken link may stand for photos, so it is reported
        elif entry.is_dir():
            yield from ((entry.name, *parts) for parts in _walk(Path(entry), (*above, real)))
        elif entry.is_file() and looks_like_photo(entry.path):
            yield (entry.name,)


def _inside(files: list[Parts], folders: Parts) -> list[Parts]:
    return [parts[len(folders) :] for parts in files if parts[: len(folders)] == folders]


def _wrappers(files: list[Parts]) -> Parts:
    """Returns the folders that only wrap the dataset.

    A lone folder is a wrapper if most of its photos are in subfolders. Otherwise it is a class.
    """
    nested = [parts for parts in files if len(parts) > 1]
    tops = {parts[0] for parts in nested}
    if len(tops) != 1 or split_named(top := tops.pop()):
        return ()
    if 2 * sum(len(parts) > 2 for parts in nested) <= len(nested):
        return ()
    return (top, *_wrappers(_inside(files, (top,))))


def _split_depth(files: list[Parts], shown_as: str) -> int | None:
    """Returns 0 for train/rust/, 1 for rust/train/, and None if there are no split folders."""
    folders = {parts[:-1] for parts in files if len(parts) > 1}
    tops = {parts[0] for parts in folders}
    splits = {top for top in tops if split_named(top)}
    if not splits:
        inner = {parts for parts in folders if len(parts) > 1 and split_named(parts[1])}
        if not inner:
            return None
        if unsplit := tops - {parts[0] for parts in inner}:
            raise UserError(
                f"In {shown_as}, '{'/'.join(min(inner)[:2])}' is named like a split, but "
                f"'{min(unsplit)}' has no split folders. Give the folder that holds only your "
                "classes or splits, and lay out all classes alike."
            )
        return 1
    if splits == tops or any(split_named(f[0]) == "train" and len(f) > 1 for f in folders):
        return 0
    raise UserError(
        f"In {shown_as}, '{min(splits)}' is named like a split but '{min(tops - splits)}' like a "
        f"class. Put the class folders inside a train folder, or rename '{min(splits)}'."
    )
