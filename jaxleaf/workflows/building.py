"""From a split to a whole model: its weights, head, calibration and sense of novelty."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxleaf.analysis.calibration import calibrate
from jaxleaf.analysis.novelty import ENOUGH_TO_COUNT, Novelty, Sample, fit_novelty
from jaxleaf.core.config import network_options
from jaxleaf.core.progress import say
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.splits import Split
from jaxleaf.data.views import ONLY_IN_VIEWS
from jaxleaf.inference.heads import fit_head
from jaxleaf.inference.model import Model, Readings
from jaxleaf.models.backbone import Backbone
from jaxleaf.models.network import Variables
from jaxleaf.training.checkpoints import Record
from jaxleaf.training.loop import fit
from jaxleaf.training.trainer import Start
from jaxleaf.workflows.tuning import StoredReader, tune

_PHOTOS_FOR_NOVELTY = 2400  # of each source, shared among its classes
_LEAST_OF_A_CLASS = 50


class Fitted(NamedTuple):
    """A trained network, still without a head, a calibration or a sense of novelty."""

    model: Model
    step: int  # at which its weights were taken
    history: list[Record]
    stored: StoredReader | None


def train_network(
    config: ConfigDict, dataset: Dataset, split: Split, given: Variables, folder: Path
) -> Fitted:
    """`given` are the weights to start from, if any."""
    options = network_options(config)
    size, augmentation = config.image_size, config.augment.to_dict()
    model = Model(config.network, options, dataset.classes, size, given, drawn=dataset.drawn)
    train = np.repeat(split.train, showings(dataset.origins[split.train]))
    if isinstance(model.network, Backbone):
        trained, stored = tune(config, model, dataset, train, split.validation, folder)
    else:
        if unused := [name for name in ONLY_IN_VIEWS if augmentation[name]]:
            say(f"Not used, as it is for pretrained networks: augment.{', '.join(unused)}.")
        sides = Examples.of(dataset, train), Examples.of(dataset, split.validation)
        start = Start(model.network, given, (size, size, 3))
        trained, stored = fit(config, len(dataset.classes), *sides, folder, start=start), None
        augmentation = trained.augmentation | dict.fromkeys(unused, 0.0)
    model = dataclasses.replace(model, variables=trained.variables, augmentation=augmentation)
    return Fitted(model, trained.step, trained.history, stored)


def showings(origins: Indices) -> Indices:
    """How often each photo stands in an epoch: a few added ones would be lost among thousands."""
    sizes = np.bincount(origins)[origins]
    return np.sqrt(sizes.max() / sizes).round().astype(int)


def build_model(config: ConfigDict, dataset: Dataset, split: Split, fitted: Fitted) -> Model:
    """Uses the training and validation photos alone."""
    model, stored = fitted.model, fitted.stored
    read = stored.readings if stored else functools.partial(read_photos, model, dataset)

    if config.head != "softmax":
        embeddings, labels = read(split.train).embeddings, dataset.labels[split.train]
        head = fit_head(config.head, embeddings, labels, config.seed, len(model.classes))
        model = dataclasses.replace(model, head=head)

    # A head's logits are the model's own to compute.
    validate = functools.partial(read_photos, model, dataset) if model.head else read
    checked = validate(split.validation)
    leaves = np.unique(split.groups, return_inverse=True)[1][split.validation]
    truth = dataset.labels[split.validation]
    calibration = calibrate(checked.logits, truth, leaves, config.error_rate)
    novelty = _fit_novelty(dataset, split, checked, read)
    if stored:
        stored.remove()
    return dataclasses.replace(model, calibration=calibration, novelty=novelty)


def read_photos(model: Model, dataset: Dataset, indices: Indices) -> Readings:
    parts = [model.readings(images) for images in Examples.of(dataset, indices).chunks()]
    return Readings(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_novelty(
    dataset: Dataset,
    split: Split,
    checked: Readings,
    read: Callable[[Indices], Readings],
) -> Novelty:
    """Only validation photos can tell how far a source's photos reach.

    So a source with few of them shares the largest one's region, and one with none adds nothing.
    """
    checks = np.bincount(dataset.origins[split.validation], minlength=len(dataset.sources))
    regions = np.where(checks < ENOUGH_TO_COUNT, checks.argmax(), np.arange(len(checks)))
    regions = np.where(checks > 0, regions, -1)[dataset.origins]
    samples, traits = [], [checked.traits]
    for region in np.unique(regions[split.validation]):
        own = split.train[regions[split.train] == region]
        photos = _spread_over_classes(own if len(own) > 1 else split.train, dataset.labels)
        validation = checked.profiles[regions[split.validation] == region]
        learned = read(photos)
        samples.append(Sample(learned.profiles, dataset.labels[photos], validation))
        traits.append(learned.traits)
    return fit_novelty(samples, np.concatenate(traits))


def _spread_over_classes(photos: Indices, labels: Indices) -> Indices:
    photos = np.random.default_rng(0).permutation(photos)
    classes = np.unique(labels[photos])
    each = max(_PHOTOS_FOR_NOVELTY // len(classes), _LEAST_OF_A_CLASS)
    return np.sort(np.concatenate([photos[labels[photos] == c][:each] for c in classes]))
