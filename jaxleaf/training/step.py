"""The training step, written once, for one device's share of a batch."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, Shaped

from jaxleaf.data.keys import example_keys
from jaxleaf.models.network import Network, to_input
from jaxleaf.training.state import TrainState

Losses = Float[Array, "whole_batch"]
Step = Callable[[TrainState, Array, Array], tuple[TrainState, Losses]]


def train_step(
    state: TrainState,
    images: Shaped[Array, "batch *example"],
    labels: Int[Array, "batch"],
    *,
    network: Network,
    optimiser: optax.GradientTransformation,
    augment: Callable[[Array, Array], Array],
    log_prior: Float[Array, "classes"],
    smoothing: float,
    dtype: DTypeLike,
) -> tuple[TrainState, Losses]:
    """Takes one step on the mean cross-entropy of all devices, and returns each example's.

    `log_prior` is added to the logits in the loss alone (logit adjustment, Menon et al. 2021).
    The classes' frequencies are then explained already, so the network learns none of them.
    """
    chex.assert_equal_shape_prefix([images, labels], 1)
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    augment_key, dropout_key = jax.random.split(step_key)
    if images.dtype == jnp.uint8:  # not the maps of frozen layers, which are augmented already
        keys = example_keys(augment_key, len(images), network.axis_name)
        images = to_input(augment(keys, images))

    def loss_of(params: Any) -> tuple[Float[Array, ""], Any]:
        outputs, changed = network.apply(
            {**state.variables, "params": params},
            images.astype(dtype),
            train=True,
            rngs={"dropout": dropout_key},
            mutable="batch_stats",
        )
        logits = outputs.logits.astype(jnp.float32)
        targets = optax.smooth_labels(jax.nn.one_hot(labels, len(log_prior)), smoothing)
        loss = optax.softmax_cross_entropy(logits + log_prior[None], targets).mean()
        # Without the prior, or `focus` would take a rare class's photos for hard ones.
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return loss, (losses, changed["batch_stats"])

    gradients, (losses, batch_stats) = jax.grad(loss_of, has_aux=True)(state.params)
    gradients = _mean_over_devices(gradients, network.axis_name)
    losses = jax.lax.all_gather(losses, network.axis_name, tiled=True)
    updates, optimiser_state = optimiser.update(gradients, state.optimiser, state.params)
    params = optax.apply_updates(state.params, updates)
    return TrainState(state.step + 1, state.key, params, batch_stats, optimiser_state), losses


def _mean_over_devices(tree: Any, axis_name: Any) -> Any:
    """As one vector, since CPU devices would meet, and wait, once for each array."""
    if jax.lax.axis_size(axis_name) == 1:
        return tree
    vector, unravel = ravel_pytree(tree)
    return unravel(jax.lax.pmean(vector, axis_name))


def train_steps(
    step: Step,
    state: TrainState,
    stop: Int[Array, ""],
    images: Shaped[Array, "steps batch *example"],
    labels: Int[Array, "steps batch"],
) -> tuple[TrainState, Float[Array, "steps whole_batch"]]:
    """Takes a step for each batch, in one call. Batches from step `stop` on are only padding."""
    if len(images) == 1:  # no loop, in which a CPU's convolutions would be ten times slower
        state, losses = step(state, images[0], labels[0])
        return state, losses[None]

    def step_unless_padding(old: TrainState, batch: Any) -> tuple[TrainState, Losses]:
        new, losses = step(old, *batch)
        # A conditional, or a loop of varying length, would make a GPU ask the host at each step.
        return optax.tree.where(old.step < stop, new, old), losses

    return jax.lax.scan(step_unless_padding, state, (images, labels))
