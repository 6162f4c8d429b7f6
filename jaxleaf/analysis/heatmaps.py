"""Where in a photo a network finds its evidence for a class, for any `Network`."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int, UInt8

from jaxleaf.models.network import Logits, Network, Variables, infer

_LEAST_SIDE = 8  # a coarser map points at nothing: HOResNet's last is 2×2 at 64 px

Layer = tuple[str, ...]  # a module's path; the trunk's is empty
Maps = dict[Layer, Any]


def evidence(
    network: Network,
    variables: Variables,
    images: UInt8[Array, "batch size size 3"],
    labels: Int[Array, "batch"],
) -> Float[Array, "batch rows columns"]:
    """`relu(Σ_k A_k · ∂y/∂A_k)` at each place of the deepest maps A that are fine enough.

    y is the label's logit less the mean logit, since what raises all classes favours none. Unlike
    Grad-CAM, this keeps each place's own gradient (HiResCAM: Draelos and Carin 2020), and so stays
    sound in the middle of a network. Each photo's largest value is 1, or 0 if it has no evidence.
    """

    def lead(nudges: Maps) -> tuple[Float[Array, ""], Maps]:
        logits, maps = _run(network, variables, images, nudges)
        chosen = jnp.take_along_axis(logits, labels[:, None], axis=1)
        return (chosen - logits.mean(axis=1, keepdims=True)).sum(), maps

    _, shapes = jax.eval_shape(lead, {})
    nudges = {layer: jnp.zeros_like(shapes[layer]) for layer in _choose(shapes)}
    gradients, maps = jax.grad(lead, has_aux=True)(nudges)
    heat = nn.relu(sum((maps[layer] * gradients[layer]).sum(axis=-1) for layer in nudges))
    return heat / jnp.maximum(heat.max(axis=(1, 2), keepdims=True), jnp.finfo(heat.dtype).tiny)


def _run(
    network: Network, variables: Variables, images: UInt8[Array, "batch size size 3"], nudges: Maps
) -> tuple[Logits, Maps]:
    """Returns the logits and each layer's map. A nudge is added to its layer's, for a gradient."""
    maps: Maps = {}

    def watch(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output, layer = call(*args, **kwargs), context.module.path
        is_map = getattr(output, "ndim", 0) == 4 and output.shape[1] == output.shape[2]
        if not is_map or layer in maps or context.method_name not in ("__call__", "trunk"):
            return output
        maps[layer] = output
        return output + nudges[layer] if layer in nudges else output

    with nn.intercept_methods(watch):
        return infer(network, variables, images).logits, maps


def _choose(maps: Mapping[Layer, Any]) -> list[Layer]:
    """The outermost layers at the coarsest side that is fine enough, or else at the finest.

    All of them count, because the last alone may be a branch that a shortcut passes by.
    """
    sides = {layer: of_layer.shape[1] for layer, of_layer in maps.items()}
    side = min((s for s in sides.values() if s >= _LEAST_SIDE), default=max(sides.values()))
    layers = [layer for layer in sides if sides[layer] == side]
    return [layer for layer in layers if len(layer) == min(map(len, layers))]
