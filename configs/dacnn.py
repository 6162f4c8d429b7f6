"""DACNN.

    python main.py --config=configs/dacnn.py --data=PHOTOS    # a few minutes on a laptop
    python main.py --config=configs/dacnn.py:paper            # the paper's setting, for a GPU

docs/performance.md has the results.
"""

from ml_collections import ConfigDict

from jaxleaf.core.config import check_variant, default_config


def get_config(variant: str = "") -> ConfigDict:
    check_variant(variant, "paper")
    config = default_config()
    config.network = "dacnn"
    config.dacnn = {
        "widths": (32, 64, 128),
        "depth": 3,
        "dense": (256, 128),
        "branch": True,
        "lrn": "paper",
        "dropout": 0.5,
    }

    if variant == "paper":
        config.name = "dacnn-paper"
        config.data.source = "wheat"
        config.image_size = 128
        config.batch_size = 64
        config.steps = 50_000
        config.evaluate_every = 5_000
        config.learning_rate = 1e-3
        config.schedule = "constant"
        config.augment.dacnn = True
        config.balance = False
        config.keep = "last"
        return config

    config.name = "dacnn"
    config.dacnn.widths = (16, 32, 64)
    config.auto_epochs = 14
    config.learning_rate = 3e-3
    config.weight_decay = 0.05
    config.clip_norm = 1.0
    config.focus = 5.0
    config.augment.flips = True
    config.augment.noise = 0.18
    return config
