"""A run's `config.json`: what made it, and by which it is known again."""

import importlib.metadata
import platform
from typing import Any

from ml_collections import ConfigDict

from jaxleaf import __version__
from jaxleaf.data.dataset import Dataset
from jaxleaf.training.devices import Devices
from jaxleaf.workflows.lineage import Parent, weights_digest

_LIBRARIES = (
    "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy", "pillow",
)  # fmt: skip


def describe_run(
    config: ConfigDict, dataset: Dataset, parent: Parent | None = None
) -> dict[str, Any]:
    """Returns a run's `config.json`."""
    return {
        "config": config.to_dict(),
        "fold": None,
        "parent": weights_digest(parent.model) if parent else None,
        "data": {
            "name": dataset.name,
            "sources": dataset.sources,
            "fingerprint": dataset.fingerprint,
            "drawn": dataset.drawn,
            "classes": dataset.classes,
            "photos": len(dataset.photos),
        },
        "versions": {
            "jaxleaf": __version__,
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _LIBRARIES},
        },
        "devices": [
            device.device_kind for device in Devices.for_batch(config.batch_size).mesh.devices
        ],
    }
