"""The arithmetic that a network needs, apart from how a device goes about it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params
from jaxtyping import Array

from jaxleaf.models.compilation import forms_for
from jaxleaf.models.network import Network, Variables


def training_flops(network: Network, image_size: int) -> int:
    """Returns twice the multiply-adds of one image's convolutions and products, forward and back.

    XLA's own count would include the zeros that the quicker forms multiply, and would take the
    steps of a call for one.
    """
    images = jax.ShapeDtypeStruct((1, image_size, image_size, 3), jnp.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), images)

    def loss(params: Any, variables: Variables, images: Array) -> Array:
        with forms_for("plain"):
            outputs: Any = network.apply({**variables, "params": params}, images)
        return outputs.logits.sum()

    traced = jax.make_jaxpr(jax.grad(loss))(variables["params"], variables, images)
    return 2 * _multiply_adds(traced.jaxpr)


def _multiply_adds(jaxpr: Jaxpr) -> int:
    return sum(map(_of_operation, jaxpr.eqns))


def _of_operation(operation: JaxprEqn) -> int:
    params, name = operation.params, operation.primitive.name
    if name not in ("dot_general", "conv_general_dilated"):
        repeats = params["length"] if name == "scan" else 1
        return repeats * sum(map(_multiply_adds, jaxprs_in_params(params)))
    arrays: list[Any] = [*operation.invars, *operation.outvars]
    left, right, result = (array.aval for array in arrays)
    if name == "dot_general":
        (summed, _), _ = params["dimension_numbers"]
        return result.size * math.prod(left.shape[axis] for axis in summed)
    window = right.size // right.shape[params["dimension_numbers"].rhs_spec[0]]
    # The gradient of a stride spreads its input out, with zeros between.
    return result.size * window // math.prod(params["lhs_dilation"])
