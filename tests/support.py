"""Small photo folders and a small network, for tests of the whole path."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]
COLOURS = {"1": (190, 70, 60), "2": (70, 170, 70), "10": (70, 80, 190)}

# DACNN has dropout, and with the default's augmentation it uses every kind of random key.
TINY = {
    "image_size": 16,
    "batch_size": 8,
    "steps": 60,
    "evaluate_every": 20,
    "learning_rate": 0.01,
    "dacnn.widths": (8,),
    "dacnn.depth": 1,
    "dacnn.dense": (8,),
}


def write_photos(folder, colours=COLOURS, each=20, seed=0):
    """Writes a folder for each class: its colour under a random texture, so none is a copy."""
    rng = np.random.default_rng(seed)
    for label, colour in colours.items():
        (folder / label).mkdir(parents=True)
        for _ in range(each):
            pixels = np.clip(colour + rng.normal(0, 35, (12, 12, 1)), 0, 255).astype(np.uint8)
            name = "".join(rng.choice(list("abcdefgh"), 10))
            Image.fromarray(pixels).resize((48, 40)).save(folder / label / f"{name}.png")
    return folder


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tiny_flags(**changes):
    return ["--config=dacnn", *(f"--config.{k}={v}" for k, v in {**TINY, **changes}.items())]


def start(*arguments, cwd=None, **environment):
    """Starts `python main.py` on the CPU."""
    return subprocess.Popen(
        [sys.executable, ROOT / "main.py", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "JAX_PLATFORMS": "cpu", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """Waits for a command, checks its exit status, and returns its two outputs."""
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    assert "Traceback" not in err, err
    return out, err
