import jax
import numpy as np

from jaxleaf.models.leafnet import LeafNet, whitening
from tests.models.test_contract import random_variables


def test_whitening_lifts_texture_and_colour_above_brightness():
    signs = (-1.0) ** np.indices((4, 4, 3))
    patches = np.ones((4, 4, 3)), signs[0] * signs[1], signs[2]
    brightness, texture, colour = (np.linalg.norm(x.ravel() @ whitening(4)) for x in patches)
    assert texture > 10 * brightness and colour > 2 * brightness


def test_poses_average_the_logits_of_four_turns_with_the_same_weights():
    plain, posed = (
        LeafNet(num_classes=3, widths=(4, 4), features=8, poses=x) for x in (False, True)
    )
    images = np.random.default_rng(0).uniform(-1, 1, (2, 16, 16, 3)).astype(np.float32)
    variables = random_variables(jax.eval_shape(plain.init, jax.random.key(0), images))
    assert posed.fits(variables, 16)
    turns = (
        images,
        images[:, ::-1],
        np.rot90(images, 1, (1, 2)),
        np.rot90(images[:, ::-1], 1, (1, 2)),
    )
    each = [jax.jit(plain.apply)(variables, x).logits for x in turns]
    found = jax.jit(posed.apply)(variables, images).logits
    np.testing.assert_allclose(found, np.mean(each, axis=0), atol=1e-5)
