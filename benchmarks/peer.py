"""The quickest PyTorch set-up that we know for 98% on PlantVillage's tomato leaves, on a CPU.

    python -m benchmarks.peer TABLE OUT SEED

It tunes timm's pretrained MobileNetV3-Small for three epochs. The photos are decoded once, on
threads, at the smallest scale that will do; it never validates, and checks nothing for leaks.
"""

import csv
import json
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor

MODEL = "mobilenetv3_small_100.lamb_in1k"
SIZE, BATCH, EPOCHS = 128, 32, 3
_MEAN = 255 * torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
_DEVIATION = 255 * torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)


def decode(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        image.draft("RGB", (SIZE, SIZE))
        return np.asarray(image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR))


def logits_of(model: torch.nn.Module, pixels: Tensor) -> Tensor:
    """`pixels` are uint8 [batch, size, size, 3], which is channels-last already."""
    with torch.autocast("cpu", torch.bfloat16):
        return model((pixels.permute(0, 3, 1, 2) - _MEAN) / _DEVIATION).float()


def train(pixels: Tensor, labels: Tensor, classes: int) -> torch.nn.Module:
    model = timm.create_model(MODEL, pretrained=True, num_classes=classes)
    model = model.train().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=0.05, fused=True)
    steps = EPOCHS * math.floor(len(labels) / BATCH)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, anneal_strategy="linear")
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels))[: steps // EPOCHS * BATCH].split(BATCH):
            turns, mirror = divmod(int(torch.randint(8, ())), 2)
            batch = (pixels[rows].flip(2) if mirror else pixels[rows]).rot90(turns, (1, 2))
            logits = logits_of(model, batch.contiguous())
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels[rows], label_smoothing=0.1).backward()
            optimiser.step()
            cycle.step()
    return model.eval()


def main() -> None:
    table, out = Path(sys.argv[1]), Path(sys.argv[2])
    torch.manual_seed(int(sys.argv[3]))
    with table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    classes = sorted({row["label"] for row in rows})

    def side(name: str) -> tuple[Tensor, Tensor]:
        chosen = [row for row in rows if row["split"] == name]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pixels = np.stack(list(pool.map(decode, (table.parent / x["path"] for x in chosen))))
        return torch.from_numpy(pixels), torch.tensor([classes.index(x["label"]) for x in chosen])

    model = train(*side("train"), len(classes))
    pixels, labels = side("test")
    with torch.inference_mode():
        answers = torch.cat([logits_of(model, batch).argmax(1) for batch in pixels.split(64)])
    out.mkdir(parents=True)
    torch.save(model.state_dict(), out / "model.pt")
    accuracy = float((answers == labels).float().mean())
    (out / "metrics.json").write_text(json.dumps({"test": {"accuracy": accuracy}}))


if __name__ == "__main__":
    main()
