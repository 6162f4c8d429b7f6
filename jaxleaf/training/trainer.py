"""A config's network, optimiser and step, compiled for a set of devices."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped
from ml_collections import ConfigDict

from jaxleaf.core.config import network_options
from jaxleaf.data.augment import augment, for_length
from jaxleaf.models.compilation import cpu_effort, use_compilation_cache
from jaxleaf.models.network import Network, Variables, infer
from jaxleaf.models.registry import build_network
from jaxleaf.training.allocator import keep_freed_memory
from jaxleaf.training.devices import AXIS, Devices
from jaxleaf.training.feeds import Feed
from jaxleaf.training.optimisers import make_optimiser
from jaxleaf.training.schedule import plan_schedule
from jaxleaf.training.state import TrainState, initial_state
from jaxleaf.training.step import train_step, train_steps


class Start(NamedTuple):
    """What to train, in place of the config's network with random weights.

    Attributes:
        variables: of whole top-level layers. Those that are missing start at random.
        shape: of one example.
    """

    network: Network
    variables: Variables
    shape: tuple[int, ...]


class Trainer:
    """Holds no state of its own.

    Attributes:
        steps: `train_steps` as `(state, stop, images, labels) -> (state, losses)`. It reuses the
            memory of the state that it is given.
    """

    def __init__(
        self,
        config: ConfigDict,
        class_counts: Int[np.ndarray, "classes"],
        devices: Devices,
        start: Start | None = None,
    ) -> None:
        use_compilation_cache()
        if devices.on_cpu:
            keep_freed_memory()
        self.config, self.devices = config, devices
        self.network, self._given, self._shape = start or Start(
            build_network(config.network, network_options(config), len(class_counts)),
            {},
            (config.image_size, config.image_size, 3),
        )
        photos = int(class_counts.sum())
        self.schedule = plan_schedule(config, photos, devices.on_cpu)
        epochs = self.schedule.steps * config.batch_size / photos
        self.augmentation, share = for_length(config.augment, epochs)
        self.optimiser = make_optimiser(config, self.schedule.steps)
        self.dtype = devices.dtype(config.precision)
        prior = np.maximum(class_counts, 1) if config.balance else np.ones(len(class_counts))
        step = functools.partial(
            train_step,
            network=self.network.clone(axis_name=AXIS),
            optimiser=self.optimiser,
            augment=functools.partial(augment, settings=self.augmentation, share=share),
            log_prior=np.log(prior / prior.mean()).astype(np.float32),
            smoothing=config.label_smoothing,
            dtype=self.dtype,
        )
        self.steps = devices.spread(functools.partial(train_steps, step), 2, 2, donate=True)
        self._logits = devices.spread(self._logits_of_share, 1, 1)

    def initial_state(self) -> TrainState:
        create = jax.jit(
            initial_state,
            static_argnums=(2, 3, 4),
            out_shardings=self.devices.replicated,
            # It runs once, and optimising it would take longer than a hundred steps.
            compiler_options=cpu_effort(0),
        )
        seed = np.uint32(self.config.seed)
        return create(seed, self._given, self.network, self.optimiser, self._shape)

    def logits(
        self, variables: Variables, feed: Feed, count: int
    ) -> Float[np.ndarray, "count classes"]:
        """Returns the logits of all `count` examples of a feed: the last batch is padded."""
        batch_size = self.config.batch_size
        calls = math.ceil(count / batch_size)
        indices = np.arange(calls * batch_size).reshape(calls, 1, batch_size) % count
        batches = feed(indices.__getitem__, calls)
        # One call at a time: with dozens queued, CPU devices can deadlock in `all_gather`.
        logits = [jax.device_get(self._logits(variables, images)) for images, _ in batches]
        return np.concatenate(logits)[:count]

    def _logits_of_share(
        self, variables: Variables, images: Shaped[Array, "1 share *example"]
    ) -> Float[Array, "batch classes"]:
        outputs = infer(self.network, variables, images[0], self.dtype)
        return jax.lax.all_gather(outputs.logits.astype(jnp.float32), AXIS, tiled=True)
