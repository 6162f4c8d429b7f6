"""Writes the label tables behind the figures for few photos in docs/finetune.md.

    python -m benchmarks.few_photos BEANS FIELD OUT

BEANS holds train/, validation/ and test/; FIELD holds a folder for each class.
"""

import random
from pathlib import Path

from benchmarks.flags import parser_for
from jaxleaf.core.files import write_csv

DRAWS = 3


def photos_by_class(folder: Path) -> list[list[Path]]:
    return [sorted(each.iterdir()) for each in sorted(folder.resolve().iterdir())]


def draw(classes: list[list[Path]], each: int, seed: int) -> list[Path]:
    rng = random.Random(seed)
    return [photo for photos in classes for photo in rng.sample(photos, each)]


def write_table(path: Path, **sides: list[Path]) -> None:
    rows = [(photo, photo.parent.name, side) for side, photos in sides.items() for photo in photos]
    write_csv(path, ("path", "label", "split"), rows)


def main() -> None:
    parser = parser_for(__doc__)
    for name in ("beans", "field", "out"):
        parser.add_argument(name, type=Path)
    flags = parser.parse_args()

    given = {
        side: sorted((flags.beans / side).resolve().glob("*/*")) for side in ("validation", "test")
    }
    for seed in range(DRAWS):
        train = draw(photos_by_class(flags.beans / "train"), 20, seed)
        write_table(flags.out / f"beans_20_{seed}.csv", train=train, **given)

    # Settings were chosen on the even photos. The odd ones give the figures.
    field = photos_by_class(flags.field)
    added = draw([photos[::2] for photos in field], 10, seed=0)
    write_table(flags.out / "field_added.csv", train=added)
    write_table(flags.out / "field_test.csv", test=[p for photos in field for p in photos[1::2]])


if __name__ == "__main__":
    main()
