"""A trained model, run by JAX."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, UInt8

from jaxleaf.analysis.calibration import Calibration, probabilities_of
from jaxleaf.analysis.novelty import Novelty, novelty_scores, picture_traits, profiles_of
from jaxleaf.core.errors import UserError
from jaxleaf.inference.classifier import Classifier, Pixels, Scores
from jaxleaf.inference.heads import Head
from jaxleaf.models.compilation import use_compilation_cache
from jaxleaf.models.network import Embedding, Logits, Network, Variables, infer
from jaxleaf.models.registry import build_network

# Every batch is padded to one size. The network then compiles once, and a photo's answer does not
# depend on how many others came with it. Large photos go few at a time, so one alone is quick.
_PIXELS_IN_A_BATCH = 2**17
_MOST_IN_A_BATCH = 32
_MOST_PROFILED_CHANNELS = 1024
_LEAST_SHARE = 1e-3  # a head may give a class none, which has no logarithm
_TOLERANCE = 0.003  # of the largest logit, for what other devices and versions round otherwise


class Readings(NamedTuple):
    """What the network makes of some photos, before any calibration."""

    embeddings: Float[Any, "photos features"]
    logits: Float[Any, "photos classes"]
    profiles: Float[Any, "photos _profile"]
    traits: Float[Any, "photos traits"]


@dataclasses.dataclass(frozen=True, eq=False)
class Model(Classifier):
    """A network with its weights and class names.

    Attributes:
        network_name: its name in the registry.
        options: the fields of its module.
        head: classifies the embedding in place of the network's own softmax.
        novelty: without it, no photo is unknown.
        augmentation: the `augment` section under which it was trained.
        drawn: whether it was trained on the drawn sample.
    """

    has_heatmaps = True

    network_name: str
    options: dict[str, Any]
    classes: tuple[str, ...]
    image_size: int
    variables: Variables = dataclasses.field(repr=False)
    head: Head | None = None
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    novelty: Novelty | None = dataclasses.field(default=None, repr=False)
    augmentation: dict[str, Any] = dataclasses.field(default_factory=dict)
    drawn: bool = False
    # What `expect` was told, until it is checked. A copy with other weights does not inherit it.
    _expected: list[float] = dataclasses.field(default_factory=list, init=False, repr=False)

    @functools.cached_property
    def network(self) -> Network:
        return build_network(self.network_name, self.options, len(self.classes))

    def scores(self, images: Pixels) -> Scores:
        return self.scores_of(self.readings(images))

    def scores_of(self, readings: Readings) -> Scores:
        """Takes NumPy's arrays or, with the softmax head, JAX's."""
        _, logits, profiles, traits = readings
        probabilities = probabilities_of(logits, self.calibration.temperature)
        if self.novelty is None:
            return Scores(probabilities, logits.__array_namespace__().zeros(len(logits)))
        return Scores(probabilities, novelty_scores(self.novelty, profiles, traits))

    def readings(self, images: Pixels) -> Readings:
        """For images that `preprocess` has made. The logits are the head's, if there is one."""
        if expected := list(self._expected):  # the probe goes along, so nothing more is compiled
            both = self._network_readings(np.concatenate([images, _probe(self.image_size)]))
            allowed = _TOLERANCE * max(1, *map(abs, expected))
            if not np.allclose(both.logits[-1], expected, rtol=0, atol=allowed):
                raise changed_code(self.network_name)
            self._expected.clear()
            readings = Readings(*(x[:-1] for x in both))
        else:
            readings = self._network_readings(images)
        if self.head is None:
            return readings
        shares = self.head.probabilities(readings.embeddings)
        return readings._replace(logits=np.log(shares + _LEAST_SHARE))

    def probe_logits(self) -> list[float]:
        """The network's own logits for a fixed picture, which tell whether its code has changed."""
        return self._network_readings(_probe(self.image_size)).logits[0].tolist()

    def expect(self, probe_logits: list[float]) -> None:
        """Has the next batch refused, unless the network still gives these `probe_logits`."""
        self._expected[:] = probe_logits

    def check_code(self) -> None:
        """Raises `UserError` now if the network's code has changed since this model was saved."""
        self.readings(_probe(self.image_size))

    def _network_readings(self, images: Pixels) -> Readings:
        size = min(max(_PIXELS_IN_A_BATCH // self.image_size**2, 1), _MOST_IN_A_BATCH)
        padded = np.pad(images, [(0, -len(images) % size), (0, 0), (0, 0), (0, 0)])
        batches = np.split(padded, len(padded) // size)
        parts = jax.device_get([read(self.network, self.variables_on_device, x) for x in batches])
        return Readings(*(np.concatenate(x)[: len(images)] for x in zip(*parts, strict=True)))

    @functools.cached_property
    def variables_on_device(self) -> Variables:
        use_compilation_cache()
        return jax.device_put(self.variables, jax.local_devices()[0])


def changed_code(network_name: str) -> UserError:
    return UserError(
        f"The code of the network {network_name!r} has changed since this model was trained, so "
        "its weights no longer fit. Restore the code, or train again in a new --workdir."
    )


def _probe(size: int) -> Pixels:
    """Slopes, edges and fine patterns, in whole numbers so that every machine draws the same."""
    rows, columns = np.indices((1, size, size))[1:] * 256 // size
    return np.stack([rows ^ columns, rows * columns // 64, 3 * rows + columns], -1).astype(np.uint8)


def read(
    network: Network,
    variables: Variables,
    images: UInt8[Any, "batch size size 3"],
    layers: Callable[..., Any] = lambda call, args, kwargs, _: call(*args, **kwargs),
) -> Readings:
    """Given NumPy's images, NumPy finds the traits: XLA is no quicker, and compiles for long.

    Args:
        layers: a Flax interceptor, which may compute a layer in another way.
    """
    embeddings, logits, profiles = _run(network, layers, variables, images)
    return Readings(embeddings, logits, profiles, picture_traits(images))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(
    network: Network,
    layers: Callable[..., Any],
    variables: Variables,
    images: UInt8[Array, "batch size size 3"],
) -> tuple[Embedding, Logits, Float[Array, "batch _profile"]]:
    by_layer: dict[tuple[str, ...], Array] = {}

    def note(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output = call(*args, **kwargs)
        if len(context.module.path) == 1 and getattr(output, "ndim", 0) == 4:
            by_layer.setdefault(context.module.path, output.mean(axis=(1, 2)))
        return output

    # A GPU or TPU would otherwise round the products' inputs, and answer unlike a CPU.
    with (
        jax.default_matmul_precision("highest"),
        nn.intercept_methods(note),
        nn.intercept_methods(layers),
    ):
        outputs = infer(network, variables, images)
    means = [x for number, x in enumerate(by_layer.values()) if number in network.profiled_layers]
    fitting = np.cumsum([x.shape[1] for x in means]) <= _MOST_PROFILED_CHANNELS
    return outputs.embedding, outputs.logits, profiles_of(outputs.embedding, means[: fitting.sum()])
