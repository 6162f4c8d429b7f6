import jax
import numpy as np
import pytest
from flax import linen as nn

from jaxleaf.models.alexnet import TwoGroups
from jaxleaf.models.kernels import convolve, plain_convolve
from jaxleaf.models.pools import overlapping_max_pool
from jaxleaf.models.registry import NETWORKS

RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "side", "features", "parameters"),
    [
        ("lenet5", 32, (1, 1, 120), 456 + 2_416 + 48_120 + 14_520 + 10_164 + 85_000),
        ("alexnet", 224, (6, 6, 256), 60_965_224),  # as Caffe's reference model has
        ("zfnet", 224, (6, 6, 256), 62_357_608),
        ("inception_v3", 299, (8, 8, 2048), 23_834_568),  # as timm's has
    ],
)
def test_sizes_are_the_originals(name, side, features, parameters):
    network, images = NETWORKS[name](num_classes=1000), random(1, side, side, 3)
    outputs, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    assert outputs.features.shape[1:] == features
    assert sum(array.size for array in jax.tree.leaves(variables["params"])) == parameters


def test_two_groups_equal_a_grouped_convolution():
    x, kernel, bias = random(2, 6, 6, 4), random(3, 3, 2, 6), random(6)
    halves = {
        "group1": {"kernel": kernel[..., :3], "bias": bias[:3]},
        "group2": {"kernel": kernel[..., 3:], "bias": bias[3:]},
    }
    grouped = jax.jit(nn.Conv(6, (3, 3), feature_group_count=2).apply)
    expected = grouped({"params": {"kernel": kernel, "bias": bias}}, x)
    np.testing.assert_allclose(
        jax.jit(TwoGroups(6).apply)({"params": halves}, x), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("sides", "window", "stride", "padding"),
    [
        ((1, 1), (3, 3), 1, "SAME"),
        ((3, 3), (1, 7), 1, "SAME"),
        ((2, 4), (7, 1), 1, "SAME"),
        ((4, 2), (5, 5), 2, "SAME"),
        ((4, 3), (3, 3), 2, "VALID"),
        ((32, 9), (5, 4), 1, "VALID"),
    ],
)
def test_any_window_equals_lax(sides, window, stride, padding):
    x, kernel = random(2, *sides, 5), random(*window, 5, 4)
    quick, plain = (jax.jit(f, static_argnums=(2, 3)) for f in (convolve, plain_convolve))
    np.testing.assert_allclose(
        quick(x, kernel, stride, padding), plain(x, kernel, stride, padding), atol=1e-5, strict=True
    )


def test_the_overlapping_pool_and_its_gradient_equal_flaxs_even_on_ties():
    x, weights = random(2, 7, 8, 3).round(), random(2, 3, 3, 3)

    def results(pool):
        y, back = jax.vjp(pool, x)
        return y, *back(weights)

    ours = jax.jit(lambda: results(overlapping_max_pool))()
    flaxs = jax.jit(lambda: results(lambda x: nn.max_pool(x, (3, 3), strides=(2, 2))))()
    for actual, expected in zip(ours, flaxs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)
