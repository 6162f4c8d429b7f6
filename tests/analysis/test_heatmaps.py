import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxleaf.analysis.heatmaps import evidence
from jaxleaf.models.registry import NETWORKS, build_network

SIDE = 32
SYMPTOMS = [(200, 60, 30), (220, 200, 40), (70, 140, 60)]  # the last class is healthy
HARMLESS = [(240, 240, 240), (20, 20, 20), (60, 90, 220), (150, 60, 200)]


def leaves(count, seed, classes=3):
    """Each has one class's symptom, among marks as striking that tell nothing."""
    rng = np.random.default_rng(seed)
    images = rng.normal((70, 140, 60), 12, (count, SIDE, SIDE, 3)).astype(np.uint8)
    labels, symptoms = np.arange(count) % classes, np.zeros((count, SIDE, SIDE), bool)
    for image, label, symptom in zip(images, labels, symptoms, strict=True):
        corners = 8 * np.stack(np.divmod(rng.permutation(16)[:5], 4), axis=1)
        for (top, left), colour in zip(corners, [*HARMLESS, SYMPTOMS[label]], strict=True):
            image[top + 1 : top + 7, left + 1 : left + 7] = colour
        symptom[top : top + 8, left : left + 8] = True
    return images, labels, symptoms


def trained(network, variables):
    adam = optax.adam(optax.linear_schedule(0.02, 0, 120))

    @jax.jit
    def step(variables, state, images, labels):
        def loss(params):
            inputs = {**variables, "params": params}, images / 127.5 - 1
            outputs, statistics = network.apply(*inputs, train=True, mutable=["batch_stats"])
            losses = optax.softmax_cross_entropy_with_integer_labels(outputs.logits, labels)
            return losses.mean(), statistics

        gradients, statistics = jax.grad(loss, has_aux=True)(variables["params"])
        updates, state = adam.update(gradients, state)
        return {**statistics, "params": optax.apply_updates(variables["params"], updates)}, state

    state = adam.init(variables["params"])
    for seed in range(120):
        variables, state = step(variables, state, *leaves(16, seed)[:2])
    return variables


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("leafnet", {"patch": 2, "widths": (8, 16, 16), "features": 16}),
        ("dacnn", {"widths": (8, 16), "depth": 1, "dense": (16,), "dropout": 0.0}),
    ],
)
def test_it_finds_a_planted_symptom_and_does_not_with_random_weights(name, options):
    network = build_network(name, options, 3)
    random = jax.jit(network.init)(jax.random.key(0), jnp.zeros((1, SIDE, SIDE, 3)))
    images, labels, symptoms = leaves(40, seed=1000, classes=2)
    explain = jax.jit(evidence, static_argnums=0)

    def found(variables):
        heat = np.asarray(explain(network, variables, images, labels))
        assert (heat.shape, heat.min() >= 0) == ((40, 16, 16), True)
        peaks = heat.reshape(40, -1).argmax(axis=1)
        return symptoms[:, ::2, ::2].reshape(40, -1)[np.arange(40), peaks].mean()

    assert found(trained(network, random)) >= 0.9
    assert found(random) <= 0.4  # one mark in five is the symptom


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_gives_a_map_that_is_fine_enough(name):
    network, size = build_network(name, {}, 3), 112

    def explain(images):
        variables = network.init(jax.random.key(0), images / 255)
        return evidence(network, variables, images, jnp.zeros(1, int))

    _, rows, columns = jax.eval_shape(explain, np.zeros((1, size, size, 3), np.uint8)).shape
    assert 8 <= rows == columns <= size // 2
