"""From JPEG files to a saved and scored model: jaxleaf and the PyTorch peer, in turn.

    pip install '.[bench]'
    python -m benchmarks.training TABLE [--config=leafnet] [--seeds=3]

TABLE has the columns path, label, group and split. Each run is a whole process, and each of
jaxleaf's starts with an empty cache. The peer's pretrained weights are downloaded beforehand.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.flags import parser_for
from benchmarks.processes import MAIN, measure
from jaxleaf.core.files import read_json

_FETCH = "import benchmarks.peer as p; p.timm.create_model(p.MODEL, pretrained=True)"


class Result(NamedTuple):
    accuracy: float
    to_metrics: float  # seconds until metrics.json was written
    seconds: float  # until the process ended, which for jaxleaf is after its report
    gigabytes: float

    def __str__(self) -> str:
        return (
            f"{self.accuracy:8.2%} {self.to_metrics:13.1f} s {self.seconds:8.1f} s "
            f"{self.gigabytes:8.2f} GB"
        )


def run(command: list[object], out: Path, **environment: str) -> Result:
    cost = measure(command, env={**os.environ, **environment})
    metrics = out / "metrics.json"
    accuracy, written = read_json(metrics)["test"]["accuracy"], metrics.stat().st_mtime
    return Result(accuracy, written - cost.started, cost.seconds, cost.peak_bytes / 1e9)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--config", default="leafnet")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer_python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    arguments = parser.parse_args()
    table, peer = arguments.table.resolve(), arguments.peer_python

    measure([peer, "-c", _FETCH])
    results: dict[str, list[Result]] = {"jaxleaf": [], "PyTorch": []}
    print(f"{'':16} accuracy to metrics.json to the end peak memory")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(arguments.seeds):
            ours, theirs = (Path(arguments.keep or scratch, f"{name}-{seed}") for name in results)
            flags = [f"--config={arguments.config}", f"--config.seed={seed}", f"--data={table}"]
            command = [sys.executable, MAIN, *flags, f"--workdir={ours}"]
            cache = f"{scratch}/cache-{seed}"
            results["jaxleaf"].append(run(command, ours, JAXLEAF_CACHE=cache, JAX_PLATFORMS="cpu"))
            command = [peer, "-m", "benchmarks.peer", table, theirs, seed]
            results["PyTorch"].append(run(command, theirs, HF_HUB_OFFLINE="1"))
            for name, of_seeds in results.items():
                print(f"{name}, seed {seed}  {of_seeds[-1]}", flush=True)

    own, other = (Result(*map(statistics.mean, zip(*x, strict=True))) for x in results.values())
    print(f"jaxleaf, mean    {own}\nPyTorch, mean    {other}")
    ratios = [mine / its for mine, its in zip(own[1:], other[1:], strict=True)]
    print("{:25} {:13.2f} {:10.2f} {:10.2f}".format("ratio", *ratios))


if __name__ == "__main__":
    main()
