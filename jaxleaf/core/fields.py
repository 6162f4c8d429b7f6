"""Every field of a config: its default, its meaning and the values that it may take."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rule:
    wanted: str
    holds: Callable[[Any], bool]


@dataclass(frozen=True)
class Field:
    default: Any
    meaning: str
    rule: Rule = Rule("anything", lambda _: True)


def _one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda value: value in choices)


def _between(low: float, high: float) -> Rule:
    return Rule(f"from {low} to {high}", lambda value: low <= value <= high)


_POSITIVE = Rule("above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE = Rule("0 or more", lambda value: 0 <= value < math.inf)
_SEED = _between(0, 2**32 - 1)

# A network's own options are not here: they are its module's fields, in a section of its name.
FIELDS = {
    "name": Field(
        "custom",
        "Starts the name of the default run folder.",
        Rule("letters, digits, - and _", lambda value: bool(re.fullmatch(r"[\w-]+", value))),
    ),
    "network": Field("horesnet", "The network. Its options are in the section of the same name."),
    "head": Field(
        "softmax", "What classifies the embedding.", _one_of("softmax", "svm", "knn", "forest")
    ),
    "init_from": Field("", "A run whose model is adapted. Its network and image_size are used."),
    "seed": Field(0, "Seeds the weights, the order of photos, augmentation and dropout.", _SEED),
    "split_seed": Field(0, "Seeds the split.", _SEED),
    "folds": Field(
        0,
        "Grouped cross-validation with this many runs; 0 for one split.",
        Rule("0, or from 2 to 100", lambda value: value == 0 or 2 <= value <= 100),
    ),
    "epochs": Field(0, "Passes over the training photos; 0 follows auto_epochs.", _NOT_NEGATIVE),
    "auto_epochs": Field(
        20, "Epochs for 10,000 training photos; 8 times fewer get twice as many.", _POSITIVE
    ),
    "auto_steps": Field(
        0, "The fewest steps, up to 400 epochs, that auto_epochs may come to.", _NOT_NEGATIVE
    ),
    "steps": Field(0, "Training steps; wins over epochs when above 0.", _NOT_NEGATIVE),
    "views": Field(
        0, "Changed views of a photo for a pretrained network; 0 is automatic.", _between(0, 100)
    ),
    "evaluate_every": Field(
        0, "Steps between validations; 0 for each epoch, but at most 50 in all.", _NOT_NEGATIVE
    ),
    "keep": Field(
        "best", "Keep the weights that validate best, or the last.", _one_of("best", "last")
    ),
    "batch_size": Field(32, "Photos in a step, over all devices.", _POSITIVE),
    "image_size": Field(64, "The side to which the whole photo is resized.", _between(16, 1024)),
    "optimiser": Field("adam", "Adam, or Muon for the hidden kernels.", _one_of("adam", "muon")),
    "learning_rate": Field(1e-3, "The highest learning rate.", _POSITIVE),
    "schedule": Field(
        "one_cycle",
        "A rise, then a straight or a cosine fall to zero; or none.",
        _one_of("one_cycle", "cosine", "constant"),
    ),
    "weight_decay": Field(0.0, "Decoupled decay of the kernels, as in AdamW.", _NOT_NEGATIVE),
    "clip_norm": Field(0.0, "The largest norm of a gradient; 0 for no limit.", _NOT_NEGATIVE),
    "label_smoothing": Field(0.0, "The share of a label spread over all.", _between(0, 0.5)),
    "focus": Field(
        1.0, "How much more often a hard photo is shown than an easy one.", _between(1, 100)
    ),
    "error_rate": Field(
        0.02, "The share of wrong answers to allow among those marked ok.", _between(0.001, 0.5)
    ),
    "balance": Field(True, "Treat classes as equally likely, however many photos each has."),
    "parallel": Field("jit", "How the step is spread over devices.", _one_of("jit", "pmap")),
    "precision": Field(
        "auto",
        "The type of activations; auto is bfloat16 on TPUs and on GPUs made for it.",
        _one_of("auto", "float32", "bfloat16"),
    ),
    "steps_per_dispatch": Field(
        0, "Steps in one call to the devices; 0 is up to 32, but 1 on a CPU.", _between(0, 1000)
    ),
    "data.source": Field("sample", "The SOURCE, when --data is not given."),
    "data.more_sources": Field(
        (),
        "Further ones, as when --data is repeated.",
        Rule("names or paths", lambda value: all(isinstance(item, str) for item in value)),
    ),
    "data.split_by": Field(
        "group", "Keep a leaf's photos together, or leak as papers do.", _one_of("group", "image")
    ),
    "data.group_pattern": Field("", "A regular expression that finds the group in a photo's path."),
    "data.validation_fraction": Field(
        0.1, "The share of photos that chooses the model.", _between(0.01, 0.4)
    ),
    "data.test_fraction": Field(0.2, "The share of photos that scores it.", _between(0.01, 0.5)),
    "data.loading": Field(
        "auto",
        "Hold the photos on the devices, or stream them; auto holds them if they fit.",
        _one_of("auto", "resident", "stream"),
    ),
    "augment.flips": Field(False, "Mirror images and quarter turns."),
    "augment.shift": Field(0.0, "The largest shift, as a share of the side.", _between(0, 0.5)),
    "augment.shift_from": Field(0, "A run of fewer epochs is not shifted.", _NOT_NEGATIVE),
    "augment.lighting": Field(
        0.0, "The largest change of brightness and contrast; half of it, of colour.", _between(0, 1)
    ),
    "augment.full_at": Field(
        0,
        "A run of fewer epochs relights only that share of photos; under a fifth, none.",
        _NOT_NEGATIVE,
    ),
    "augment.noise": Field(
        0.0, "The largest deviation of noise, as in a photo of 256 px.", _between(0, 0.5)
    ),
    "augment.colour": Field(
        0.0, "The largest change of saturation; pretrained networks only.", _between(0, 1)
    ),
    "augment.scenes": Field(
        0.0, "The share of lab leaves set in foliage; pretrained networks only.", _between(0, 1)
    ),
    "augment.dacnn": Field(False, "The five augmentations of DACNN's paper."),
}
