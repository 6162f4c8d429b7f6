"""Where in a photo a network finds its evidence for a class, for any `Network`."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int, UInt8

from jaxleaf.data.sets import members
from jaxleaf.models.network import Logits, Network, Variables, infer

_LEAST_SIDE = 8  # a coarser map points at nothing: HOResNet's last is 2×2 at 64 px

Layer = tuple[str, ...]  # a module's path
Maps = dict[Layer, Any]

_TRUNK: Layer = ()


def evidence(
    network: Network,
    variables: Variables,
    images: UInt8[Array, "batch size size 3"],
    labels: Int[Array, "batch"],
) -> Float[Array, "batch rows columns"]:
    """LayerCAM (Jiang et al. 2021) at two scales: `relu(Σ_k A_k · relu(∂y/∂A_k))` at each place.

    The deepest maps A that are fine enough say what counts, and the next finer ones say where it
    lies, so their heats are multiplied. y is the label's logit less the mean logit, since what
    raises all classes favours none. Each photo's largest value is 1, or 0 if it has no evidence.
    """

    def lead(nudges: Maps) -> tuple[Float[Array, ""], Maps]:
        logits, maps = _run(network, variables, images, nudges)
        chosen = jnp.take_along_axis(logits, labels[:, None], axis=1)
        return (chosen - logits.mean(axis=1, keepdims=True)).sum(), maps

    _, shapes = jax.eval_shape(lead, {})
    scales = _choose(shapes)
    nudges = {layer: jnp.zeros_like(shapes[layer]) for layers in scales for layer in layers}
    gradients, maps = jax.grad(lead, has_aux=True)(nudges)

    def heat_of(layer: Layer) -> Float[Array, "_batch _rows _columns"]:
        # The trunk's map is pooled straight into y, so there its evidence against is exact too.
        weights = gradients[layer] if layer == _TRUNK else nn.relu(gradients[layer])
        return (maps[layer] * weights).sum(axis=-1)

    heats = [nn.relu(sum(map(heat_of, layers))) for layers in scales]
    heat = jnp.stack([jax.image.resize(x, heats[-1].shape, "linear") for x in heats]).prod(axis=0)
    strongest = jnp.maximum(heat.max(axis=(1, 2), keepdims=True), jnp.finfo(heat.dtype).tiny)
    return jnp.clip(heat / strongest, 0, 1)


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


def _choose(maps: Mapping[Layer, Any]) -> list[list[Layer]]:
    """The outermost layers at the two coarsest sides that are fine enough, or else at the finest.

    All of a side count, because the last alone may be a branch that a shortcut passes by.
    """
    by_side = members(of_layer.shape[1] for of_layer in maps.values())
    sides = sorted(side for side in by_side if side >= _LEAST_SIDE)[:2] or [max(by_side)]
    scales = ([list(maps)[place] for place in by_side[side]] for side in sides)
    return [[x for x in layers if len(x) == min(map(len, layers))] for layers in scales]
