"""One rule for each JAX primitive, which writes it as ONNX nodes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from jaxleaf.core.errors import UserError
from jaxleaf.inference.graph import BATCH, Graph, Tensor, Value, integers

_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def unsupported(what: str) -> UserError:
    return UserError(
        f"This network uses {what}, which export cannot write as ONNX. Use the run folder as the "
        "model, or add a rule to jaxleaf/inference/primitives.py."
    )


def _number(value: float, like: Any) -> np.ndarray:
    return np.array(value, like.dtype)


def _operator(operator: str, g: Graph, *inputs: Value, **_: Any) -> str:
    return g.node(operator, *inputs)


def _subtract(g: Graph, x: Value, y: Value, **_: Any) -> str:
    # A runtime folds an addition into the convolution before it, but no subtraction.
    return g.node("Sub", x, y) if isinstance(y, Tensor) else g.node("Add", x, -np.asarray(y))


def _maximum(g: Graph, x: Value, y: Value, **_: Any) -> str:
    is_zero = not isinstance(y, Tensor) and y.shape == () and y == 0
    return g.node("Relu", x) if is_zero else g.node("Max", x, y)


def _select(g: Graph, which: Value, *cases: Value, **_: Any) -> str:
    if len(cases) != 2:
        raise unsupported("a choice among more than two arrays")
    return g.node("Where", which, cases[1], cases[0])


def _reduce(operator: str, g: Graph, x: Value, *, axes: Sequence[int], **_: Any) -> str:
    return g.node(operator, x, integers(axes), keepdims=0, noop_with_empty_axes=1)


def _transposed(g: Graph, x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    if isinstance(x, Tensor | str):
        return g.node("Transpose", x, perm=list(order))
    return np.transpose(np.asarray(x), order)


def _reshaped(g: Graph, x: Value, shape: Sequence[int]) -> str:
    return g.node("Reshape", x, integers([length if length % BATCH else -1 for length in shape]))


def _reshape(g: Graph, x: Value, *, result: Any, **params: Any) -> Value:
    order = params.get("dimensions") or ()
    return _reshaped(g, _transposed(g, x, order), result.shape)


def _broadcast(
    g: Graph, x: Value, *, broadcast_dimensions: Sequence[int], result: Any, **_: Any
) -> Value:
    repeats = math.prod(x.shape) != result.size
    if new := [axis for axis in range(result.ndim) if axis not in broadcast_dimensions]:
        x = g.node("Unsqueeze", x, integers(new))
    return g.node("Expand", x, g.shape(result.shape)) if repeats else x


def _slice(
    g: Graph, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any = None, **_: Any
) -> Value:
    each = zip(start_indices, limit_indices, strides or [1] * len(x.shape), strict=True)
    cuts = [
        (start, limit, axis, step)
        for axis, (start, limit, step) in enumerate(each)
        if (start, limit, step) != (0, x.shape[axis], 1)
    ]
    return g.node("Slice", x, *integers(cuts).T) if cuts else x


def _reverse(g: Graph, x: Value, *, dimensions: Sequence[int], **_: Any) -> Value:
    cuts = [(-1, -x.shape[axis] - 1, axis, -1) for axis in dimensions]
    return g.node("Slice", x, *integers(cuts).T)


def _split(g: Graph, x: Value, *, sizes: Sequence[int], axis: int, **_: Any) -> list[str]:
    edges = zip(np.cumsum(sizes) - sizes, np.cumsum(sizes), strict=True)
    return [g.node("Slice", x, *integers([[start], [end], [axis]])) for start, end in edges]


def _stack(g: Graph, *inputs: Value, axis: int, **_: Any) -> str:
    return g.node("Concat", *(g.node("Unsqueeze", x, integers([axis])) for x in inputs), axis=axis)


def _unstack(g: Graph, x: Value, *, axis: int, **_: Any) -> list[str]:
    return [g.node("Gather", x, integers(i), axis=axis) for i in range(x.shape[axis])]


def _pad(g: Graph, x: Value, filler: Value, *, padding_config: Any, **_: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise unsupported("padding between the elements of an array")
    return g.node("Pad", x, integers(before + after), filler)


def _product(g: Graph, x: Value, y: Value, *, dimension_numbers: Any, result: Any, **_: Any) -> str:
    (summed_x, summed_y), (shared_x, shared_y) = dimension_numbers
    if len(y.shape) == 2 and dimension_numbers == (((len(x.shape) - 1,), (0,)), ((), ())):
        return g.node("MatMul", x, y)

    def matrices(z: Value, shared: Any, rows: Any, columns: Any) -> str:
        sides = [math.prod(z.shape[axis] for axis in axes) for axes in (shared, rows, columns)]
        return _reshaped(g, _transposed(g, z, [*shared, *rows, *columns]), sides)

    free_x = [axis for axis in range(len(x.shape)) if axis not in (*summed_x, *shared_x)]
    free_y = [axis for axis in range(len(y.shape)) if axis not in (*summed_y, *shared_y)]
    left, right = matrices(x, shared_x, free_x, summed_x), matrices(y, shared_y, summed_y, free_y)
    return _reshaped(g, g.node("MatMul", left, right), result.shape)


def _convolve(g: Graph, x: Value, kernel: Value, *, dimension_numbers: Any, **params: Any) -> Value:
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise unsupported("a transposed convolution")
    y = g.node(
        "Conv",
        _transposed(g, x, dimension_numbers.lhs_spec),
        _transposed(g, kernel, dimension_numbers.rhs_spec),
        strides=params["window_strides"],
        pads=np.ravel(params["padding"], "F").tolist(),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return _transposed(g, y, np.argsort(dimension_numbers.out_spec).tolist())


def _pool(operator: str, g: Graph, x: Value, **params: Any) -> Value:
    window, strides = params["window_dimensions"], params["window_strides"]
    others = {*window[::3], *strides[::3], *params["base_dilation"], *params["window_dilation"]}
    if len(window) != 4 or others != {1}:
        raise unsupported("a pool that is not over the rows and columns of a map")
    counting: dict[str, Any] = {"count_include_pad": 1} if operator == "AveragePool" else {}
    y = g.node(
        operator,
        _transposed(g, x, _TO_CHANNELS_FIRST),
        kernel_shape=window[1:3],
        strides=strides[1:3],
        pads=np.ravel(params["padding"][1:3], "F").tolist(),
        **counting,
    )
    if counting:  # JAX's window gives the sum
        y = g.node("Mul", y, _number(math.prod(window), params["result"]))
    return _transposed(g, y, _TO_CHANNELS_LAST)


_SAME_IN_ONNX = {
    **{name: name.title() for name in ["add", "mul", "div", "pow", "neg", "abs", "min", "sign"]},
    **{name: name.title() for name in ["exp", "log", "sqrt", "tanh", "erf", "and", "or", "not"]},
    "logistic": "Sigmoid",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
    **dict.fromkeys(["copy", "name", "stop_gradient"], "Identity"),
}

# A rule takes the graph, the primitive's inputs and parameters, and the type of its `result`.
RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_operator, operator) for name, operator in _SAME_IN_ONNX.items()},
    "sub": _subtract,
    "max": _maximum,
    "ne": lambda g, x, y, **_: g.node("Not", g.node("Equal", x, y)),
    "square": lambda g, x, **_: g.node("Mul", x, x),
    "integer_pow": lambda g, x, y, result, **_: g.node("Pow", x, _number(y, result)),
    "rsqrt": lambda g, x, **_: g.node("Reciprocal", g.node("Sqrt", x)),
    "erfc": lambda g, x, result, **_: g.node("Sub", _number(1, result), g.node("Erf", x)),
    "expm1": lambda g, x, result, **_: g.node("Sub", g.node("Exp", x), _number(1, result)),
    "log1p": lambda g, x, result, **_: g.node("Log", g.node("Add", x, _number(1, result))),
    "select_n": _select,
    "convert_element_type": lambda g, x, result, **_: g.node(
        "Cast", x, to=helper.np_dtype_to_tensor_dtype(result.dtype)
    ),
    "reduce_sum": functools.partial(_reduce, "ReduceSum"),
    "reduce_max": functools.partial(_reduce, "ReduceMax"),
    "reduce_min": functools.partial(_reduce, "ReduceMin"),
    "reshape": _reshape,
    "squeeze": lambda g, x, dimensions, **_: g.node("Squeeze", x, integers(dimensions)),
    "transpose": lambda g, x, permutation, **_: _transposed(g, x, permutation),
    "broadcast_in_dim": _broadcast,
    "tile": lambda g, x, reps, **_: g.node("Tile", x, g.shape(reps)),
    "concatenate": lambda g, *inputs, dimension, **_: g.node("Concat", *inputs, axis=dimension),
    "slice": _slice,
    "rev": _reverse,
    "split": _split,
    "stack": _stack,
    "unstack": _unstack,
    "pad": _pad,
    "dot_general": _product,
    "conv_general_dilated": _convolve,
    "reduce_window_max": functools.partial(_pool, "MaxPool"),
    "reduce_window_sum": functools.partial(_pool, "AveragePool"),
}
