"""Each layer against its equation, written again in NumPy, with gradients by finite differences."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from jaxleaf.models import kernels, layers, pools
from jaxleaf.models.compilation import forms_for
from jaxleaf.models.horesnet import FeedbackBlock


def conv(x, kernel, stride=1):
    size = len(kernel)
    rows, columns = (-(-side // stride) for side in x.shape[1:3])
    extra = [
        max((n - 1) * stride + size - s, 0)
        for n, s in zip((rows, columns), x.shape[1:3], strict=True)
    ]
    x = np.pad(x, [(0, 0), *((e // 2, e - e // 2) for e in extra), (0, 0)])
    y = np.zeros((len(x), rows, columns, kernel.shape[-1]))
    for i, j in np.ndindex(rows, columns):
        window = x[:, i * stride : i * stride + size, j * stride : j * stride + size]
        y[:, i, j] = np.einsum("nhwc,hwco->no", window, kernel)
    return y


def norm(x, p):
    return (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5) * p["scale"] + p["bias"]


def unit(x, p, stride=1):
    return np.maximum(norm(conv(x, p["conv"]["kernel"], stride), p["norm"]), 0)


def residual_block(x, p):
    a = unit(x, p["down"], stride=2)
    return a + unit(unit(a, p["narrow"]), p["widen"])


def feedback_block(x, p):
    h = x
    for name in ("norm1", "norm2", "norm3"):
        h = x + np.maximum(norm(conv(h, p["conv"]["kernel"]), p[name]), 0)
    return h


def plain_layer(x, p):
    z = conv(x, p["conv"]["kernel"]) + p["conv"]["bias"]
    return np.where(z > 0, z, np.exp(z) - 1)


def lrn(x, _, alpha=0.3):
    y, count = np.zeros_like(x), x.shape[-1]
    for i in range(count):
        nearby = x[..., max(0, i - 2) : min(count - 1, i + 2) + 1]
        y[..., i] = x[..., i] / (2 + alpha * (nearby**2).sum(-1)) ** 0.75
    return y


TRAIN = {"train": True}
CASES = {
    "lrn": (layers.LocalResponseNorm(alpha=0.3), {}, lrn),
    "paper's lrn": (layers.LocalResponseNorm(), {}, lambda x, p: lrn(x, p, 1e-4)),
    "da branch": (layers.DABranch(), {}, lambda x, p: x + plain_layer(x, p)),
    "plain layer": (layers.DABranch(shortcut=False), {}, plain_layer),
    "batch norm": (layers.BatchNorm(), TRAIN, norm),
    "residual block": (layers.ResidualBlock(4), TRAIN, residual_block),
    "feedback block": (FeedbackBlock(), TRAIN, feedback_block),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_and_its_gradients_follow_the_equation(name):
    layer, options, equation = CASES[name]
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 6, 5, 7))
    shapes = jax.eval_shape(lambda x: layer.init(jax.random.key(0), x, **options), x)
    variables = jax.tree.map(lambda leaf: rng.normal(0.1, 0.4, leaf.shape), shapes)
    params = variables.get("params", {})
    expected = equation(x, params)
    weights = rng.normal(size=expected.shape)

    def weighted(x, params):
        y, _ = layer.apply({**variables, "params": params}, x, **options, mutable="batch_stats")
        return (y * weights).sum(), y

    with jax.enable_x64():
        on_device = jax.tree.map(jnp.asarray, variables)
        variables |= on_device
        gradients, y = jax.jit(jax.grad(weighted, (0, 1), has_aux=True))(x, params)
    np.testing.assert_allclose(y, expected, atol=1e-9)

    leaves, structure = jax.tree.flatten((x, params))
    for index, gradient in enumerate(jax.tree.leaves(gradients)):
        direction = rng.normal(size=gradient.shape)
        ends = []
        for step in (1e-6, -1e-6):
            moved = [*leaves[:index], leaves[index] + step * direction, *leaves[index + 1 :]]
            ends.append((equation(*structure.unflatten(moved)) * weights).sum())
        slope = (ends[0] - ends[1]) / 2e-6
        assert (np.asarray(gradient) * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6)


def value_and_gradients(function, *arguments):
    @jax.jit
    def both(*arguments):
        y, pull_back = jax.vjp(function, *arguments)
        return y, pull_back(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))

    return both(*arguments)


@pytest.fixture(params=["cpu", "gpu"])
def forms(request):
    with forms_for(request.param):
        yield


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((5, 16, 3), 3, 1),
        ((4, 4, 6), 3, 2),
        ((3, 3, 6), 3, 1),
        ((5, 5, 6), 1, 2),
        ((9, 9, 3), 3, 1),
        ((8, 12, 3), 4, 4),
        ((7, 32, 8), 3, 2),
        ((6, 16, 16), 1, 1),
        ((12, 32, 3), 11, 4),
    ],
)
def test_every_form_of_convolution_equals_xlas(forms, shape, size, stride):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, *shape)).astype(np.float32)
    kernel = rng.normal(size=(size, size, shape[-1], 5)).astype(np.float32)
    ours = value_and_gradients(lambda x, k: kernels.convolve(x, k, stride), x, kernel)
    plain = value_and_gradients(lambda x, k: kernels.plain_convolve(x, k, stride), x, kernel)
    chex.assert_trees_all_close(ours, plain, atol=1e-4)


def test_forward_mode_differentiation_works_through_the_fast_convolution(forms):
    x, kernel = jnp.arange(48.0).reshape(1, 2, 8, 3), jnp.ones((3, 3, 3, 2))
    ours, plain = (
        jax.jit(jax.jacfwd(function, (0, 1)))(x, kernel)
        for function in (kernels.convolve, kernels.plain_convolve)
    )
    chex.assert_trees_all_close(ours, plain)


def test_second_derivatives_work_through_the_fast_forms(forms):
    x, kernel = jnp.sin(jnp.arange(72.0)).reshape(1, 3, 8, 3), jnp.ones((3, 3, 3, 2))

    def hessian():
        def loss(x, kernel):
            return jnp.square(pools.max_pool(kernels.convolve(x, kernel))).sum()

        return jax.jit(jax.hessian(loss, (0, 1)))(x, kernel)

    with forms_for("plain"):
        plain = hessian()
    chex.assert_trees_all_close(hessian(), plain, atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (pools.max_pool, lambda x: nn.max_pool(x, (2, 2), (2, 2))),
        (pools.global_max, lambda x: x.max(axis=(1, 2))),
        (lambda x: pools.average_pool(x, 3), lambda x: nn.avg_pool(x, (3, 3), (3, 3))),
    ],
)
def test_pooling_equals_flaxs_with_ties_and_odd_sizes(forms, ours, plain):
    x = np.random.default_rng(0).integers(3, size=(2, 7, 9, 4)).astype(np.float32)
    chex.assert_trees_all_close(
        value_and_gradients(ours, x), value_and_gradients(plain, x), atol=1e-6
    )


def test_batch_norm_keeps_and_uses_running_statistics_as_flaxs_does():
    x = jax.random.normal(jax.random.key(0), (4, 3, 5, 2)) * 3 + 1
    ours, plain = layers.BatchNorm(), nn.BatchNorm(momentum=0.9)
    variables = ours.init(jax.random.key(0), x, True)
    _, learned = ours.apply(variables, x, True, mutable="batch_stats")
    _, expected = plain.apply(variables, x, False, mutable="batch_stats")
    chex.assert_trees_all_close(learned, expected, rtol=1e-5)
    variables |= learned
    chex.assert_trees_all_close(
        ours.apply(variables, x, False), plain.apply(variables, x, True), atol=1e-5
    )


def test_dropout_masks_the_branchs_input_and_leaves_the_shortcut_whole():
    x = jnp.ones((4, 16, 16, 8))
    branch = layers.DABranch(dropout=0.25, size=1, activation=lambda z: z)
    params = {"conv": {"kernel": jnp.eye(8)[None, None], "bias": jnp.full(8, 10.0)}}
    y = np.asarray(branch.apply({"params": params}, x, True, rngs={"dropout": jax.random.key(0)}))
    np.testing.assert_allclose(np.unique(y), [1 + 10, 1 + 10 + 4 / 3], rtol=1e-6)
    assert np.mean(y == 11) == pytest.approx(0.25, abs=0.02)
    assert not np.array_equal(y[0], y[1])
