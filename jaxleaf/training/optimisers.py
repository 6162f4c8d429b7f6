"""How the weights move: Adam, or Muon."""

import math
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

_WARM_UP = 0.15
_ADAM_BESIDE_MUON = 0.25  # of the learning rate


def learning_rate(config: ConfigDict, steps: int) -> optax.Schedule:
    if config.schedule == "constant":
        return optax.constant_schedule(config.learning_rate)
    peak, rise = config.learning_rate, math.ceil(_WARM_UP * steps)
    fall = optax.linear_schedule(peak, 0, steps - rise)
    if config.schedule == "cosine":
        fall = optax.cosine_decay_schedule(peak, max(steps - rise, 1))
    return optax.join_schedules([optax.linear_schedule(peak / rise, peak, rise), fall], [rise])


def make_optimiser(config: ConfigDict, steps: int) -> optax.GradientTransformation:
    """With Adam, and the config's decay and clipping at 0, this is the papers' own."""
    make = {"adam": _adam, "muon": _muon}[config.optimiser]
    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    return optax.chain(clip, make(learning_rate(config, steps), config.weight_decay))


def _adam(rate: optax.Schedule, decay: float) -> optax.GradientTransformation:
    return optax.adamw(
        rate, weight_decay=decay, mask=lambda params: jax.tree.map(lambda x: x.ndim > 1, params)
    )


def _muon(rate: optax.Schedule, decay: float) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for the hidden kernels, and Adam for the rest."""

    def as_matrix(path: Any, leaf: Any) -> optax.contrib.MuonDimensionNumbers | None:
        if path[-1].key != "kernel" or path[0].key == "classifier":
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), -1)

    return optax.contrib.muon(
        rate,
        ns_steps=3,  # five would take a tenth of LeafNet's step, and train it no better
        beta=0.9,
        weight_decay=decay,
        adam_b2=0.99,
        adam_learning_rate=lambda step: _ADAM_BESIDE_MUON * rate(step),
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(as_matrix, params),
    )
