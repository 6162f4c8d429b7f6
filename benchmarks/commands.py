"""The time and peak memory of each command and Python call, on few, large and many photos.

    python -m benchmarks.commands FOLDER [--inputs few phone many] [--tasks audit train ...]

The made-up photos stay in FOLDER, and need 2 GB; the caches need 6 GB more while it runs. `phone`
and `many` also run at a tenth of their number, to show how the time grows. Each task is a whole
process. `audit` and `train` start with an empty cache. The others have the cache and the files that
the tasks before them left, so most need `train`. This needs Linux.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.flags import parser_for
from benchmarks.photos import write_photos
from benchmarks.processes import MAIN, Cost, measure
from benchmarks.serving import connected, megabytes, post, running_server


class Input(NamedTuple):
    counts: tuple[int, ...]
    classes: int
    size: tuple[int, int]


INPUTS = {
    "few": Input((60,), 3, (640, 480)),
    "phone": Input((100, 1000), 4, (4000, 3000)),
    "many": Input((10_000, 100_000), 38, (64, 64)),
}
# Each task runs in a scratch folder, where `photos` is the input.
PHOTO = "photos/class_0/IMG_000000.jpg"
COMMANDS = {
    "audit": "audit --data=photos",
    "train": "--config=leafnet --data=photos --workdir=run",
    "evaluate": "evaluate --model=run --out=scores",
    "evaluate --data": "evaluate --model=run --data=photos",
    "evaluate --robustness": "evaluate --model=run --robustness",
    "compare": "compare run scores",
    "export": "export --model=run --out=model.onnx",
    "predict": "predict --model=run photos --out=answers.csv",
    "predict, ONNX": "predict --model=model.onnx photos --out=answers.csv",
    "predict --heatmaps": "predict --model=run photos/class_0 --heatmaps=heatmaps",
}
CALLS = {
    "load()": "load('run')",
    "model.predict()": "load('run').predict('photos')",
    "read_photo()": f"read_photo('{PHOTO}')",
}
# These are the functions that the commands call, so they run on `few` alone.
TWINS = {
    "audit()": "audit('photos')",
    "train()": "train('leafnet', 'photos')",
    "evaluate()": "evaluate('run')",
    "compare()": "compare('run', 'scores')",
    "export()": "export('run', 'twin.onnx')",
    "predict()": "predict('run', 'photos')",
}
TASKS = [*COMMANDS, "serve", *CALLS, *TWINS]


def first_answer() -> Cost:
    """From the server's start to its answer for one photo."""
    started = time.time()
    with running_server("run") as (pid, port), connected(port) as connection:
        _, status, answer = post(connection, "/predict", "photo", PHOTO)
        if status != 200:
            sys.exit(f"The server answered {status}: {answer}")
        return Cost(time.time() - started, round(1e6 * megabytes(pid, "VmHWM")), started, answer)


def run_tasks(photos: Path, tasks: list[str]) -> Iterator[tuple[str, Cost]]:
    with tempfile.TemporaryDirectory(dir=photos.parent) as scratch, contextlib.chdir(scratch):
        Path("photos").symlink_to(photos)
        for name in tasks:
            cache = name if name in ("audit", "audit()", "train()") else "cache"
            os.environ.update(JAXLEAF_CACHE=str(Path(scratch, cache)), PYTHONPATH=str(MAIN.parent))
            if name == "serve":
                yield name, first_answer()
            elif name in COMMANDS:
                yield name, measure([sys.executable, MAIN, *COMMANDS[name].split()])
            else:
                code = f"import jaxleaf; jaxleaf.{(CALLS | TWINS)[name]}"
                yield name, measure([sys.executable, "-c", code])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    arguments = parser.parse_args()

    for name in arguments.inputs:
        counts, classes, size = INPUTS[name]
        tasks = [task for task in arguments.tasks if name == "few" or task not in TWINS]
        before: dict[str, Cost] = {}
        for count in counts:
            photos = arguments.folder.resolve() / f"{name}-{count}"
            if not photos.exists():
                with ProcessPoolExecutor(1) as pool:  # a child's peak starts from this process's
                    pool.submit(write_photos, photos, count, classes, size).result()
            print(f"\n{name}: {count:,} photos of {size[0]} × {size[1]} in {classes} classes")
            for task, cost in run_tasks(photos, tasks):
                growth = f"  × {cost.seconds / before[task].seconds:.1f}" if task in before else ""
                figures = f"{cost.seconds:7.1f} s {cost.peak_bytes / 1e9:5.2f} GB"
                print(f"  {task:<22}{figures}{growth}", flush=True)
                before[task] = cost


if __name__ == "__main__":
    main()
