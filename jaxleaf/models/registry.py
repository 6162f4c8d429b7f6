"""The networks, by the names that configs and saved models use."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxleaf.core.config import TOP_LEVEL
from jaxleaf.core.errors import UserError
from jaxleaf.models.alexnet import AlexNet, ZFNet
from jaxleaf.models.dacnn import DACNN
from jaxleaf.models.dinov2 import DINOv2
from jaxleaf.models.horesnet import HOResNet
from jaxleaf.models.inception import InceptionV3
from jaxleaf.models.leafnet import LeafNet
from jaxleaf.models.lenet import LeNet5
from jaxleaf.models.network import Network
from jaxleaf.models.resnet import ResNet

NETWORKS: dict[str, type[Network]] = {
    "horesnet": HOResNet,
    "dacnn": DACNN,
    "leafnet": LeafNet,
    "dinov2": DINOv2,
    "resnet": ResNet,
    "lenet5": LeNet5,
    "alexnet": AlexNet,
    "zfnet": ZFNet,
    "inception_v3": InceptionV3,
}


def build_network(name: str, options: Mapping[str, Any], num_classes: int) -> Network:
    """Returns the named network, with `options` as its fields."""
    if name not in NETWORKS:
        raise UserError(f"There is no network {name!r}. Choose one of {', '.join(NETWORKS)}.")
    known = _field_names(NETWORKS[name]) - _field_names(Network)
    if unknown := options.keys() - known:
        raise UserError(
            f"{name} has no option {min(unknown)!r}. It has: {', '.join(sorted(known)) or 'none'}."
        )
    return NETWORKS[name](num_classes=num_classes, **with_tuples(options))


def with_tuples(options: Mapping[str, Any]) -> dict[str, Any]:
    """JSON gives tuples back as lists, and a module must be hashable."""
    return {name: tuple(x) if isinstance(x, list) else x for name, x in options.items()}


def check_sections(config: ConfigDict) -> None:
    """Refuses a config with a section that no network would read, such as a misspelt one."""
    for name in sorted(set(config) - TOP_LEVEL):
        build_network(name, config[name].to_dict(), num_classes=2)


def _field_names(module: type[Network]) -> set[str]:
    return {field.name for field in dataclasses.fields(module)}
