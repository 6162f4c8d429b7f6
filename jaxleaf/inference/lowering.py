"""From a JAX function to ONNX nodes, by a walk through its jaxpr.

Whatever does not depend on the photos is computed here, and stored. So a network needs rules only
for what it does to its activations.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from jaxleaf.inference.graph import BATCH, Graph, Tensor, Value
from jaxleaf.inference.primitives import RULES, unsupported

_CALLS = {
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "remat2",
    "checkpoint",
}


def lower(graph: Graph, function: Callable[..., Any], x: Tensor, dtype: Any) -> list[Value]:
    """Adds the nodes of `function(x)`, and returns the leaves of its result."""
    return _call(graph, jax.make_jaxpr(function)(jax.ShapeDtypeStruct(x.shape, dtype)), [x])


def _call(graph: Graph, called: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr: Jaxpr = getattr(called, "jaxpr", called)
    values = dict(zip(jaxpr.constvars, getattr(called, "consts", ()), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(x: Any) -> Value:
        kind: Any = x.aval
        return np.asarray(x.val, kind.dtype) if isinstance(x, Literal) else values[x]

    for equation in jaxpr.eqns:
        results = _equation(graph, equation, [read(x) for x in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(x) for x in jaxpr.outvars]


def _equation(graph: Graph, equation: JaxprEqn, inputs: list[Value]) -> list[Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _call(graph, params.get("jaxpr") or params["call_jaxpr"], inputs)
    outputs: list[Any] = equation.outvars
    shapes = [x.aval.shape for x in outputs]
    known = not any(isinstance(x, Tensor) for x in inputs)
    if known and all(math.prod(shape) % BATCH for shape in shapes):
        result = primitive.bind(*inputs, **params)
        return result if primitive.multiple_results else [result]
    if primitive.name not in RULES:
        raise unsupported(f"JAX's {primitive.name}")
    names = RULES[primitive.name](graph, *inputs, **{**params, "result": outputs[0].aval})
    names = names if primitive.multiple_results else [names]
    return [Tensor(graph.name_of(x), shape) for x, shape in zip(names, shapes, strict=True)]
