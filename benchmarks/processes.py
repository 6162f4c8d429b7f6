"""The time and the memory of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

MAIN = Path(__file__).parents[1] / "main.py"


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int  # resident
    started: float  # by the clock that stamps files
    output: str


def measure(command: Sequence[object], **options: Any) -> Cost:
    """Runs a command with `subprocess.Popen`'s options, and ends the benchmark if it fails."""
    words = list(map(str, command))
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.time()
        process = subprocess.Popen(words, stdout=out, stderr=errors, **options)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.time() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{errors.read()[-2000:]}\nThis failed: {' '.join(words)}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Cost(seconds, usage.ru_maxrss * unit, started, out.read())
