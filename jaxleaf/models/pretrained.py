"""Published PyTorch weights as a network's variables. PyTorch itself is not needed."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Float

from jaxleaf.core.errors import UserError
from jaxleaf.models.backbone import NEW_LAYERS, Backbone
from jaxleaf.models.dinov2 import DINOv2
from jaxleaf.models.hub import read_settings, read_tensors
from jaxleaf.models.inception import InceptionV3
from jaxleaf.models.network import Network, Variables
from jaxleaf.models.registry import build_network
from jaxleaf.models.resnet import ResNet

INCEPTION_V3 = "timm/inception_v3.tv_in1k"

TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# PyTorch's kernels are [outputs, inputs, ...]; Flax's are [..., inputs, outputs].
_KERNEL_AXES = {2: (1, 0), 4: (2, 3, 1, 0)}

_RESNETS = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}
_DINOV2_OPTIONS = {
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "patch": "patch_size",
}
# No tensor's name or shape would show that these differ.
_DINOV2_SETTINGS = {"hidden_act": "gelu", "layer_norm_eps": 1e-6}
_DINOV2_NAMES = {  # ours, and those of Hugging Face's transformers
    r"^block(\d+)": r"encoder.layer.\1",
    r"\.(query|key|value)\.": r".attention.attention.\1.",
    r"\.mix\.": ".attention.output.dense.",
    r"\.(fc\d)\.": r".mlp.\1.",
    r"\.gain(\d)$": r".layer_scale\1.lambda1",
    r"^embeddings\.(weight|bias)": r"embeddings.patch_embeddings.projection.\1",
}


def with_architecture(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Adds to a network's options those that its published weights dictate, if it has any."""
    network = build_network(name, options, num_classes=2)
    dictated = _architecture(network) if isinstance(network, Backbone) else {}
    for option, value in dictated.items():
        network.require(options.get(option, value) == value, f"its weights' {option}, {value}")
    return {**options, **dictated}


def _architecture(network: Backbone) -> dict[str, Any]:
    settings = read_settings(network.weights)
    kind = str(settings.get("architecture") or settings.get("model_type"))
    if isinstance(network, ResNet) and kind in _RESNETS:
        return dict(zip(("stages", "bottleneck"), _RESNETS[kind], strict=True))
    if isinstance(network, DINOv2) and kind == "dinov2":
        options = {ours: settings.get(theirs) for ours, theirs in _DINOV2_OPTIONS.items()}
        sized = all(isinstance(size, int) and size > 0 for size in options.values())
        network.require(sized, f"{', '.join(_DINOV2_OPTIONS.values())} in its config.json")
        for name, value in _DINOV2_SETTINGS.items():
            network.require(settings.get(name, value) == value, f"weights whose {name} is {value}")
        return options
    raise UserError(
        f"{network.weights} holds a {kind!r}, which {type(network).__name__} cannot load. The "
        "config finetune takes a DINOv2 in the format of transformers, and finetune:resnet takes "
        f"one of timm's {', '.join(_RESNETS)}."
    )


def published_variables(network: Backbone, image_size: int) -> Variables:
    """Reads the network's `weights`. They fill all but its `NEW_LAYERS`."""
    tensors = read_tensors(network.weights)

    def torch_name(name: str) -> str:
        rules = _DINOV2_NAMES if isinstance(network, DINOv2) else {r"_(\d+)\.": r".\1."}
        for ours, theirs in rules.items():
            name = re.sub(ours, theirs, name)
        return name

    # These served the original training alone: ImageNet's classifier, and a hidden patch's token.
    for name in ("fc.weight", "fc.bias", "embeddings.mask_token"):
        tensors.pop(name, None)
    if isinstance(network, DINOv2) and (name := "embeddings.position_embeddings") in tensors:
        tensors[name] = resize_positions(tensors[name], image_size // network.patch)
    return convert_weights(tensors, network, torch_name, image_size, NEW_LAYERS)


def resize_positions(
    positions: Float[np.ndarray, "1 _tokens width"], side: int
) -> Float[np.ndarray, "1 _tokens width"]:
    """Fits a ViT's position embeddings to another grid, by PyTorch's bicubic interpolation."""
    old = math.isqrt(positions.shape[1] - 1)
    centres = (np.arange(side)[:, None] + 0.5) * old / side - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)[None]
    d, a = np.abs(taps - centres), -0.75  # Keys's kernel; JAX's and Pillow's have a = -0.5
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1).astype(int)])
    grid = positions[0, 1:].reshape(old, old, -1)
    resized = np.einsum("ri,cj,ijw->rcw", matrix, matrix, grid, optimize=True)
    return np.concatenate([positions[:, :1], resized.reshape(1, side**2, -1)], axis=1)


def convert_weights(
    tensors: Mapping[str, np.ndarray],
    network: Network,
    torch_name: Callable[[str], str],
    image_size: int = 0,
    new_layers: tuple[str, ...] = (),
) -> Variables:
    """Gives each of the network's variables one tensor. None may be missing, and none left over.

    Args:
        torch_name: turns the dotted path of one of the network's variables into PyTorch's.
        image_size: if the variables' shapes depend on it.
        new_layers: are left out of the result.
    """
    side = image_size or network.smallest_image
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, side, side, 3), "f"))
    # BatchNorm's step counter is no weight: nothing reads it.
    unused = {name: t for name, t in tensors.items() if not name.endswith(".num_batches_tracked")}
    variables = {}
    for path, wanted in traverse_util.flatten_dict(shapes).items():
        _, *layer, leaf = path
        if layer[0] in new_layers:
            continue
        name = torch_name(".".join([*layer, TORCH_NAMES.get(leaf, leaf)]))
        if name not in unused:
            raise UserError(f"These weights are not {type(network).__name__}'s: {name} is missing.")
        tensor = unused.pop(name)
        if leaf == "kernel":
            tensor = tensor.transpose(_KERNEL_AXES.get(tensor.ndim))
        network.require(
            tensor.shape == wanted.shape, f"{name} in the shape {wanted.shape}, not {tensor.shape}"
        )
        variables[path] = tensor.astype(wanted.dtype)
    if unused:
        named = ", ".join(sorted(unused)[:5]) + ", …" * (len(unused) > 5)
        raise UserError(f"{type(network).__name__} has no place for {named}.")
    return traverse_util.unflatten_dict(variables)


def inception_v3_variables(weights: str = INCEPTION_V3) -> Variables:
    """Reads timm's weights, by name or from a folder, for `InceptionV3(num_classes=1000)`."""
    tensors = read_tensors(weights)

    def torch_name(name: str) -> str:
        return name.removeprefix("stem.").replace(".norm", ".bn").replace("classifier", "fc")

    # The auxiliary classifier served the original training alone, and has no part in the logits.
    kept = {name: t for name, t in tensors.items() if not name.startswith("AuxLogits.")}
    return convert_weights(kept, InceptionV3(num_classes=1000), torch_name)
