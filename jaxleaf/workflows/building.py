"""From a split to a whole model: its weights, head, calibration and sense of novelty."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from jaxleaf.analysis.calibration import calibrate
from jaxleaf.analysis.novelty import Novelty, Sample, fit_novelty, picture_traits
from jaxleaf.core.config import network_options
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.splits import Split
from jaxleaf.inference.heads import fit_head
from jaxleaf.inference.model import Model, Readings
from jaxleaf.models.network import Variables
from jaxleaf.models.registry import build_network
from jaxleaf.training.loop import Trained, fit
from jaxleaf.training.trainer import Start

_PHOTOS_FOR_NOVELTY = 2400  # of each source, shared among its classes
_LEAST_OF_A_CLASS = 50
_LEAST_FOR_A_REGION = 10


def train_network(
    config: ConfigDict, dataset: Dataset, split: Split, given: Variables, folder: Path
) -> Trained:
    """`given` are the weights to start from, if any."""
    classes, size = len(dataset.classes), config.image_size
    train = Examples.of(dataset, np.repeat(split.train, showings(dataset.origins[split.train])))
    validation = Examples.of(dataset, split.validation)
    network = build_network(config.network, network_options(config), classes)
    start = Start(network, given, (size, size, 3))
    return fit(config, classes, train, validation, folder, start=start)


def showings(origins: Indices) -> Indices:
    """How often each photo stands in an epoch: a few added ones would be lost among thousands."""
    sizes = np.bincount(origins)[origins]
    return np.sqrt(sizes.max() / sizes).round().astype(int)


def build_model(config: ConfigDict, dataset: Dataset, split: Split, trained: Trained) -> Model:
    """Uses the training and validation photos alone."""
    model = Model(
        config.network,
        network_options(config),
        dataset.classes,
        config.image_size,
        trained.variables,
        augmentation=config.augment.to_dict(),
        drawn=dataset.drawn,
    )

    def embed(indices: Indices) -> Float[np.ndarray, "photos features"]:
        return read_photos(model, dataset, indices).embeddings

    if config.head != "softmax":
        labels = dataset.labels[split.train]
        head = fit_head(config.head, embed(split.train), labels, config.seed, len(model.classes))
        model = dataclasses.replace(model, head=head)

    checked = read_photos(model, dataset, split.validation)
    leaves = np.unique(split.groups, return_inverse=True)[1][split.validation]
    truth = dataset.labels[split.validation]
    calibration = calibrate(checked.logits, truth, leaves, config.error_rate)
    novelty = _fit_novelty(dataset, split, checked, embed)
    return dataclasses.replace(model, calibration=calibration, novelty=novelty)


def read_photos(model: Model, dataset: Dataset, indices: Indices) -> Readings:
    parts = [model.readings(images) for images in Examples.of(dataset, indices).chunks()]
    return Readings(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_novelty(
    dataset: Dataset,
    split: Split,
    checked: Readings,
    embed: Callable[[Indices], Float[np.ndarray, "photos features"]],
) -> Novelty:
    sizes = np.bincount(dataset.origins[split.train], minlength=dataset.origins.max() + 1)
    regions = np.where(sizes < _LEAST_FOR_A_REGION, sizes.argmax(), np.arange(len(sizes)))
    regions = regions[dataset.origins]
    samples, traits = [], [checked.traits]
    for region in np.unique(regions[split.train]):
        photos = _spread_over_classes(split.train[regions[split.train] == region], dataset.labels)
        validation = checked.embeddings[regions[split.validation] == region]
        samples.append(Sample(embed(photos), dataset.labels[photos], validation))
        traits += map(picture_traits, Examples.of(dataset, photos).chunks())
    return fit_novelty(samples, np.concatenate(traits))


def _spread_over_classes(photos: Indices, labels: Indices) -> Indices:
    photos = np.random.default_rng(0).permutation(photos)
    classes = np.unique(labels[photos])
    each = max(_PHOTOS_FOR_NOVELTY // len(classes), _LEAST_OF_A_CLASS)
    return np.sort(np.concatenate([photos[labels[photos] == c][:each] for c in classes]))
