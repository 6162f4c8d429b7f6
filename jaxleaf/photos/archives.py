"""Unpacks a zip into the cache, and nowhere else."""

import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from jaxleaf.core.cache import cache_folder
from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import progress_bar
from jaxleaf.photos.finding import is_litter
from jaxleaf.photos.making import discard, file_state, locked, make_once, short_hash

MAX_UNPACKED_BYTES = 500 * 10**9
MAX_MEMBERS = 2_000_000
MAX_EXPANSION = 100  # photos hardly compress; this applies once a zip unpacks to 1 GB


class DamagedZipError(UserError):
    """The zip's bytes are at fault, so another copy of it may do."""


def unpacked(archive: Path) -> Path:
    """Returns a folder in the cache with what a user's zip holds now."""
    folder = cache_folder("unpacked") / short_hash(str(archive))
    state = str(file_state(archive))

    def make(draft: Path) -> None:
        unpack(archive, draft)
        (draft / ".state").write_text(state)

    with locked(folder):
        stamp = folder / ".state"
        discard(folder, stale=not stamp.exists() or stamp.read_text() != state)
        return make_once(folder, make)


def unpack(archive: Path, folder: Path, wanted: Callable[[str], bool] = bool) -> None:
    """Writes the members whose names are `wanted` as plain files: a link is never made."""
    try:
        with _open_zip(archive) as zip_file:
            members = [
                (member, parts)
                for member in zip_file.infolist()
                if (parts := _parts(member, archive)) and wanted("/".join(parts))
            ]
            size = sum(member.file_size for member, _ in members)
            folder.mkdir()
            _check_size(archive, len(members), size, shutil.disk_usage(folder).free)
            with progress_bar("Unpacking", size, "B", unit_scale=True, delay=1) as bar:
                for member, parts in members:
                    # zipfile stops at the size that a member declares, so the check holds.
                    with (
                        zip_file.open(member) as source,
                        _unused(folder.joinpath(*parts)).open("xb") as target,
                    ):
                        shutil.copyfileobj(source, target)
                    bar.update(member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DamagedZipError(
            f"{archive} is damaged or incomplete ({error}). Copy or make the zip again."
        ) from error
    except (OSError, RuntimeError) as error:  # the latter: a password or an unknown compression
        raise UserError(
            f"Cannot unpack {archive} ({error}). Unpack it yourself, and give the folder."
        ) from error


def _open_zip(archive: Path) -> zipfile.ZipFile:
    try:  # macOS writes names in UTF-8 without the flag that says so
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def _parts(member: zipfile.ZipInfo, archive: Path) -> list[str]:
    """Returns a member's folders and file name, or nothing for a folder or litter."""
    name = member.filename.replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise UserError(
            f"{archive} holds '{name}', which points outside the zip. "
            "Make the zip again from the folder of photos."
        )
    if name.endswith("/") or any(map(is_litter, parts)):
        return []
    if member.flag_bits & 1:
        raise RuntimeError("it needs a password")
    return parts


def _check_size(archive: Path, count: int, size: int, free: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(10**9, MAX_EXPANSION * archive.stat().st_size))
    if size > limit or count > MAX_MEMBERS:
        raise UserError(
            f"{archive} would unpack to {size / 1e9:,.1f} GB in {count:,} files, past its "
            f"limit of {limit / 1e9:,.1f} GB and {MAX_MEMBERS:,} files. If it really holds photos, "
            "unpack it yourself and give the folder."
        )
    if size > free:
        raise UserError(
            f"{archive} needs {size / 1e9:,.1f} GB unpacked, and {free / 1e9:,.1f} GB are free. "
            "Make room, or set JAXLEAF_CACHE to a folder on a larger disk."
        )


def _unused(path: Path) -> Path:
    """Makes the file's folder. Two members may have one name, if only where case is ignored."""
    path.parent.mkdir(parents=True, exist_ok=True)
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem} ({number})")
    return candidate
