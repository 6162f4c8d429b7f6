"""A pretrained network with a new head: the best model from few photos.

    python main.py --config=configs/finetune.py --data=PHOTOS           # DINOv2-small, 88 MB
    python main.py --config=configs/finetune.py:resnet --data=PHOTOS    # ResNet-18, 47 MB

The first run downloads the weights. docs/finetune.md has the results.
"""

from ml_collections import ConfigDict

from jaxleaf.core.config import check_variant, default_config


def get_config(variant: str = "") -> ConfigDict:
    check_variant(variant, "resnet")
    config = default_config()
    config.name = "finetune"
    config.image_size = 224
    config.auto_epochs = 5
    config.auto_steps = 150
    config.keep = "last"  # a few validation photos would choose by chance
    config.learning_rate = 3e-3
    config.label_smoothing = 0.1
    config.augment.flips = True
    config.augment.shift = 0.08
    config.augment.lighting = 0.2
    config.augment.colour = 0.5
    config.augment.scenes = 0.75
    config.augment.noise = 0.18

    if variant == "resnet":
        config.name = "finetune-resnet"
        config.network = "resnet"
        config.resnet = {"weights": "timm/resnet18.a1_in1k", "tuned": 0, "detectors": 128}
    else:
        config.network = "dinov2"
        config.dinov2 = {"weights": "facebook/dinov2-small", "tuned": 0, "detectors": 128}
    return config
