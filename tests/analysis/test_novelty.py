import jax
import numpy as np
import pytest
from PIL import Image

from jaxleaf.analysis.novelty import Novelty, Sample, fit_novelty, novelty_scores, picture_traits

FEATURES = 48
SCALES = np.geomspace(1, 0.05, FEATURES)[None]


def embeddings(rng, labels):
    centres = 3 * np.random.default_rng(0).normal(size=(9, FEATURES))
    return centres[labels] + SCALES * rng.normal(size=(len(labels), FEATURES))


def sample(rng, train, validation, classes=(0, 1, 2)):
    labels = np.resize(classes, train)
    return Sample(embeddings(rng, labels), labels, embeddings(rng, np.resize(classes, validation)))


def unknown(novelty, points):
    return np.mean(novelty_scores(novelty, points, np.zeros((len(points), 2))) > 1)


@pytest.mark.parametrize(("train", "validation"), [(600, 300), (60, 45), (60, 9), (15, 3), (12, 0)])
def test_new_photos_of_known_classes_are_kept_and_another_class_is_not(train, validation):
    lost = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        own = sample(rng, train, validation)
        novelty = fit_novelty([own], np.zeros((1, 2)))
        assert not validation or unknown(novelty, own.validation) <= 0.025
        assert unknown(novelty, embeddings(rng, np.full(50, 5))) == 1
        lost.append(unknown(novelty, embeddings(rng, np.arange(600) % 3)))
    assert np.mean(lost) < 0.04
    assert validation < 300 or np.mean(lost) > 0.01


@pytest.mark.parametrize("train", [2, 3, 4])
def test_the_smallest_sets_give_finite_scores(train):
    own = sample(np.random.default_rng(0), train, 1, (0, 1))
    assert unknown(fit_novelty([own], np.zeros((1, 2))), np.r_[own.train, own.validation]) == 0


def test_classes_of_one_photo_do_not_make_everything_known():
    rng = np.random.default_rng(0)
    novelty = fit_novelty([sample(rng, 4, 3)], np.zeros((1, 2)))
    assert unknown(novelty, embeddings(rng, np.full(50, 7))) > 0.9


def test_a_second_source_is_known_too():
    rng = np.random.default_rng(0)
    lab, field = sample(rng, 900, 100), sample(rng, 200, 40, (3, 4))
    novelty = fit_novelty([lab, field], np.zeros((1, 2)))
    assert unknown(novelty, embeddings(rng, np.arange(200) % 5)) < 0.06
    assert unknown(novelty, embeddings(rng, np.full(50, 7))) == 1


def test_blank_and_noise_are_unknown_wherever_the_network_puts_them():
    rng = np.random.default_rng(0)
    coarse = rng.integers(256, size=(30, 4, 4, 3), dtype=np.uint8)
    photos = np.stack([Image.fromarray(x).resize((32, 32)) for x in coarse])
    own = sample(rng, 30, 6)
    novelty = fit_novelty([own], picture_traits(photos))
    pictures = np.stack([photos[0], photos[0] * 0 + 90, rng.integers(256, size=(32, 32, 3))])
    inputs = own.train[[0, 0, 0]].astype(np.float32), pictures.astype(np.uint8)

    def score(points, images):
        return novelty_scores(novelty, points, picture_traits(images))

    assert (score(*inputs) > 1).tolist() == [False, True, True]
    np.testing.assert_allclose(jax.jit(score)(*inputs), score(*inputs), rtol=1e-3)


def test_a_small_distance_is_exact_though_the_classes_lie_far_apart():
    rng = np.random.default_rng(0)
    centres = np.resize(rng.normal(0, 100, (5, FEATURES)), (1, 7, FEATURES)).astype(np.float32)
    points = centres[0] + rng.normal(0, 0.1, (7, FEATURES)).astype(np.float32)
    limits = np.array([[-1, -1], [1, 1]], np.float32)
    novelty = Novelty(np.eye(FEATURES, dtype=np.float32)[None], centres, limits)
    expected = np.linalg.norm(points - centres[0], axis=1)
    assert novelty_scores(novelty, points, np.zeros((7, 2))) == pytest.approx(expected, rel=1e-3)
