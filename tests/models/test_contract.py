"""What training, heads, heatmaps and export assume of every network."""

import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from jaxleaf.models.network import Outputs
from jaxleaf.models.registry import NETWORKS

CLASSES = 5
KEY = jax.random.key(0)
SWITCHES = [
    ("horesnet", {"horb": False}),
    ("horesnet", {"horb": False, "feedback": True}),
    ("horesnet", {"feedback": True}),
    ("dacnn", {"branch": False}),
    ("dacnn", {"lrn": "none"}),
    ("dacnn", {"lrn": "k1"}),
    ("dacnn", {"lrn": "constant"}),
    ("dinov2", {"tuned": 2}),
    ("resnet", {"bottleneck": True, "tuned": 1}),
]
# In place of the sizes that published weights would give.
SHRUNK = {
    "dinov2": {"width": 8, "depth": 2, "heads": 2, "detectors": 16},
    "resnet": {"width": 8, "stages": (1, 1), "detectors": 16},
}
# Unoptimised code compiles in a fraction of the time, and these batches are tiny.
QUICKLY = {"xla_backend_optimization_level": 0}
# Compiling a gradient is slow, so for deeper networks, and for switches, it is only traced.
MOST_ARRAYS = 100


def random_variables(shapes):
    rng = np.random.default_rng(0)

    def draw(path, wanted):
        values = rng.random(wanted.shape, np.float32) - 0.5
        if path[-1].key == "kernel":
            return values * math.sqrt(24 / math.prod(wanted.shape[:-1]))
        return 0.1 * values + (path[-1].key in ("scale", "var"))

    return jax.tree.map_with_path(draw, shapes)


def reaches_the_result(function, params):
    """For each array of `params`, whether any chain of operations leads from it to the result."""
    jaxpr = jax.make_jaxpr(function)(params).jaxpr
    needed = set(map(id, jaxpr.outvars))
    for equation in reversed(jaxpr.eqns):
        if equation.primitive.name != "stop_gradient" and needed & set(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
    return jax.tree.structure(params).unflatten(id(array) in needed for array in jaxpr.invars)


@pytest.mark.parametrize(("name", "options"), [(name, {}) for name in NETWORKS] + SWITCHES, ids=str)
def test_the_contract(name, options):
    network = NETWORKS[name](num_classes=CLASSES, **SHRUNK.get(name, {}), **options)
    side = network.smallest_image
    network.check(side)
    pixels = np.random.default_rng(1).uniform(-1, 1, (3, side, side, 3))
    images = jnp.asarray(pixels)

    halved, shapes = jax.eval_shape(network.init_with_output, KEY, pixels.astype(jnp.bfloat16))
    chex.assert_shape(halved.features, (3, None, None, None))
    chex.assert_shape(halved.embedding, (3, None))
    chex.assert_shape(halved.logits, (3, CLASSES))
    assert halved.features.size > 0 and halved.features.dtype == jnp.bfloat16
    assert set(shapes) <= {"params", "batch_stats"}
    assert {array.dtype.name for array in jax.tree.leaves(shapes)} == {"float32"}

    variables = jax.device_put(random_variables(shapes))

    def whole_and_in_parts(variables, images):
        features = network.apply(variables, images, False, method="trunk")
        in_parts = network.apply(variables, features, False, method="head")
        return network.apply(variables, images), Outputs(features, *in_parts)

    run = jax.jit(whole_and_in_parts, compiler_options=QUICKLY)
    outputs, in_parts = jax.device_get(run(variables, images))
    chex.assert_trees_all_close(outputs, in_parts, rtol=1e-5, atol=1e-5)

    # Outside training, an example's result does not depend on the others in its batch.
    pixels[1:] *= -1
    changed = np.asarray(run(variables, jnp.asarray(pixels))[0].logits)
    np.testing.assert_allclose(changed[0], outputs.logits[0], rtol=1e-5, atol=1e-5)
    assert not np.allclose(changed[1], outputs.logits[1])

    def loss(params):
        outputs, _ = network.apply(
            variables | {"params": params}, images, True, rngs=KEY, mutable="batch_stats"
        )
        return -jax.nn.log_softmax(outputs.logits)[:, 0].mean()

    params = variables["params"]
    if options or len(jax.tree.leaves(params)) > MOST_ARRAYS:
        learns = reaches_the_result(loss, params)
    else:
        gradients = jax.device_get(jax.jit(jax.grad(loss), compiler_options=QUICKLY)(params))
        learns = jax.tree.map(lambda g: np.isfinite(g).all() and g.any(), gradients)
    assert [path for path, ok in traverse_util.flatten_dict(learns).items() if not ok] == []
