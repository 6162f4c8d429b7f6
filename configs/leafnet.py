"""LeafNet: the quickest way to a good model with nothing to download.

    python main.py --config=configs/leafnet.py --data=PHOTOS         # under a minute on a laptop
    python main.py --config=configs/leafnet.py:best --data=PHOTOS    # ten times as long

docs/performance.md has the results.
"""

from ml_collections import ConfigDict

from jaxleaf.core.config import check_variant, default_config


def get_config(variant: str = "") -> ConfigDict:
    check_variant(variant, "best")
    config = default_config()
    config.name = "leafnet"
    config.network = "leafnet"
    config.leafnet = {"patch": 4, "widths": (32, 48, 64), "depth": 1, "features": 192}
    config.leafnet.poses = False
    config.image_size = 80
    config.auto_epochs = 7
    config.auto_steps = 1800
    config.optimiser = "muon"
    config.learning_rate = 0.04
    config.weight_decay = 0.02
    config.label_smoothing = 0.1
    config.focus = 7.0
    config.augment.flips = True
    config.augment.noise = 0.14  # the paper's strongest, a variance of 0.02; more costs accuracy
    config.augment.shift = 0.08
    config.augment.shift_from = 12
    config.augment.lighting = 0.2
    config.augment.full_at = 50

    if variant == "best":
        config.name = "leafnet-best"
        config.leafnet = {"patch": 4, "widths": (32, 64, 96), "depth": 2, "features": 256}
        config.leafnet.poses = True
        config.image_size = 160
        config.auto_epochs = 19
        config.auto_steps = 4800
        config.keep = "last"  # near 99%, the best of many validations is the luckiest
        config.augment.noise = 0.07  # more costs a third of a point on clean photos
        config.augment.full_at = 110
    return config
