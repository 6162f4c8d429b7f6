"""Loads `serve` on loopback, checks every answer, and gives its latency and memory.

    python -m benchmarks.serving RUN PHOTO_OR_FOLDER... [--clients=16] [--requests=2000]
                                 [--heatmaps]

Each request holds one photo, under a name of its own. A client sends its next request as soon as
it has an answer, on the same connection. An answer is right if it bears that name and equals
`predict`'s for that photo. The clients are threads of this process, and share the machine's cores
with the server. Memory is the server's resident set, read from /proc, so this needs Linux.
"""

import contextlib
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from urllib3 import encode_multipart_formdata

import jaxleaf
from benchmarks.flags import parser_for
from benchmarks.processes import MAIN
from jaxleaf.inference.answers import Prediction
from jaxleaf.photos.finding import each_photo

ROUNDING = 1e-5  # by which a probability may differ from `predict`'s


class Sample(NamedTuple):
    seconds: float
    right: bool
    megabytes: float


@contextlib.contextmanager
def running_server(model: str) -> Iterator[tuple[int, int]]:
    """Yields its process's id and its port."""
    command = [sys.executable, str(MAIN), "serve", "--port=0", f"--model={model}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            for line in server.stderr or ():
                if found := re.match(rb"Serving at http://127.0.0.1:(\d+)", line):
                    yield server.pid, int(found[1])
                    return
                sys.stderr.buffer.write(line)
            raise SystemExit("The server did not start.")
        finally:
            server.terminate()


def connected(port: int) -> contextlib.closing[HTTPConnection]:
    return contextlib.closing(HTTPConnection("127.0.0.1", port))


def post(connection: HTTPConnection, route: str, name: str, photo: str) -> tuple[float, int, str]:
    """Returns the seconds until the answer, its status and its text."""
    body, content_type = encode_multipart_formdata({"files": (name, Path(photo).read_bytes())})
    start = time.perf_counter()
    connection.request("POST", route, body, {"Content-Type": content_type})
    response = connection.getresponse()
    content = response.read()
    return time.perf_counter() - start, response.status, content.decode()


def megabytes(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text("utf-8")
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def is_right(answers: list[dict], name: str, expected: Prediction) -> bool:
    named = [(answer["path"], answer["label"], answer["status"]) for answer in answers]
    return named == [(name, expected.label, expected.status)] and all(
        abs(answers[0]["probabilities"][label] - probability) <= ROUNDING
        for label, probability in expected.probabilities.items()
    )


def load(
    pid: int, port: int, route: str, expected: list[Prediction], clients: int, requests: int
) -> list[Sample]:
    """Returns a sample for each request, in the order in which they were sent."""
    numbers, samples = iter(range(requests)), {}

    def client(_: int) -> None:
        with connected(port) as connection:
            for number in numbers:
                name, photo = f"photo-{number}", expected[number % len(expected)]
                seconds, status, content = post(connection, route, name, photo.path)
                right = status == 200 and is_right(json.loads(content), name, photo)
                samples[number] = Sample(seconds, right, megabytes(pid))

    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(client, range(clients)))
    return [samples[number] for number in range(requests)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("model")
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--heatmaps", action="store_true")
    flags = parser.parse_args()

    paths = [Path(path) for path in each_photo(flags.photos)]
    spread = paths[:: max(len(paths) // flags.requests, 1)][: flags.requests]
    expected = [x for x in jaxleaf.load(flags.model).predict(spread) if x.status != "unreadable"]
    route = f"/predict?heatmaps={flags.heatmaps}"
    with running_server(flags.model) as (pid, port):
        if flags.heatmaps:
            load(pid, port, route, expected, 1, 1)  # the first one compiles
        idle, start = megabytes(pid), time.perf_counter()
        samples = load(pid, port, route, expected, flags.clients, flags.requests)
        elapsed, peak = time.perf_counter() - start, megabytes(pid, "VmHWM")

    seconds, right, memory = np.array(samples).T
    median, slow = 1000 * np.percentile(seconds, [50, 99])
    quarters = ", ".join(f"{part.max():.0f}" for part in np.array_split(memory, 4))
    print(f"{right.sum():.0f} of {len(right)} answers right, for {len(expected)} photos")
    print(f"{len(right) / elapsed:.1f} requests/s; median {median:.1f} ms, 99% {slow:.1f} ms")
    print(f"MB: {idle:.0f} before; at most {quarters} in each quarter; {peak:.0f} at the peak")
    sys.exit(not right.all())


if __name__ == "__main__":
    main()
