import os
import sys
import unicodedata

import openpyxl
import pytest

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_csv
from jaxleaf.photos.records import LabelledPhoto
from jaxleaf.photos.sources import list_source
from jaxleaf.photos.tables import COLUMNS

ROWS = [
    ("plot 1/brûlée.jpg", "brûlure", "1", "train"),
    ("b.jpg", "NA", "1", "validation"),
    ("c.jpg", "01", "", "test"),
    ("d.jpg", "10", "2", ""),
]
CLEAN = "".join(",".join(row) + "\n" for row in [COLUMNS, *ROWS])


@pytest.fixture
def root(tree):
    return tree(*(row[0] for row in ROWS))


@pytest.fixture
def expected(root):
    return tuple(LabelledPhoto(str(root / path), *rest) for path, *rest in ROWS)


def read(root, content):
    (root / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return list_source(root / "labels.csv")


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "other case": CLEAN.replace("path,label", " Path ,LABEL").replace("validation", "Val"),
    "title": '"Leaves, 2024; scored\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join(";".join(f'"{cell}"' for cell in row) + "\n" for row in [COLUMNS, *ROWS]),
    "more columns": "".join(
        f'"a\nnote",{line},\n'.replace('\nnote",path', '",path') for line in CLEAN.splitlines()
    ),
    "short row": CLEAN.replace("2,\n", "2"),
    "pasted twice": CLEAN + CLEAN.replace("b.jpg", "./b.jpg"),
    "padded with NUL": CLEAN.replace("NA", "NA\0"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(root, expected, form):
    listing = read(root, SAVED_AS[form])
    assert (listing.photos, listing.left_out) == (expected, ())


def test_xlsx_with_numbers_merged_cells_and_other_sheets(root, expected):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet()
    for row in [["Title"], [], COLUMNS, *ROWS]:
        sheet.append(row)
    sheet["B7"], sheet["C4"] = 10, 1.0
    sheet.merge_cells("C4:C5")
    book.save(root / "labels.xlsx")
    assert list_source(root / "labels.xlsx").photos == expected

    book.copy_worksheet(sheet)
    book.save(root / "labels.xlsx")
    with pytest.raises(UserError, match="both in sheet"):
        list_source(root / "labels.xlsx")


def test_a_runs_split_is_a_source(tree):
    names = ["a,1.jpg", 'b "2".jpg', "c\\3.jpg", "d .jpg "]
    if sys.platform == "linux":
        names[0] = os.fsdecode(b"a,\xfb.jpg")
    root = tree(*names)
    rows = [
        (str(root / n), label, "-1", "test")
        for n, label in zip(names, ["=A1", "'+", "叶", "@"], strict=True)
    ]
    write_csv(root / "run/split.csv", COLUMNS, rows)
    (root / "run/config.json").write_text("{}")
    assert list_source(root / "run/split.csv").photos == tuple(LabelledPhoto(*row) for row in rows)


@pytest.mark.parametrize("label", ["锈病", "≥5%", "✓", "€"])
def test_utf8_is_never_taken_for_a_windows_encoding(root, label):
    listing = read(root, f"path,label\nb.jpg,healthy\nc.jpg,{label}\n")
    assert [photo.label for photo in listing.photos] == ["healthy", label]


def test_a_windows_table_that_looks_like_a_runs_split(root):
    content = f"path,label,group,split\n{root}/b.jpg,brûlure,pré 1,\n{root}/c.jpg,brûlure,pré 2,\n"
    assert [p.group for p in read(root, content.encode("cp1252")).photos] == ["pré 1", "pré 2"]


def test_rows_without_a_label_are_reported(root):
    (file,) = read(root, CLEAN.replace("NA", "")).left_out
    assert (file.path, file.reason) == (str(root / "b.jpg"), "row 3 of the table gives it no label")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        ("file,class\nb.jpg,a\n", "no header row with the columns 'path' and 'label'"),
        ("path,label,confidence,status\nb.jpg,a,0.9,ok\n", "a model's answers"),
        ("path,label\n", "lists no labelled photos"),
        ("path,label,Label\nb.jpg,a,b\n", "two columns named 'label'"),
        ("path,label\nb.jpg,a\n,b\n", "row 3 has no valid path"),
        ("path,label\nb.jpg,spot, early\n", "row 2 has more cells"),
        ('path,label\nb.jpg,"a\nc.jpg,b\n', "row 2 is not valid CSV"),
        ("Title\npath,label,split\nb.jpg,a,holdout\n", "row 3: 'holdout' is not a split"),
        ("path,label\nb.jpg,a\nc.jpg,a\nb.jpg,b\n", "row 4 .* than row 2"),
        ("path,label\nC:\\leaves\\b.jpg,a\n", "None of the photos .* row 2"),
        ("path,label\nb.jpg,ржавчина\nc.jpg,здоровый\n".encode("cp1251"), "CSV UTF-8"),
    ],
)
def test_unclear_tables_are_refused(root, content, message):
    with pytest.raises(UserError, match=message):
        read(root, content)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "Save it again"), ("a.xls", "does not read"), ("a.png", "single photo")],
)
def test_other_files_are_refused(tmp_path, name, message):
    (tmp_path / name).write_text("something else")
    with pytest.raises(UserError, match=message):
        list_source(tmp_path / name)
