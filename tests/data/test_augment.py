import jax
import numpy as np
import pytest

from jaxleaf.core.config import default_config
from jaxleaf.data.augment import add_shrunk_noise, augment, for_length
from jaxleaf.data.keys import example_keys
from jaxleaf.data.noise import gaussian
from jaxleaf.photos.preprocess import preprocess

IMAGE = np.random.default_rng(0).integers(77, 153, (10, 10, 3), dtype=np.uint8)


def settings_with(**changes):
    settings = default_config().augment
    settings.update(changes)
    return settings


def augmented(share=1, **changes):
    images = np.broadcast_to(IMAGE, (200, *IMAGE.shape))
    settings = settings_with(**changes)
    change = jax.jit(lambda key, x: augment(example_keys(key, 200), x, settings, share))
    return np.round(255 * np.asarray(change(jax.random.key(0), images))).astype(np.uint8)


def test_nothing_changes_unless_asked():
    assert (augmented() == IMAGE).all()


def test_flips_give_exactly_the_eight_symmetries():
    poses = {np.rot90(face, k).tobytes() for face in (IMAGE, IMAGE[::-1]) for k in range(4)}
    assert {image.tobytes() for image in augmented(flips=True)} == poses


def test_shifts_are_by_whole_pixels_up_to_the_fraction_and_mirror_the_edge():
    padded = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)], "reflect")
    moves = {padded[i : i + 10, j : j + 10].tobytes() for i in range(3) for j in range(3)}
    assert {image.tobytes() for image in augmented(shift=0.1)} == moves


def test_lighting_stays_within_its_strength():
    gains = augmented(lighting=0.2).std((1, 2)) / IMAGE.std((0, 1))[None]
    assert 0.8**2 * 0.9 <= gains.min() < 0.8 < 1.2 < gains.max() <= 1.2**2 * 1.1
    assert 1.1 < (gains[:, 0] / gains[:, 2]).max() < 1.1 / 0.89


def test_most_photos_get_no_noise():
    assert (augmented(noise=0.2) == IMAGE).all((1, 2, 3)).mean() == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("grey", [20, 128, 240])
def test_training_noise_is_like_that_of_a_noisy_photo_that_was_shrunk(grey):
    noisy = gaussian(jax.random.key(0), np.full((256, 256, 3), grey / 255, np.float32), 0.02)
    real = preprocess(np.round(255 * np.asarray(noisy)).astype(np.uint8), 64) / 255
    draws, flat = np.float32([0, 0.3]), np.full(real.size, grey / 255, np.float32)
    imitated = np.asarray(add_shrunk_noise(draws, flat, 64, 0.02**0.5))
    assert imitated.mean() == pytest.approx(real.mean(), abs=0.003)
    assert real.std() * 0.9 < imitated.std() < real.std() * 1.5


def test_a_short_run_is_not_shifted_and_relights_only_a_share_of_its_photos():
    settings = settings_with(shift=0.2, lighting=0.4, noise=0.1, shift_from=9, full_at=40)
    assert [for_length(settings, epochs)[1] for epochs in (10, 90)] == [0.25, 1]
    assert for_length(settings, 9)[0] == settings
    shortest, _ = for_length(settings, 7)
    assert (shortest.shift, shortest.lighting, shortest.noise) == (0, 0, 0.1)
    changed = (augmented(0.25, lighting=0.4) != IMAGE).any((1, 2, 3))
    assert changed.mean() == pytest.approx(0.25, abs=0.1)
