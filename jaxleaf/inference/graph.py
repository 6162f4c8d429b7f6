"""An ONNX graph in the making, for batches of any size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Functions are traced with this batch size. It is a large prime, so a length that it divides is
# one that grows with the batch. A symbolic size would be plainer, but `len(x)` refuses one.
BATCH = 100_003


class Tensor(NamedTuple):
    """A value that the graph computes."""

    name: str
    shape: tuple[int, ...]


Value = Any  # a `Tensor`, or an array that is known already


class Graph:
    """Nodes and their constants. The input of this name tells the size of the batch."""

    def __init__(self, input_name: str) -> None:
        self._input = input_name
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: Value, name: str = "", **attributes: Any) -> str:
        """Adds a node, and returns its output's name. An input may be such a name."""
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        names = [self.name_of(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def shape(self, shape: Sequence[int]) -> Value:
        """A traced shape, as it is for the batch at hand."""
        grows = np.array([length % BATCH == 0 for length in shape], bool)
        lengths = np.where(grows, np.floor_divide(shape, BATCH), shape).astype(np.int64)
        if not grows.any():
            return lengths
        batch = self.node("Shape", self._input, end=1)
        return self.node("Mul", lengths, self.node("Where", grows, batch, integers([1])))

    def name_of(self, x: Value) -> str:
        """An array is stored as a constant."""
        if isinstance(x, Tensor | str):
            return x.name if isinstance(x, Tensor) else x
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(x), name))
        return name


def integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)
