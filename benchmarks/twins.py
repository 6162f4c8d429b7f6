"""HOResNet and DACNN in PyTorch, with the layer names of the Flax networks, and their step.

With a stride of 2, Flax pads a map after its last pixel, and PyTorch's quick, built-in padding
comes before the first. So a twin is the same network turned by 180°: its kernels and its images.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from flax import traverse_util
from ml_collections import ConfigDict
from torch import Tensor, nn
from torch.nn import functional

from jaxleaf.models.network import Network, Variables
from jaxleaf.models.pretrained import TORCH_NAMES


class ConvNormRelu(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(x)))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.down = ConvNormRelu(inputs, outputs, stride=2)
        self.narrow = ConvNormRelu(outputs, outputs // 2, size=1)
        self.widen = ConvNormRelu(outputs // 2, outputs)

    def forward(self, x: Tensor) -> Tensor:
        a = self.down(x)
        return a + self.widen(self.narrow(a))


class HOResNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1 = ConvNormRelu(3, 8)
        self.block1 = ResidualBlock(8, 16)
        self.block2 = ResidualBlock(16, 32)
        self.block3 = ResidualBlock(32, 64)
        self.conv2 = ConvNormRelu(112, 64)
        self.conv3 = ConvNormRelu(64, 64)
        self.conv4 = ConvNormRelu(64, 128)
        self.conv5 = ConvNormRelu(128, 64, size=1)
        self.block4 = ResidualBlock(64, 192)
        self.classifier = nn.Linear(192, classes)

    def forward(self, images: Tensor) -> Tensor:
        low = self.block1(self.conv1(images))
        middle = self.block2(low)
        pooled = functional.avg_pool2d(low, 4), functional.avg_pool2d(middle, 2)
        x = torch.cat([*pooled, self.block3(middle)], dim=1)
        x = functional.max_pool2d(self.conv3(self.conv2(x)), 2)
        return self.classifier(self.block4(self.conv5(self.conv4(x))).mean((2, 3)))


class DABranch(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return x + functional.elu(self.conv(self.dropout(x)))


def local_response_norm(x: Tensor) -> Tensor:
    """As slices, which the compiler fuses; PyTorch's own goes through a 3-D pooling."""
    squares = functional.pad(x.float().square(), (0, 0, 0, 0, 2, 2))
    nearby = sum(squares[:, j : j + x.shape[1]] for j in range(5))
    return (x * torch.exp(-0.75 * torch.log(2 + 1e-4 * nearby))).to(x.dtype)


class DACNN(nn.Module):
    """Of the papers' shape: three pooled convolutions, three branches, three dense layers."""

    def __init__(self, classes: int, options: ConfigDict) -> None:
        super().__init__()
        (a, b, c), (d, e) = options.widths, options.dense
        self.conv1, self.conv2, self.conv3 = (
            nn.Conv2d(*sizes, 3, padding=1) for sizes in [(3, a), (a, b), (b, c)]
        )
        self.deep1, self.deep2, self.deep3 = (DABranch(c, options.dropout) for _ in range(3))
        self.dense1, self.dense2 = nn.Linear(c, d), nn.Linear(d, e)
        self.classifier = nn.Linear(e, classes)

    def forward(self, x: Tensor) -> Tensor:
        for conv in (self.conv1, self.conv2, self.conv3):
            x = functional.elu(functional.max_pool2d(conv(x), 2))
        x = self.deep3(self.deep2(self.deep1(local_response_norm(x))))
        x = local_response_norm(x).mean((2, 3))
        return self.classifier(functional.elu(self.dense2(functional.elu(self.dense1(x)))))


def twin_of(config: ConfigDict, variables: Variables) -> nn.Module:
    """Returns the config's network with these variables. None may be missing or left over."""
    classes = len(variables["params"]["classifier"]["bias"])
    twin = HOResNet(classes) if config.network == "horesnet" else DACNN(classes, config.dacnn)
    tensors = {name: t for name, t in twin.state_dict().items() if "num_batches_tracked" in name}
    for (_, *layer, leaf), array in traverse_util.flatten_dict(variables).items():
        if leaf == "kernel":
            array = array[::-1, ::-1].transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
        tensors[".".join([*layer, TORCH_NAMES.get(leaf, leaf)])] = torch.tensor(array.copy())
    twin.load_state_dict(tensors)
    return twin


def twin_error(config: ConfigDict, network: Network, variables: Variables) -> float:
    """Returns the largest difference between the two libraries' logits, over the largest logit."""
    rng = np.random.default_rng(0)

    def disturb(leaf: np.ndarray) -> np.ndarray:
        # Fresh biases and statistics are all 0 or 1, and would hide a mix-up.
        return leaf + np.float32(rng.uniform(-0.1, 0.1, leaf.shape)) if leaf.ndim == 1 else leaf

    variables = jax.tree.map(disturb, variables)
    images = rng.uniform(-1, 1, (2, config.image_size, config.image_size, 3)).astype(np.float32)
    with jax.default_matmul_precision("highest"):
        ours = np.asarray(jax.jit(network.apply)(variables, images).logits)
    with torch.no_grad():
        turned = torch.tensor(images).permute(0, 3, 1, 2).flip(2, 3)
        theirs = twin_of(config, variables).eval()(turned).numpy()
    return float(np.abs(ours - theirs).max() / np.abs(ours).max())


def twin_step(twin: Any, config: ConfigDict, precision: str, device: str) -> Callable[[], None]:
    """Returns a compiled training step on one batch that stays on the device, not augmented."""
    # TF32 for float32, as XLA has by default, and the quickest of cuDNN's convolutions.
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    twin = twin.train().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(
        twin.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
    )
    shape = (config.batch_size, config.image_size, config.image_size, 3)
    pixels = torch.randint(256, shape, dtype=torch.uint8, device=device).permute(0, 3, 1, 2)
    labels = torch.arange(config.batch_size, device=device) % twin.classifier.out_features

    @torch.compile(fullgraph=True, dynamic=False, mode="max-autotune" if device == "cuda" else None)
    def loss_of(pixels: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            logits = twin(pixels / 127.5 - 1)
        return functional.cross_entropy(logits.float(), labels)

    def step() -> None:
        torch.compiler.cudagraph_mark_step_begin()
        optimiser.zero_grad()
        loss_of(pixels, labels).backward()
        if config.clip_norm:
            nn.utils.clip_grad_norm_(twin.parameters(), config.clip_norm, foreach=True)
        optimiser.step()

    return step
