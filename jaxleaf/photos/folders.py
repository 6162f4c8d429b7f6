"""Reads the classes and splits of a folder's photos from its layout."""

from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import say
from jaxleaf.photos.finding import Parts, is_litter, walk
from jaxleaf.photos.names import split_named, unify_labels
from jaxleaf.photos.records import LabelledPhoto, LeftOut, Listing


def list_folder(folder: Path, shown_as: str = "") -> Listing:
    """Lists a folder of class folders, with or without split folders above them.

    `shown_as` is what messages call the folder, when it is an unpacked zip.
    """
    shown_as = shown_as or str(folder)
    files = list(walk(folder))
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
