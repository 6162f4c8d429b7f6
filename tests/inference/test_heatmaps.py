import dataclasses

import jax
import numpy as np
from PIL import Image

from jaxleaf.analysis.heatmaps import evidence
from jaxleaf.inference.heads import fit_head
from jaxleaf.inference.heatmaps import heatmaps, overlay
from jaxleaf.photos.preprocess import preprocess
from tests.support import COLOURS


def test_a_map_is_of_the_heads_answer_and_of_its_own_photo_alone(run, photos):
    model = run.model
    images = np.stack([preprocess(min(photos.glob(f"{c}/*")), 16) for c in [*COLOURS] * 2])
    heat = heatmaps(model, images)
    np.testing.assert_allclose(heat.max(axis=(1, 2)), 1, rtol=1e-6)
    np.testing.assert_allclose(heatmaps(model, images[5:]), heat[5:], atol=1e-5)

    labels = np.array([1, 2, 0] * 2)  # none is the network's own answer
    head = fit_head("knn", model.readings(images).embeddings, labels, seed=0)
    of_head = heatmaps(dataclasses.replace(model, head=head), images)
    wanted = jax.jit(evidence, static_argnums=0)(model.network, model.variables, images, labels)
    np.testing.assert_allclose(of_head, wanted, atol=1e-4)
    assert not np.allclose(of_head, heat, atol=0.01)


def test_the_overlay_stretches_the_map_over_the_whole_photo():
    heat = np.zeros((8, 8))
    heat[1, 6] = 1
    shown = np.array(overlay(Image.new("RGB", (320, 80), (60, 140, 60)), heat))
    assert shown.shape == (80, 320, 3)
    rows, columns = np.nonzero(shown[..., 0] > 0.9 * shown[..., 0].max())
    np.testing.assert_allclose([rows.mean(), columns.mean()], [15, 260], atol=2)
    assert shown[70, 20].argmax() == 1  # elsewhere the leaf is still green
