import numpy as np
import pytest
from PIL import Image

from jaxleaf.core.config import load_config
from jaxleaf.data.corruptions import CORRUPTIONS, spoil

GREY = Image.new("RGB", (64, 64), (128, 128, 128))


def spoilt(kind, photo=GREY, seed=0):
    return np.array(list(spoil(photo, [kind], seed)), float)


def test_levels_mean_what_their_units_say():
    def levels(kind):
        return np.array(CORRUPTIONS[kind].levels)

    variances = (spoilt("gaussian") / 255).var(axis=(1, 2, 3))
    assert variances == pytest.approx(levels("gaussian"), rel=0.05)
    replaced = (spoilt("salt_and_pepper") != 128).mean(axis=(1, 2, 3))
    assert replaced == pytest.approx(levels("salt_and_pepper"), rel=0.3)
    gains = spoilt("brightness")[:, 0, 0, 1] / 128
    assert 100 * (gains - 1) == pytest.approx(levels("brightness"), abs=0.5)
    casts = 100 * (spoilt("colour_cast")[:, 0, 0] / 128 - 1)
    assert casts == pytest.approx(np.outer(levels("colour_cast"), [1, 0, -1]), abs=0.5)

    edge = Image.fromarray(np.tile(np.uint8([0, 255]).repeat(32), (64, 1))).convert("RGB")
    spread = np.diff(spoilt("blur", edge)[:, 0, :, 0]) / 255
    assert np.sqrt(spread @ (np.arange(63) - 31) ** 2) == pytest.approx(levels("blur"), rel=0.05)


def test_a_lower_jpeg_quality_loses_more():
    photo = Image.fromarray(spoilt("gaussian")[0].astype(np.uint8))
    losses = np.abs(spoilt("jpeg", photo) - np.array(photo)[None]).mean(axis=(1, 2, 3))
    assert (np.diff(losses) > 0).all()


def test_hybrid_noise_is_both():
    dotted = spoilt("salt_and_pepper")
    assert (spoilt("hybrid") == np.where(dotted == 128, spoilt("gaussian"), dotted)).all()


def test_noise_follows_its_seed():
    assert (spoilt("gaussian", seed=2**32 - 1) == spoilt("gaussian", seed=2**32 - 1)).all()
    assert (spoilt("gaussian", seed=1) != spoilt("gaussian", seed=2)).any()


def kept_out(config):
    augmentation = load_config(config).augment.to_dict()
    return {kind for kind, c in CORRUPTIONS.items() if not c.was_trained_for(augmentation)}


@pytest.mark.parametrize("config", ["leafnet", "leafnet:best", "hores", "dacnn"])
def test_blur_and_jpeg_stay_out_of_the_default_recipes(config):
    assert {"blur", "jpeg"} <= kept_out(config)


def test_what_a_recipe_trains_for_is_marked():
    assert "gaussian" not in kept_out("leafnet")
    assert kept_out("hores:paper") == set(CORRUPTIONS)
    assert kept_out("dacnn:paper") == {"salt_and_pepper", "jpeg"}
