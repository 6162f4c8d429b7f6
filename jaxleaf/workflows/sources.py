"""From a config's sources to one dataset, and to its split."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ml_collections import ConfigDict

from jaxleaf.analysis.novelty import ENOUGH_TO_COUNT
from jaxleaf.core.errors import UserError
from jaxleaf.core.runs import PathLike
from jaxleaf.data.dataset import Dataset, join_datasets, open_dataset
from jaxleaf.data.splits import Split, split_dataset
from jaxleaf.photos.records import SPLITS

Sources = PathLike | Sequence[PathLike]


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
