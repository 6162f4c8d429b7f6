"""How far the pretrained networks are from PyTorch's, on the same weights and inputs.

    pip install '.[bench]' && python -m benchmarks.references

The two steps may run in separate environments: `--save FILE.npz` needs only PyTorch, timm and
transformers, and `--load FILE.npz` only jaxleaf.
"""

import numpy as np

from benchmarks.flags import parser_for

# Each with the layer whose output is the reference's last map.
MODELS = {
    "facebook/dinov2-small": ("dinov2", "layernorm"),
    "timm/resnet18.a1_in1k": ("resnet", "layer4_1"),
    "timm/resnet50.a1_in1k": ("resnet", "layer4_2"),
}
SIZES = (56, 224)


def image(size: int) -> np.ndarray:
    return np.random.RandomState(0).uniform(-1, 1, (1, size, size, 3)).astype(np.float32)


def of_pytorch(weights: str, size: int) -> np.ndarray:
    import timm
    import torch
    import transformers

    mean, deviation = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    standard = ((image(size) + 1) / 2 - mean) / deviation
    pixels = torch.from_numpy(standard).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        if MODELS[weights][0] == "dinov2":
            return transformers.AutoModel.from_pretrained(weights).eval()(pixels)[0].numpy()
        model = timm.create_model(weights.removeprefix("timm/"), pretrained=True).eval()
        return model.forward_features(pixels).permute(0, 2, 3, 1).numpy()


def of_jaxleaf(weights: str, size: int) -> np.ndarray:
    import jax

    from jaxleaf.models.backbone import Backbone
    from jaxleaf.models.pretrained import published_variables, with_architecture
    from jaxleaf.models.registry import build_network

    name, layer = MODELS[weights]
    network = build_network(name, with_architecture(name, {"weights": weights}), 2)
    assert isinstance(network, Backbone)

    def last_map(variables: dict, images: jax.Array) -> jax.Array:
        _, seen = network.apply(
            variables, images, method="frozen_layers", capture_intermediates=True
        )
        return seen["intermediates"][layer]["__call__"][0]

    with jax.default_matmul_precision("highest"):
        return np.asarray(jax.jit(last_map)(published_variables(network, size), image(size)))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--save")
    parser.add_argument("--load")
    flags = parser.parse_args()
    cases = {f"{weights} at {size} px": (weights, size) for weights in MODELS for size in SIZES}
    theirs = np.load(flags.load) if flags.load else {k: of_pytorch(*v) for k, v in cases.items()}
    if flags.save:
        np.savez(flags.save, **theirs)
        return
    for name, case in cases.items():
        gap, largest = np.abs(of_jaxleaf(*case) - theirs[name]).max(), np.abs(theirs[name]).max()
        print(f"{name}: differs by at most {gap:.1e}, in values of up to {largest:.1f}")


if __name__ == "__main__":
    main()
