import dataclasses
import hashlib
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from jaxleaf.core.errors import UserError
from jaxleaf.data import kinship
from jaxleaf.data.splits import split_dataset
from jaxleaf.photos.records import SPLITS, Photo


@pytest.fixture(autouse=True)
def copies_by_width(monkeypatch):
    """These photos have no pixels: those of one `width` count as copies."""
    monkeypatch.setattr(kinship, "find_copies", lambda d: np.array([p.width for p in d.photos]))


def photo(name, label, group="", split="", picture=None, taken=None):
    sha256 = hashlib.sha256(f"{label}/{name}".encode()).hexdigest()
    width = int(sha256[:12], 16) if picture is None else picture
    fields = {"sha256": sha256, "width": width, "height": 1, "taken": taken}
    return Photo(f"/photos/{label}/{name}", label, group, split, name=f"{label}/{name}", **fields)


def dataset(photos):
    classes = sorted({p.label for p in photos})
    labels = np.array([classes.index(p.label) for p in photos])
    return SimpleNamespace(
        source="photos", photos=photos, classes=classes, labels=labels, origins=0 * labels
    )


def leaves(count=40, labels="ab", **fields):
    """Four shots of each leaf, with the leaf as their group."""
    return [
        photo(f"leaf{leaf}-{shot}.jpg", label, f"{label}{leaf}", **fields)
        for label in labels
        for leaf in range(count)
        for shot in range(4)
    ]


def ungrouped(photos):
    return [dataclasses.replace(p, group="") for p in photos]


def sides_of(photos, split):
    return {photos[i].path: side for side in SPLITS for i in getattr(split, side)}


def split(photos, seed=0, **options):
    return split_dataset(dataset(photos), seed=seed, **options)


def random_source(rng):
    """Uneven classes and groups, groups across classes, copies, conflicts and a leaky split."""
    given = ["", *(side for side in SPLITS if rng.random() < 0.4)]
    photos = []
    for label in "abcd"[: rng.integers(2, 5)]:
        photos += [photo(f"{name}.jpg", label) for name in "xyz"]
        for frame in range(rng.integers(0, 120)):
            group = f"g{rng.geometric(0.08)}" if rng.random() < 0.4 else ""
            picture = int(rng.integers(60)) if rng.random() < 0.15 else None
            taken = float(rng.integers(3000)) if rng.random() < 0.3 else None
            photos.append(photo(f"{frame}.jpg", label, group, rng.choice(given), picture, taken))
    return photos


@pytest.mark.parametrize("seed", range(60))
def test_no_group_is_on_two_sides_and_no_photo_is_lost(seed):
    rng = np.random.default_rng(seed)
    photos = random_source(rng)
    result = split(photos, seed)
    sides = sides_of(photos, result)
    placed = [photos[i].path for side in SPLITS for i in getattr(result, side)]
    lost = [entry.path for entry in result.left_out if entry.reason]
    assert sorted(placed + lost) == sorted(p.path for p in photos)

    used = [(p, g) for p, g in zip(photos, result.groups, strict=True) if p.path in sides]
    homes = {}
    for p, group in used:
        for key in [("found", group), ("given", p.group or p.path), ("copy", p.width)]:
            assert homes.setdefault(key, sides[p.path]) == sides[p.path]
        assert homes.setdefault(("label", p.width), p.label) == p.label
        assert p.split in ("", "train", sides[p.path])
    assert {photos[i].label for i in result.train} == {p.label for p in photos}
    tested = {p.path for p in photos if p.split == "test"}
    assert all("conflict" in entry.reason for entry in result.left_out if entry.path in tested)

    shuffled = [photos[i] for i in rng.permutation(len(photos))]
    assert sides_of(shuffled, split(shuffled, seed)) == sides
    table = [dataclasses.replace(p, group=group, split=sides[p.path]) for p, group in used]
    assert sides_of(table, split(table, seed + 1)) == sides


def test_each_class_gets_its_shares_and_the_seed_matters():
    photos = leaves(100, "a") + leaves(10, "b")
    result = split(photos)
    counts = [Counter(photos[i].label for i in getattr(result, side)) for side in SPLITS]
    assert counts == [{"a": 280, "b": 28}, {"a": 40, "b": 4}, {"a": 80, "b": 8}]
    assert set(split(photos, seed=1).test) != set(result.test)


@pytest.mark.parametrize("seed", range(5))
def test_a_giant_group_trains_and_a_tiny_class_reaches_every_side(seed):
    giant = [photo(f"{i}.jpg", "a", "giant") for i in range(280)]
    photos = giant + leaves(30, "a") + [photo(f"{name}.jpg", "b") for name in "xyz"]
    result = split(photos, seed)
    assert (len(result.train), len(result.validation), len(result.test)) == (281, 41, 81)


def test_three_fields_that_each_hold_every_class_fill_the_three_sides():
    photos = [photo(f"{i}.jpg", label, f"field{i % 3}") for label in "ab" for i in range(30)]
    assert Counter(sides_of(photos, split(photos)).values()) == dict.fromkeys(SPLITS, 20)


