import jax
import numpy as np
import pytest

from jaxleaf.core.config import load_config
from jaxleaf.data.scenes import find_leaf, into_scene
from jaxleaf.data.views import plan_views, recolour

GREEN, GREY = (0.25, 0.5, 0.15), (0.55, 0.52, 0.56)
DISTANCES = np.hypot(*(np.mgrid[:56, :56] - 27.5))[..., None]


def picture(background, leaf, spot):
    return np.float32(np.where(DISTANCES < 5, spot, np.where(DISTANCES < 18, leaf, background)))


@pytest.mark.parametrize(("photos", "views"), [(10, 160), (1000, 2000), (8000, 4000)])
def test_more_photos_get_fewer_views_each(photos, views):
    plan = plan_views(load_config("finetune"), np.arange(photos), np.array([photos]))
    assert len(plan.changed) == views
    assert np.ptp(np.bincount(plan.changed, minlength=photos)) <= 1


def test_validation_photos_are_never_trained_on():
    train, validation = np.array([0, 4, 4, 7]), np.array([2, 9])
    plan = plan_views(load_config("finetune", {"views": 2}), train, validation)
    assert sorted(plan.photos[plan.rows_for_training(train)]) == sorted(3 * list(train))
    assert plan.photos[plan.rows_of_plain(validation)].tolist() == [2, 9]


def test_recolouring_changes_the_saturation_alone():
    image = picture((0.5, 0.5, 0.5), GREEN, GREEN)
    changed = np.asarray(jax.jit(recolour, static_argnums=2)(jax.random.key(0), image, 0.3))
    luma = np.array([0.299, 0.587, 0.114])
    np.testing.assert_allclose(changed @ luma, image @ luma, atol=1e-5)
    assert 0.01 < abs(np.log(np.ptp(changed[28, 28]) / np.ptp(GREEN))) <= 0.3


def test_a_leaf_is_cut_out_with_a_lesion_of_the_papers_colour():
    mask, found = jax.device_get(jax.jit(find_leaf)(picture(GREY, GREEN, GREY)))
    assert found
    assert mask[DISTANCES < 16].min() == 1 and mask[DISTANCES > 21].max() == 0


def test_only_a_leaf_on_a_plain_background_is_set_in_a_scene():
    change = jax.jit(into_scene)
    soil = (0.5, 0.3, 0.3) * np.random.default_rng(0).uniform(0.4, 1.6, (56, 56, 1))
    close_up = picture(GREEN, (0.4, 0.2, 0.1), GREY)
    for image in (picture(soil, GREEN, GREEN), close_up, picture(GREY, GREY, GREY)):
        np.testing.assert_array_equal(change(jax.random.key(0), image, 1.0), image)

    lab = picture(GREY, GREEN, GREEN)
    np.testing.assert_array_equal(change(jax.random.key(0), lab, 0.0), lab)
    for seed in range(5):
        scene = np.asarray(change(jax.random.key(seed), lab, 1.0))
        tints = scene / scene.sum(axis=-1, keepdims=True).clip(1e-6)
        leaf, paper = ((np.abs(tints - np.divide(x, sum(x))) < 0.01).all(-1) for x in (GREEN, GREY))
        assert leaf.mean() > 0.1 and paper.mean() < 0.02
