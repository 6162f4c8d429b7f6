"""From a config and a SOURCE to a checked config, a split, and the description of a run."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxleaf import __version__
from jaxleaf.analysis.novelty import ENOUGH_TO_COUNT
from jaxleaf.core.config import ConfigSource, load_config, network_options
from jaxleaf.core.errors import UserError
from jaxleaf.core.runs import PathLike
from jaxleaf.data.dataset import Dataset, join_datasets, open_dataset
from jaxleaf.data.splits import Split, split_dataset
from jaxleaf.inference.storage import find_model, read_description
from jaxleaf.models.pretrained import with_architecture
from jaxleaf.models.registry import build_network, check_sections, with_tuples
from jaxleaf.photos.records import SPLITS
from jaxleaf.training.devices import Devices
from jaxleaf.workflows.lineage import Parent, weights_digest

_LIBRARIES = (
    "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy", "pillow",
)  # fmt: skip


Sources = PathLike | Sequence[PathLike]


def checked_config(
    source: ConfigSource, data: Sources | None, overrides: Mapping[str, Any]
) -> ConfigDict:
    """Loads a config and checks all of it, its network's options too, before any work is done.

    The result also holds what the model of `init_from`, or else published weights, dictate.
    """
    changes = dict(overrides)
    if data is not None:
        first, *more = listed(data)
        changes |= {"data.source": first, "data.more_sources": tuple(more)}
    config = load_config(source, changes)
    check_sections(config)
    if config.init_from:
        config = _with_parents_network(config, changes)
    elif options := with_architecture(config.network, network_options(config)):
        config = load_config(ConfigDict({**config, config.network: options}))
    build_network(config.network, network_options(config), 2).check(config.image_size)
    return config


def _with_parents_network(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    parent = read_description(find_model(config.init_from))
    name, options = parent["network"]["name"], with_tuples(parent["network"]["options"])
    taken = {"network": name, name: options, "image_size": parent["preprocessing"]["image_size"]}
    config = load_config(ConfigDict({**config, **taken}), changes)
    if network_options(config).get("weights") != options.get("weights"):
        raise UserError("init_from gives the weights. Do not name published ones beside it.")
    return config


def listed(data: Sources) -> list[str]:
    """A `Path` is made absolute, since the text of Path("./beans") would name a built-in set."""
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not sources:
        raise UserError("data is an empty list. Give at least one source.")
    return [x if isinstance(x, str) else str(Path(x).expanduser().absolute()) for x in sources]


def open_sources(config: ConfigDict) -> Dataset:
    sources = (config.data.source, *config.data.more_sources)
    parts = [open_dataset(source, config.image_size) for source in sources]
    if any(photo.split for part in parts for photo in part.photos) and not config.folds:
        parts = [_with_own_split(config, part) for part in parts]
    return join_datasets(parts)


def _with_own_split(config: ConfigDict, part: Dataset) -> Dataset:
    """Beside a source that has a split, one with none would all train, and never be scored."""
    enough = len(part.photos) * config.data.validation_fraction >= ENOUGH_TO_COUNT
    if enough and not any(photo.split for photo in part.photos):
        with contextlib.suppress(UserError):  # it may hold a single class, or too few of one
            sides = sides_by_photo(split_for(config, part))
            photos = [replace(p, split=sides.get(i, "")) for i, p in enumerate(part.photos)]
            return replace(part, photos=tuple(photos))
    return part


def split_for(config: ConfigDict, dataset: Dataset, fold: int = 0) -> Split:
    """Returns the split that a config asks for. Folds count from 0."""
    return split_dataset(
        dataset,
        seed=config.split_seed,
        split_by=config.data.split_by,
        validation_fraction=config.data.validation_fraction,
        test_fraction=config.data.test_fraction,
        group_pattern=config.data.group_pattern,
        folds=config.folds,
        fold=fold,
    )


def sides_by_photo(split: Split) -> dict[int, str]:
    return {int(index): side for side in SPLITS for index in getattr(split, side)}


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
