import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from jaxleaf.core.files import read_json, write_csv
from jaxleaf.data import duplicates
from jaxleaf.data.dataset import open_dataset
from jaxleaf.data.duplicates import find_copies
from jaxleaf.data.landmarks import likeness, pack
from jaxleaf.data.signatures import match_signatures, sign_photos
from jaxleaf.data.splits import split_dataset
from jaxleaf.photos.records import SPLITS

IN_PLACE = {
    "mirrored": ImageOps.mirror,
    "turned": lambda photo: photo.rotate(90, expand=True),
    "resized": lambda photo: photo.reduce(2),
    "recompressed": lambda photo: photo,
    "brightened": lambda photo: ImageEnhance.Brightness(photo).enhance(1.3),
    "greyed": ImageOps.grayscale,
}
MOVED = {
    "cropped": lambda photo: photo.crop((20, 15, 180, 135)),
    "shifted": lambda photo: photo.rotate(0, translate=(20, -15)),
    "tilted": lambda photo: photo.rotate(10, Image.Resampling.BICUBIC, fillcolor="white"),
}


def lookalike(seed):
    """The same outline and colours every time: only the mottling differs."""
    noise = np.random.default_rng(seed).normal(0, 14, (24, 32, 1))
    leaf, ground = (
        Image.fromarray((noise * depth + colour).clip(0, 255).astype(np.uint8)).resize((200, 150))
        for depth, colour in [(1, (70, 120, 60)), (0.2, (160, 150, 160))]
    )
    outline = Image.new("L", leaf.size)
    ImageDraw.Draw(outline).polygon([(100, 15), (160, 80), (120, 135), (50, 110), (55, 60)], 255)
    return Image.composite(leaf, ground, outline)


def open_pictures(folder, pictures):
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / name, quality=35 if "recompressed" in name else 90)
    return open_dataset(folder, 64)


def sets_of(dataset):
    names, copies = np.array([photo.name for photo in dataset.photos]), find_copies(dataset)
    return {frozenset(names[copies == n].tolist()) for n in copies if (copies == n).sum() > 1}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    pictures = {f"{'ab'[i % 2]}/{i}.jpg": lookalike(i) for i in range(80)}
    pairs = set()
    for i, (kind, edit) in enumerate([*(IN_PLACE | MOVED).items()] * 3):
        original, copy = f"{'ab'[i % 2]}/{i}.jpg", f"{'ab'[i % 2]}/{kind}{i}.jpg"
        pictures[copy] = edit(pictures[original])
        pairs.add(frozenset([original, copy]))
    return open_pictures(tmp_path_factory.mktemp("planted"), pictures), pairs


def test_every_kind_of_copy_is_found_and_no_lookalike(planted):
    dataset, pairs = planted
    assert sets_of(dataset) == pairs


def test_a_second_search_is_read_from_the_cache(planted, monkeypatch):
    dataset, pairs = planted
    find_copies(dataset)
    monkeypatch.delattr(duplicates, "_search")
    assert sets_of(dataset) == pairs


@pytest.mark.parametrize("damage", ["", "[0, 1", "[0, 1]", "{}"])
def test_a_damaged_cache_is_made_again(planted, cache, damage):
    dataset, _ = planted
    copies = find_copies(dataset).tolist()
    (file,) = cache.glob(f"copies/{dataset.fingerprint}*.json")
    file.write_text(damage)
    assert find_copies(dataset).tolist() == read_json(file) == copies


def test_many_copies_of_one_photo_make_one_set(tmp_path):
    pictures = {
        f"a/{first}-{second}.jpg": edit(move(lookalike(0)))
        for first, move in (MOVED | {"whole": lambda photo: photo}).items()
        for second, edit in IN_PLACE.items()
    }
    assert sets_of(open_pictures(tmp_path, pictures)) == {frozenset(pictures)}


