"""A tiny DINOv2 with random weights, in the files and under the names of transformers."""

import json

import numpy as np
import safetensors.numpy


def write_dinov2(folder, seed=0, **changes):
    settings = {"model_type": "dinov2", "hidden_size": 8, "num_hidden_layers": 2}
    settings |= {"num_attention_heads": 2, "patch_size": 14, **changes}
    shapes = {
        "embeddings.cls_token": (1, 1, 8),
        "embeddings.mask_token": (1, 8),
        "embeddings.position_embeddings": (1, 10, 8),
    }
    layers = {"embeddings.patch_embeddings.projection": (8, 3, 14, 14), "layernorm": (8,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (8, 8)
        layers |= {f"{block}.mlp.fc1": (32, 8), f"{block}.mlp.fc2": (8, 32)}
        layers |= {f"{block}.norm{i}": (8,) for i in (1, 2)}
        shapes |= {f"{block}.layer_scale{i}.lambda1": (8,) for i in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(seed)
    tensors = {
        name: 0.1 * rng.standard_normal(shape, np.float32) + ("norm" in name and "weight" in name)
        for name, shape in shapes.items()
    }
    (folder / "config.json").write_text(json.dumps(settings))
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
