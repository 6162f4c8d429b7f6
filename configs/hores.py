"""HOResNet.

    python main.py --config=configs/hores.py --data=PHOTOS    # a few minutes on a laptop
    python main.py --config=configs/hores.py:paper            # the paper's setting, for a GPU

docs/performance.md has the results.
"""

from ml_collections import ConfigDict

from jaxleaf.core.config import check_variant, default_config


def get_config(variant: str = "") -> ConfigDict:
    check_variant(variant, "paper")
    config = default_config()
    config.network = "horesnet"
    config.horesnet = {"horb": True, "feedback": False}

    if variant == "paper":
        config.name = "hores-paper"
        config.data.source = "plant_village_hores"
        config.data.split_by = "image"
        config.image_size = 256
        config.batch_size = 120
        config.epochs = 100
        config.learning_rate = 2e-3
        config.schedule = "constant"
        config.balance = False
        config.keep = "last"
        return config

    config.name = "hores"
    config.auto_epochs = 11
    config.learning_rate = 4e-3
    config.weight_decay = 0.05
    config.focus = 5.0
    config.augment.flips = True
    config.augment.noise = 0.18
    return config
