"""Adapting a trained model: what it passes on, and the photos that it must not be scored on."""

import dataclasses
import hashlib
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from jaxleaf.core.config import network_options
from jaxleaf.core.errors import UserError
from jaxleaf.data.batches import Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.signatures import match_signatures, sign_photos
from jaxleaf.data.splits import Split
from jaxleaf.inference.model import Model
from jaxleaf.inference.storage import Seen, load, load_seen
from jaxleaf.models.network import Variables
from jaxleaf.models.registry import build_network
from jaxleaf.photos.names import class_key

_CAVEAT = (
    "The score is honest only if no test photo is a new shot of a leaf that the earlier model saw: "
    "it knows its photos again, but not their leaves."
)


class Parent(NamedTuple):
    """The model of `init_from`, and the photos of each side that made it or its own parents."""

    model: Model
    seen: dict[str, Seen]


def load_parent(config: ConfigDict) -> Parent:
    model = load(config.init_from)
    network = build_network(config.network, network_options(config), len(model.classes))
    if not network.fits(model.variables, config.image_size):
        raise UserError(
            "The weights of init_from do not fit a network with these changes. Leave its options "
            "and image_size as they are."
        )
    model.check_code()
    return Parent(model, load_seen(config.init_from))


def note_photos(dataset: Dataset, indices: Indices) -> Seen:
    digests = bytes.fromhex("".join(dataset.photos[index].sha256 for index in indices))
    return Seen(np.frombuffer(digests, np.uint8).reshape(-1, 32), sign_photos(dataset, indices))


def were_seen(photos: Seen, earlier: Seen) -> Bool[np.ndarray, "photos"]:
    """Whether each photo is one of the earlier ones, or a copy of one."""
    digests = {digest.tobytes() for digest in earlier.sha256}
    same = np.array([digest.tobytes() in digests for digest in photos.sha256], bool)
    return same | match_signatures(photos.signatures, earlier.signatures)


def with_ancestors(own: dict[str, Seen], ancestors: dict[str, Seen]) -> dict[str, Seen]:
    return jax.tree.map(lambda *parts: np.concatenate(parts), own, ancestors)


def without_ancestors(split: Split, dataset: Dataset, ancestors: dict[str, Seen]) -> Split:
    """Moves to the training side each leaf that the model would know from its earlier training."""
    sides = {"train": split.train, "validation": split.validation, "test": split.test}
    photos, groups = note_photos(dataset, np.arange(len(dataset.photos))), np.array(split.groups)
    known = {side: groups[were_seen(photos, seen)] for side, seen in ancestors.items()}
    barred = {"validation": known["train"], "test": np.concatenate(list(known.values()))}
    for side, leaves in barred.items():
        unfair = np.isin(groups[sides[side]], leaves)
        if unfair.all():
            raise UserError(
                f"The model of init_from has already seen every leaf on the {side} side, so no "
                "honest score is left. Add new photos, or keep the split that it was trained on."
            )
        sides["train"] = np.union1d(sides["train"], sides[side][unfair])
        sides[side] = sides[side][~unfair]
    notes = (*split.notes, _CAVEAT)
    if moved := len(sides["train"]) - len(split.train):
        notes += (
            f"Moved to the training side, as the earlier model knew their leaves: {moved:,}.",
        )
    train, validation, test = sides.values()
    return dataclasses.replace(split, train=train, validation=validation, test=test, notes=notes)


def inherited_variables(parent: Model, classes: tuple[str, ...]) -> Variables:
    """The parent's weights. Each class that it knew keeps its column of the classifier."""
    known = {class_key(name): number for number, name in enumerate(parent.classes)}
    columns = [known.get(class_key(name), len(known)) for name in classes]

    def rearrange(old: np.ndarray) -> np.ndarray:  # a new class starts as the average one
        return np.concatenate([old, old.mean(axis=-1, keepdims=True)], axis=-1)[..., columns]

    params = dict(parent.variables["params"])
    params["classifier"] = jax.tree.map(rearrange, params["classifier"])
    return {**parent.variables, "params": params}


def weights_digest(model: Model) -> str:
    """Tells one parent from another, wherever they lie."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(model.variables):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()
