"""Reads a label table, CSV or xlsx: `path` and `label`, and optionally `group` and `split`."""

import contextlib
import csv
import functools
import io
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import charset_normalizer

from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import unguard_cell
from jaxleaf.photos.names import class_key, split_named, unify_labels
from jaxleaf.photos.records import LabelledPhoto, LeftOut, Listing

COLUMNS = ("path", "label", "group", "split")
MAX_TABLE_BYTES = 200 * 10**6  # about a million rows

Rows = Iterator[tuple[int, list[str]]]  # with the numbers that a spreadsheet shows


def list_table(table: Path) -> Listing:
    """Lists a table's photos. Relative paths start from the table's folder."""
    photos: dict[str, tuple[int, LabelledPhoto]] = {}
    left_out = []
    for number, row in _records(table):
        where = f"{table}, row {number}"
        if not row["path"].strip() or "\0" in row["path"]:
            raise UserError(f"{where} has no valid path. Fill it in, or delete the row.")
        path = _locate(row["path"], str(table.parent))
        split = split_named(row["split"])
        if row["split"].strip() and not split:
            raise UserError(
                f"{where}: '{row['split']}' is not a split. Write train, validation or test."
            )
        if not row["label"].strip():
            left_out.append(LeftOut(path, f"row {number} of the table gives it no label"))
            continue
        photo = LabelledPhoto(path, row["label"], _group(row["group"]), split)
        first_number, first = photos.setdefault(path, (number, photo))
        if first is not photo and _meaning(first) != _meaning(photo):
            raise UserError(
                f"{where} gives {row['path']} another label, group or split than row "
                f"{first_number} does. Keep one of the two rows."
            )
    if not photos:
        raise UserError(f"{table} lists no labelled photos. Add a row with a path and a label.")
    if not any(map(os.path.isfile, photos)):
        number, photo = next(iter(photos.values()))
        raise UserError(
            f"None of the photos in {table} exists: row {number} leads to {photo.path}. "
            "Write each path in full, or starting from the table's folder."
        )
    # Not the table's folder: a run's split.csv lies far from its photos.
    root = os.path.commonpath({path.rpartition(os.sep)[0] or os.sep for path in photos})
    return Listing(root, unify_labels([photo for _, photo in photos.values()]), tuple(left_out))


def _meaning(photo: LabelledPhoto) -> tuple[str, str, str]:
    return class_key(photo.label), photo.group, photo.split


def _group(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip()


def _locate(cell: str, folder: str) -> str:
    """Returns the absolute path. Windows and macOS may have spelled it in their own ways."""
    # os.path, because pathlib would take most of the time that a large table needs.
    if os.path.isfile(as_written := os.path.join(folder, cell)) and ".." not in cell:  # noqa: PTH113, PTH118
        return os.path.normpath(as_written)
    tidy = cell.strip().replace("\\", "/")
    spellings = [cell, tidy, *(unicodedata.normalize(form, tidy) for form in ("NFC", "NFD"))]
    paths = [Path(folder, spelling) for spelling in spellings]
    path = next(filter(os.path.isfile, paths), paths[1])
    # After a link, ".." is not the folder that the text suggests.
    return str(path.parent.resolve() / path.name if ".." in path.parts else path)


def _records(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields the rows below the header that are not empty, by column name."""
    if table.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(
            f"{table} is too large for a label table (over {MAX_TABLE_BYTES // 10**6} MB). "
            "Give a folder, a zip, or a CSV or xlsx table."
        )
    readings = (
        _sheets(table) if table.suffix.lower() in (".xlsx", ".xlsm") else _csv_readings(table)
    )
    headed = [(name, header, rows) for name, rows in readings if (header := _find_header(rows))]
    if not headed:
        raise UserError(
            f"{table} has no header row with the columns 'path' and 'label'. Name the columns so, "
            "and save the table as CSV or xlsx."
        )
    if len(headed) > 1:
        raise UserError(
            f"{table} has a label table both in {headed[0][0]} and in {headed[1][0]}. Keep one."
        )
    _, header, rows = headed[0]
    if twice := [column for column in COLUMNS if header.count(column) > 1]:
        raise UserError(f"{table} has two columns named '{twice[0]}'. Rename or delete one.")
    if {"confidence", "status"} <= set(header):
        raise UserError(
            f"{table} holds a model's answers, not true labels. Once you have checked its labels, "
            "delete the columns 'confidence' and 'status'."
        )
    places = {column: header.index(column) for column in COLUMNS if column in header}
    for number, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{table}, row {number} has more cells than the header. Put quotes around a "
                "cell that holds a comma or a semicolon, or give the extra column a name."
            )
        cells += [""] * (len(header) - len(cells))
        row = {column: unguard_cell(cells[place]) for column, place in places.items()}
        if "".join(row.values()).strip() and not _is_header(row.values()):  # of a table pasted on
            yield number, dict.fromkeys(COLUMNS, "") | row


def _is_header(cells: Iterable[str]) -> bool:
    return {"path", "label"} <= set(map(class_key, cells))


def _find_header(rows: Rows) -> list[str]:
    """Consumes the rows up to the header, which a title and notes may precede."""
    for number, cells in rows:
        if _is_header(cells):
            return [class_key(cell) for cell in cells]
        if number >= 100:
            break
    return []


def _csv_readings(table: Path) -> Iterator[tuple[str, Rows]]:
    """Yields the file as read with each separator. Only the right one finds the header."""
    text = _decode(table)
    for name, separator in {"commas": ",", "semicolons": ";", "tabs": "\t"}.items():
        yield name, _csv_rows(text, separator, table)


def _decode(table: Path) -> str:
    data = table.read_bytes()
    is_ours = table.name == runs.SPLIT and runs.is_run(table.parent)  # it keeps any name's bytes
    with contextlib.suppress(UnicodeDecodeError):  # the detector may take UTF-8 for Windows-1252
        return data.decode("utf-8-sig", "surrogateescape" if is_ours else "strict")
    if match := charset_normalizer.from_bytes(data, cp_isolation=["utf_16", "cp1252"]).best():
        return str(match)
    raise UserError(f"{table} is not a readable table. Save it as CSV UTF-8 or xlsx.")


def _csv_rows(text: str, separator: str, table: Path) -> Rows:
    read = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)
    lines = io.StringIO(text, newline="")
    number = 0
    try:
        for number, line in enumerate(lines, start=1):  # a title need not be valid CSV
            cells = next(read([line]))
            yield number, cells
            if _is_header(cells):
                break
        for cells in read(lines, strict=True):  # or an open quote would swallow the rows below it
            number += 1
            yield number, cells
    except csv.Error as error:
        raise UserError(
            f"{table}, row {number + 1} is not valid CSV ({error}). Check its quotes."
        ) from error


def _sheets(table: Path) -> list[tuple[str, Rows]]:
    import openpyxl  # slow to import

    try:
        book = openpyxl.load_workbook(table, data_only=True)
    except Exception as error:  # whatever the zip and XML readers raise
        raise UserError(f"Cannot read {table} ({error}). Save it again as xlsx or CSV.") from error
    sheets: list[tuple[str, Rows]] = []
    for sheet in book.worksheets:
        rows = [list(map(_text, row)) for row in sheet.values]
        for merged in sheet.merged_cells.ranges:  # the value of each row that it spans
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        sheets.append((f"sheet '{sheet.title}'", enumerate(rows, start=1)))
    return sheets


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
