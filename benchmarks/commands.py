"""The time and peak memory of each command and Python call, on few, large and many photos.

    python -m benchmarks.commands FOLDER [--inputs few phone many] [--tasks audit train ...]

The made-up photos stay in FOLDER, and need 4 GB. `phone` and `many` also run at a tenth of their
number, to show how the time grows. Each task is a whole process. `audit` and `train` start with an
empty cache, and the others have the cache that `train` left.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.photos import write_photos
from benchmarks.processes import MAIN, Cost, measure


class Input(NamedTuple):
    counts: tuple[int, ...]
    classes: int
    size: tuple[int, int]


INPUTS = {
    "few": Input((60,), 3, (640, 480)),
    "phone": Input((100, 1000), 4, (4000, 3000)),
    "many": Input((10_000, 100_000), 38, (64, 64)),
}
# Each runs in a scratch folder, where `photos` is the input. A command and its Python call are one
# function, so only the calls that have no command stand here.
TASKS = {
    "audit": "audit --data=photos",
    "train": "--config=leafnet --data=photos --workdir=run",
    "evaluate": "evaluate --model=run --out=scores",
    "compare": "compare run scores",
    "export": "export --model=run --out=model.onnx",
    "predict": "predict --model=run photos --out=answers.csv",
    "predict, ONNX": "predict --model=model.onnx photos --out=answers.csv",
    "load()": "jaxleaf.load('run')",
    "model.predict()": "jaxleaf.load('run').predict('photos')",
    "read_photo()": "jaxleaf.read_photo('photos/class_0/IMG_000000.jpg')",
}


def run_tasks(photos: Path, tasks: list[str]) -> dict[str, Cost]:
    costs = {}
    with tempfile.TemporaryDirectory(dir=photos.parent) as scratch:
        Path(scratch, "photos").symlink_to(photos)
        for name in tasks:
            task = TASKS[name]
            words = ["-c", f"import jaxleaf; {task}"] if "(" in name else [MAIN, *task.split()]
            cache = Path(scratch, "audit-cache" if name == "audit" else "cache")
            changes = {"JAXLEAF_CACHE": str(cache), "PYTHONPATH": str(MAIN.parent)}
            costs[name] = measure([sys.executable, *words], cwd=scratch, env=os.environ | changes)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments = parser.parse_args()

    for name in arguments.inputs:
        counts, classes, size = INPUTS[name]
        before: dict[str, Cost] = {}
        for count in counts:
            photos = arguments.folder.resolve() / f"{name}-{count}"
            if not photos.exists():
                write_photos(photos, count, classes, size)
            costs = run_tasks(photos, arguments.tasks)
            print(f"\n{name}: {count:,} photos of {size[0]} × {size[1]} in {classes} classes")
            for task, cost in costs.items():
                growth = f"  × {cost.seconds / before[task].seconds:.1f}" if before else ""
                figures = f"{cost.seconds:7.1f} s {cost.peak_bytes / 1e9:5.2f} GB"
                print(f"  {task:<16}{figures}{growth}", flush=True)
            before = costs


if __name__ == "__main__":
    main()
