"""Times `predict` on one photo and on a folder, whole process, beside a tuned PyTorch loop.

    pip install '.[bench]'
    python -m benchmarks.predict RUN FOLDER [--rounds=3]

FOLDER holds JPEGs, in folders of any depth. The rivals take turns, and each figure is a median.
The peer is that of `benchmarks.peer`. Its weights are random, which takes the same time.
"""

import csv
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.flags import parser_for
from benchmarks.processes import MAIN, Cost, measure

_PEER_BATCH = 32
_PEER = "import sys, benchmarks.predict as p; p.peer_loop(sys.argv[1])"


def jpegs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def peer_loop(folder: str) -> None:
    """Each core decodes and scores batches of its own, so that none waits for another."""
    import numpy as np
    import timm
    import torch

    from benchmarks import peer

    torch.set_num_threads(1)
    model = timm.create_model(peer.MODEL, num_classes=6).eval()
    model = model.to(torch.bfloat16, memory_format=torch.channels_last)

    @torch.inference_mode()
    def rows(paths: list[Path]) -> list[tuple[Path, int, float]]:
        pixels = torch.from_numpy(np.stack([peer.decode(path) for path in paths]))
        confidences, labels = peer.logits_of(model, pixels).softmax(1).max(1)
        return list(zip(paths, labels.tolist(), confidences.tolist(), strict=True))

    paths = jpegs(Path(folder))
    batches = [paths[start : start + _PEER_BATCH] for start in range(0, len(paths), _PEER_BATCH)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for batch in pool.map(rows, batches):
            csv.writer(sys.stdout).writerows(batch)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_python", default=sys.executable, help="one that has PyTorch")
    arguments = parser.parse_args()
    run, folder, photos = arguments.run, arguments.folder, jpegs(arguments.folder)

    costs: dict[str, list[Cost]] = {}
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            file, predict = (
                Path(scratch, "model.onnx"),
                [sys.executable, MAIN, "predict", "--model"],
            )
            # Each command with its cache. The first that uses one finds it empty.
            commands = {
                "export": ([sys.executable, MAIN, "export", "--model", run, "--out", file], "a"),
                "one photo, run folder, empty cache": ([*predict, run, photos[0]], "b"),
                "one photo, run folder, filled cache": ([*predict, run, photos[0]], "b"),
                "one photo, ONNX file": ([*predict, file, photos[0]], "c"),
                "all, run folder, empty cache": ([*predict, run, folder], "d"),
                "all, ONNX file": ([*predict, file, folder], "c"),
                "all, PyTorch": ([arguments.peer_python, "-c", _PEER, folder], "c"),
            }
            for name, (command, cache) in commands.items():
                environment = {"JAXLEAF_CACHE": f"{scratch}/{cache}", "JAX_PLATFORMS": "cpu"}
                costs.setdefault(name, []).append(measure(command, env=os.environ | environment))

    print(f"{len(photos):,} photos")
    peer = statistics.median(cost.seconds for cost in costs["all, PyTorch"])
    for name, rounds in costs.items():
        seconds = sorted(cost.seconds for cost in rounds)
        middle, peak = statistics.median(seconds), max(cost.peak_bytes for cost in rounds)
        line = (
            f"{name:36}{middle:6.2f} s ({seconds[0]:.2f} to {seconds[-1]:.2f}){peak / 1e6:6.0f} MB"
        )
        print(line + (f"  {peer / middle:.2f} × PyTorch" if name.startswith("all") else ""))


if __name__ == "__main__":
    main()
