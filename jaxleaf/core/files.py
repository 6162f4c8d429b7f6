"""Writing files so that a crash leaves the old one or the new one, never half of one."""

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from jaxleaf.core.errors import DamagedFileError, UserError

# A spreadsheet runs a cell that starts with one of these; a leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path at which to write a file or a folder, which then takes `target`'s place.

    Each writer first clears the target's drafts, so a killed one's does not stay. Of two writers at
    once, the earlier therefore fails: their drafts' names differ, so it cannot take the other's.
    """
    drafts = target.with_name(drafts_of(target.name))
    _remove(drafts)
    drafts.mkdir(parents=True, exist_ok=True)
    draft = drafts / os.urandom(8).hex()
    try:
        yield draft
        if not draft.exists():
            raise UserError(f"Another process began to write {target} too. Choose another name.")
        if draft.is_dir():
            _remove(target)
        draft.replace(target)
    finally:
        _remove(draft)
        with contextlib.suppress(OSError):  # it may hold a later writer's draft
            drafts.rmdir()


def drafts_of(name: str) -> str:
    """The hidden folder in which a file of this name is written."""
    return f".{name}.partial"


def _remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def require_writable(folder: Path, flag: str) -> None:
    nearest = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"{nearest} is not a folder that can be written to. Choose another {flag}.")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8. A file name that is not valid Unicode keeps its bytes."""
    write_bytes(path, text.encode("utf-8", "surrogateescape"))


def json_text(value: Any, indent: int | None = None) -> str:
    """JSON must be Unicode, so a file name's other bytes are escaped. Python reads them back."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
    return text.encode("utf-8", "backslashreplace").decode()


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_text(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    with naming_damage(path):
        return json.loads(path.read_text("utf-8", "surrogateescape"))


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Around the use of a file of ours, which may not parse, or may lack an entry."""
    try:
        yield
    except DamagedFileError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DamagedFileError(
            f"{path} is damaged ({fault}). Put a copy back, or delete it and repeat the command "
            "that wrote it."
        ) from error


def guard_cell(cell: Any) -> Any:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguard_cell(cell: str) -> str:
    """The inverse of `guard_cell`, for reading back a table that jaxleaf wrote."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines: list[str] = []
    # Python 3.11 quotes a cell with "\r" only if lines end with one, as they do by default.
    writer = csv.writer(SimpleNamespace(write=lines.append))
    writer.writerows(map(guard_cell, row) for row in [header, *rows])
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write_text(path, csv_text(header, rows))