def test_blank_pictures_are_copies_only_when_their_files_are_equal(tmp_path):
    pictures = {f"a/{level}.png": Image.new("L", (90, 90), level) for level in (0, 1, 128, 255)}
    for i, direction in enumerate([(1, 0), (0, 1), (1, 1)]):
        slope = np.tensordot(direction, np.mgrid[:90, :90], 1) + 40
        pictures[f"a/slope{i}.jpg"] = Image.fromarray(slope.astype(np.uint8))
    dataset = open_pictures(tmp_path, pictures | {"a/twin.png": pictures["a/0.png"]})
    assert sets_of(dataset) == {frozenset(["a/0.png", "a/twin.png"])}
    blanks = sign_photos(dataset, range(4))
    assert not match_signatures(blanks, blanks).any()


def test_a_small_subject_on_a_fixed_background_makes_no_copies(tmp_path):
    pictures = {f"a/{i}.jpg": lookalike(0) for i in range(6)}
    for i, picture in enumerate(pictures.values()):
        picture.paste(lookalike(i + 1).crop((80, 60, 120, 90)), (70, 55))
    assert sets_of(open_pictures(tmp_path, pictures)) == set()


def test_a_conflict_needs_the_same_colours(tmp_path):
    green = lookalike(0)
    red = Image.fromarray(np.asarray(green)[..., [1, 0, 2]])
    pictures = {"a/green.jpg": green, "b/red.jpg": red, "a/other.jpg": lookalike(1)}
    pictures["b/misfiled.jpg"] = IN_PLACE["brightened"](ImageOps.mirror(lookalike(1)))
    expected = {frozenset(["a/other.jpg", "b/misfiled.jpg"])}
    assert sets_of(open_pictures(tmp_path, pictures)) == expected


def test_signatures_know_copies_that_stay_in_place(planted):
    dataset, _ = planted
    stems = [photo.name[2:-4] for photo in dataset.photos]
    known = [i for i, stem in enumerate(stems) if stem.isdigit() and int(stem) < 40]
    others = [i for i, s in enumerate(stems) if i not in known and not s.startswith((*MOVED,))]
    found = match_signatures(sign_photos(dataset, others), sign_photos(dataset, known))
    assert found.tolist() == [not stems[i].isdigit() for i in others]


def test_signatures_match_as_if_every_pair_were_compared_in_every_pose():
    rng = np.random.default_rng(0)
    known = rng.normal(size=(300, 16, 16)).cumsum(axis=1)  # smooth, so that spectra look alike
    spoilt = known + rng.normal(size=known.shape) * rng.uniform(0, 1.5, (300, 1, 1))
    poses = np.stack([np.rot90(x, k, (1, 2)) for x in (spoilt, spoilt.mT) for k in range(4)])
    known, poses = pack(known.reshape(300, -1)), pack(poses.reshape(8, 300, -1))
    expected = likeness(poses, known).max(axis=(0, 2)) > 0.97
    assert 100 < expected.sum() < 200
    for posed in poses:
        assert match_signatures(posed, known).tolist() == expected.tolist()
    assert not match_signatures(poses[0], known[:0]).any()


def test_the_split_is_the_same_elsewhere_and_from_its_own_table(planted, tmp_path):
    def rows(dataset, seed):
        split = split_dataset(dataset, seed=seed)
        photos = [(i, dataset.photos[i], side) for side in SPLITS for i in getattr(split, side)]
        return {p.sha256: (p.path, p.label, split.groups[i], side) for i, p, side in photos}

    first = rows(planted[0], 0)
    moved = rows(open_dataset(shutil.copytree(planted[0].source, tmp_path / "moved"), 32), 0)
    assert {k: row[1:] for k, row in moved.items()} == {k: row[1:] for k, row in first.items()}
    write_csv(tmp_path / "split.csv", ["path", "label", "group", "split"], first.values())
    assert rows(open_dataset(tmp_path / "split.csv", 64), 1) == first
