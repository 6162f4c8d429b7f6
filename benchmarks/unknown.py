"""What `unknown` catches: other plants and made-up pictures, or a disease that was left out.

    python -m benchmarks.unknown RUN... --others=FOLDER
    python -m benchmarks.unknown RUN... --without CLASS...

The second form trains RUN's bundled config again on its split, once without each of the classes.
"""

import csv
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import jaxleaf
from benchmarks.flags import parser_for
from jaxleaf.core import runs
from jaxleaf.core.files import read_json, write_csv
from jaxleaf.inference.classifier import Classifier
from jaxleaf.photos.preprocess import AnyPhoto


def blanks(rng: np.random.Generator) -> list[np.ndarray]:
    colours = [0, 255, 128, (60, 140, 50), *rng.integers(256, size=(26, 3))]
    return [np.full((256, 256, 3), colour, np.uint8) for colour in colours]


def noises(rng: np.random.Generator) -> list[np.ndarray]:
    shapes = [(side, side, channels) for side in (32, 64, 128, 256, 1024) for channels in (1, 3)]
    uniform = [rng.integers(256, size=shape) for shape in shapes]
    normal = [rng.normal(*moments, shape) for shape in shapes for moments in ((128, 60), (70, 20))]
    return [np.clip(values, 0, 255).astype(np.uint8) for values in uniform + normal]


def screenshot(rng: np.random.Generator) -> Image.Image:
    """Lines of text and a few windows, on a light or a dark screen."""
    size = [(1280, 800), (390, 844), (800, 600)][rng.integers(3)]
    paper, ink = [("white", "black"), ("#1e1e1e", "white"), ("#285a8c", "white")][rng.integers(3)]
    draw = ImageDraw.Draw(image := Image.new("RGB", size, paper))
    for _ in range(rng.integers(1, 8)):
        corners = np.sort(rng.integers(size, size=(2, 2)), axis=0)
        draw.rectangle(corners.ravel().tolist(), tuple(rng.integers(256, size=3).tolist()))
    for top in range(20, size[1], height := int(rng.integers(16, 36))):
        words = "".join(rng.choice(list("abcdefghijklmnop   "), rng.integers(120)))
        draw.text((20, top), words, ink, font_size=height - 6)
    return image


def unknown_share(model: Classifier, photos: Iterable[AnyPhoto]) -> str:
    unknown = [answer.status == "unknown" for answer in model.predictions(photos)]
    return f"{np.mean(unknown):.1%} of {len(unknown):,}"


def with_others(run: Path, others: Path) -> None:
    model, rng = jaxleaf.load(run), np.random.default_rng(0)
    test = read_json(run / runs.METRICS)["test"]
    print(f"{run}\n  own test photos: {test['statuses']['unknown'] / test['count']:.1%}")
    screenshots = [screenshot(rng) for _ in range(40)]
    kinds = {"others": [others], "blank": blanks(rng), "noise": noises(rng), "screens": screenshots}
    for kind, photos in kinds.items():
        print(f"  {kind}: {unknown_share(model, photos)}", flush=True)  # type: ignore[arg-type]


def without(run: Path, label: str) -> None:
    with (run / runs.SPLIT).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    config = read_json(run / runs.CONFIG)["config"]["name"].replace("-", ":")
    with tempfile.TemporaryDirectory() as scratch:
        write_csv(table := Path(scratch, "rest.csv"), header, (x for x in rows if x[1] != label))
        model = jaxleaf.train(config, table, Path(scratch, "run")).model
    photos = [path for path, name, _, side in rows if (name, side) == (label, "test")]
    print(f"{run} without {label}: {unknown_share(model, photos)}", flush=True)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--others", type=Path, help="photos of another plant")
    parser.add_argument("--without", nargs="+", default=[], metavar="CLASS")
    arguments = parser.parse_args()
    for run in arguments.runs:
        if arguments.others:
            with_others(run, arguments.others)
        for label in arguments.without:
            without(run, label)


if __name__ == "__main__":
    main()
