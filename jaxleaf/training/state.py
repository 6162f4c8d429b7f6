"""All that changes in training."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, UInt32

from jaxleaf.models.network import Network, Variables


class TrainState(NamedTuple):
    step: Int[Array, ""]
    key: UInt32[Array, "2"]  # as data, so that runs with other seeds share one compiled step
    params: Any
    batch_stats: Any
    optimiser: optax.OptState

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}


def initial_state(
    seed: UInt32[Array, ""],
    given: Variables,
    network: Network,
    optimiser: optax.GradientTransformation,
    shape: tuple[int, ...],
) -> TrainState:
    """Starts from the `given` layers, and from random weights for the others."""
    weights_key, steps_key = jax.random.split(jax.random.key(seed))
    fresh = network.init(weights_key, jnp.zeros((1, *shape)))
    variables = {kind: {**layers, **given.get(kind, {})} for kind, layers in fresh.items()}
    return TrainState(
        step=jnp.zeros((), jnp.int32),
        key=jax.random.key_data(steps_key),
        params=variables["params"],
        batch_stats=variables.get("batch_stats", {}),
        optimiser=optimiser.init(variables["params"]),
    )
