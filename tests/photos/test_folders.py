import os
import sys
from pathlib import Path

import pytest

from jaxleaf.core.errors import UserError
from jaxleaf.photos.finding import each_photo
from jaxleaf.photos.folders import list_folder
from jaxleaf.photos.names import class_key, natural_order


@pytest.mark.parametrize(
    "layout",
    [
        {"a/1.jpg": ("a", ""), "a/field 2/day 1/2.jpg": ("a", ""), "叶/3.jpg": ("叶", "")},
        {"wrap/again/a/1.jpg": ("a", ""), "wrap/again/b/2.jpg": ("b", "")},
        {"a/1.jpg": ("a", "")},
        {"a/1.jpg": ("a", ""), "a/2.jpg": ("a", ""), "a/day 1/3.jpg": ("a", "")},
        {"Train/a/1.jpg": ("a", "train"), "VAL/a/2.jpg": ("a", "validation")},
        {"valid/a/1.jpg": ("a", "validation"), "test_set/b/x/2.jpg": ("b", "test")},
        {"test/a/1.jpg": ("a", "test")},
        {"wrap/train/train/a/1.jpg": ("a", "train"), "wrap/test/a/2.jpg": ("a", "test")},
        {"a/train/1.jpg": ("a", "train"), "b/test/2.jpg": ("b", "test")},
        {"a/train/1.jpg": ("a", "train"), "b/test/2.jpg": ("b", "test"), "a/stray.jpg": None},
        {"train_images/a/1.jpg": ("a", "train"), "test_images/a/2.jpg": ("a", "test")},
        {"01/1.jpg": ("01", ""), "1/2.jpg": ("1", ""), "NA/3.jpg": ("NA", "")},
        {"a/1.jpg": ("a", ""), "b/2.jpg": ("b", ""), "loose.jpg": None},
        {"wrap/a/1.jpg": ("a", ""), "wrap/b/2.jpg": ("b", ""), "wrap/3.jpg": None, "4.jpg": None},
        {"train/a/1.jpg": ("a", "train"), "test/2.jpg": None, "extra/a/3.jpg": None},
    ],
)
def test_layouts(tree, layout):
    root = tree(*layout)
    listing = list_folder(root)
    found = {photo.path: (photo.label, photo.split) for photo in listing.photos}
    found |= {file.path: None for file in listing.left_out}
    assert found == {str(root / name): meaning for name, meaning in layout.items()}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no photos"),
        (["1.jpg", "2.jpg"], "have no classes"),
        (["train/1.jpg", "test/2.jpg"], "have no classes"),
        (["set/train/a/1.jpg", "examples/2.jpg"], "'examples' has no split folders"),
        (["rust/1.jpg", "test/rust/2.jpg"], "'test' is named like a split but 'rust'"),
    ],
)
def test_unclear_layouts_are_refused(tree, names, message):
    with pytest.raises(UserError, match=message):
        list_folder(tree(*names))


def test_a_class_folder_without_photos_is_mentioned(tree, capsys):
    root = tree("a/1.jpg", "b/2.jpg")
    (root / "mildew").mkdir()
    list_folder(root)
    assert capsys.readouterr().err == f"{root / 'mildew'} holds no photos, so it adds no class.\n"


def test_spellings_of_a_class_are_joined_under_the_commonest(tree):
    names = ["train/Br\u00fbl\u00e9/1.jpg", "test/Bru\u0302le\u0301 /2.jpg", "val/BRÛLÉ/3.jpg"]
    assert {photo.label for photo in list_folder(tree(*names)).photos} == {"Br\u00fbl\u00e9"}
    assert class_key(" Ｒust") == class_key("rust") != class_key("rusts")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_folder_name_in_another_encoding_gives_a_printable_class(tree):
    (photo,) = list_folder(tree(os.fsdecode(b"br\xfbl/1.jpg"))).photos
    assert photo.label == r"br\xfbl"
    assert Path(photo.path).exists()


def test_natural_order():
    ordered = ("1", "2", "10", "a9", "a10", "b", "C")
    assert natural_order(sorted(ordered)) == ordered


def test_photos_are_found_by_name_or_content_and_litter_is_not(tree):
    photos = ["a/UPPER.JPG", "a/b.jfif", "a/broken.jpg", "a/c.jpg?w=3", "a/no suffix", "a/r.CR3"]
    litter = ["__MACOSX/a/1.jpg", "a/._1.jpg", "a/.ipynb_checkpoints/1.jpg", "a/@eaDir/1.jpg"]
    litter += ["a/1.heatmap.jpg", "runs/scale-leafnet/steps.plot.png"]
    root = tree(*photos, *litter, "runs/mine/plot.png", "runs/study/plot.png")
    for name in ["a/broken.jpg", "a/r.CR3", "a/notes.txt", "a/Thumbs.db"]:
        (root / name).write_text("BM is how a bitmap begins")
    for name in ["config.json", "split.csv"]:
        (root / "runs/mine" / name).touch()
    (root / "runs/study/config.json").write_text('{"config": {}, "data": {"fingerprint": "0"}}')
    (root / "a/config.json").write_text('{"camera": 1}')
    os.mkfifo(root / "a/pipe.jpg")
    assert list(each_photo(root)) == [str(root / name) for name in photos]


def test_links_are_followed_but_not_in_circles(tree):
    root = tree("set/a/1.jpg", "elsewhere/2.jpg") / "set"
    (root / "b").symlink_to("../elsewhere")
    (root / "a/3.jpg").symlink_to("../../elsewhere/2.jpg")
    (root / "a/up").symlink_to("..")
    (root / "a/further up").symlink_to("../..")
    (root / "a/unplugged").symlink_to("nowhere")
    (root / "a/itself").symlink_to("itself")
    found = [str(Path(path).relative_to(root)) for path in each_photo(root)]
    assert found == ["a/1.jpg", "a/3.jpg", "a/itself", "a/unplugged", "b/2.jpg"]


def test_files_are_taken_as_given(tree, monkeypatch):
    monkeypatch.chdir(tree("z.txt", "a/1.jpg"))
    assert list(each_photo(["z.txt", "a"])) == ["z.txt", "a/1.jpg"]
    for missing in ["gone", ""]:
        with pytest.raises(UserError, match=f"no file or folder '{missing}'"):
            list(each_photo(missing))