def test_a_leaky_given_split_keeps_its_test_side():
    photos = [
        *leaves(5, split="train"),
        photo("test.jpg", "a", "a0", "test", picture=1),
        photo("copy.jpg", "a", "", "validation", picture=1),
        photo("val.jpg", "b", "b1", "validation"),
    ]
    result = split(photos)
    assert (result.test.tolist(), result.validation.tolist()) == ([40], [42])
    lost = {p.path for p in photos if p.split == "train" and p.group in ("a0", "b1")}
    assert {entry.path for entry in result.left_out} == lost | {"/photos/a/copy.jpg"}
    assert "8 photos given as train, 1 photo given as validation" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("given", "sizes"), [("test", (504, 72, 2)), ("validation", (448, 2, 128))]
)
def test_a_missing_side_is_carved_from_training(given, sizes):
    result = split(leaves(72) + [photo("x.jpg", label, split=given) for label in "ab"])
    assert (len(result.train), len(result.validation), len(result.test)) == sizes


def test_a_given_split_that_parts_neighbouring_shots_is_kept_with_a_warning():
    photos = [
        photo(f"{side}/IMG_{i}.jpg", label, split=side)
        for label in "ab"
        for i, side in enumerate(["train", "train", "test", "train", "validation"] * 10)
    ]
    result = split(photos)
    assert sides_of(photos, result) == {p.path: p.split for p in photos}
    assert "same leaf: 20 photos on the given test side" in " ".join(result.notes)


@pytest.mark.parametrize("photos", [leaves(split="train"), ungrouped(leaves(split="test"))])
def test_folds_test_each_photo_once(photos):
    results = [split(photos, folds=5, fold=fold) for fold in range(5)]
    assert sorted(i for result in results for i in result.test) == list(range(len(photos)))
    for result in results:
        assert (len(result.train), len(result.validation), len(result.test)) == (224, 32, 64)
        groups = [{result.groups[i] for i in getattr(result, side)} for side in SPLITS]
        assert sum(map(len, groups)) == len(set(result.groups))


def test_a_split_by_image_ignores_groups_and_the_given_split():
    photos = leaves(split="test", picture=1)
    result = split(photos, split_by="image")
    assert (len(result.train), len(result.test), result.left_out) == (224, 64, ())
    assert {photos[i].group for i in result.test} & {photos[i].group for i in result.train}
    assert "leaky" in result.notes[0]


def test_a_pattern_gives_groups():
    photos = ungrouped(leaves())
    result = split(photos, group_pattern=r"leaf(\d+)-")
    assert result.groups == tuple(str(leaf) for _ in "ab" for leaf in range(40) for _ in range(4))


@pytest.mark.parametrize("basis", ["EXIF time", "frame number"])
def test_runs_end_between_leaves(basis):
    rng = np.random.default_rng(0)
    photos, truth, clock = [], [], 0
    for leaf in range(80):
        clock += 20
        for _ in range(rng.integers(1, 6)):
            clock += 2
            noise = rng.bytes(16).hex()
            name, taken = (noise, clock) if basis == "EXIF time" else (f"{noise}_P {clock}", None)
            photos.append(photo(f"{name}.jpg", "ab"[leaf // 40], taken=taken))
            truth.append(leaf)
    result = split(photos)
    assert len(set(zip(truth, result.groups, strict=True))) == 80
    assert 0.15 < len(result.test) / len(photos) < 0.25
    assert basis in result.notes[0]


def test_runs_and_copies_do_not_chain_a_class():
    order = np.random.default_rng(0).permutation(200).tolist()
    photos = leaves(10, "b") + [
        photo(f"{prefix}{frame}.jpg", "a", picture=picture)
        for prefix, pictures in [("IMG_", range(200)), ("aug_", order)]
        for frame, picture in enumerate(pictures)
    ]
    result = split(photos)
    assert max(Counter(result.groups).values()) <= 400 / 8
    assert 70 <= len(result.test) <= 110


@pytest.mark.parametrize(
    ("photos", "options", "message"),
    [
        (leaves(labels="a"), {}, "needs two classes"),
        ([*leaves(), photo("x.jpg", "rare")], {}, "'rare' has 1 photo .* Add photos"),
        (leaves() + leaves(2, "c"), {}, "'c' has 8 photos to train on, in 2 group"),
        (leaves(4), {"folds": 5}, "at least 5"),
        ([*leaves(), photo("x.jpg", "c", split="test")], {}, "'c' has 0 photos to train on"),
        (leaves(), {"group_pattern": "("}, "not valid"),
        (leaves(), {"group_pattern": "plot"}, "matches no photo"),
        (leaves(), {"split_by": "leaf"}, "'group' or 'image'"),
        (leaves(), {"folds": 3, "fold": 3}, "no fold 3"),
        (leaves(), {"test_fraction": 0.95}, "sum below 1"),
    ],
)
def test_what_cannot_be_split_says_why(photos, options, message):
    with pytest.raises(UserError, match=message):
        split(photos, **options)


@pytest.mark.parametrize("pause", [20, 3600])
@pytest.mark.parametrize(("count", "shots"), [(3, 4), (5, 3), (6, 5), (7, 12)])
def test_plain_bursts_stay_whole_in_a_small_class(count, shots, pause):
    photos = [
        photo(f"{leaf}-{shot}.jpg", label, taken=leaf * (pause + 2 * shots) + 2 * shot)
        for label in "ab"
        for leaf in range(count)
        for shot in range(shots)
    ]
    groups = np.reshape(split(photos).groups, (2 * count, shots))
    assert (groups == groups[:, :1]).all()
    assert len(set(groups[:, 0])) >= 2 * 3


def test_groups_that_differ_only_in_case_are_one():
    photos = [
        dataclasses.replace(p, group=p.group.upper()) if i % 2 else p
        for i, p in enumerate(leaves())
    ]
    assert len(set(split(photos).groups)) == 80
