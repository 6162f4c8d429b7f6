"""A trained model as one ONNX graph: photos of any size in, calibrated scores out."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
from flax import linen as nn
from jaxtyping import Array, UInt8
from onnx import TensorProto, helper
from PIL import Image

from jaxleaf import __version__
from jaxleaf.core.errors import UserError
from jaxleaf.inference.classifier import Scores
from jaxleaf.inference.exported import (
    INPUT,
    OnnxModel,
    metadata_of,
    onnxruntime,
    signed,
    start_session,
)
from jaxleaf.inference.graph import BATCH, Graph, Tensor
from jaxleaf.inference.lowering import lower
from jaxleaf.inference.model import Model, read
from jaxleaf.models.compilation import forms_for
from jaxleaf.models.layers import BatchNorm, Conv
from jaxleaf.photos.preprocess import preprocess

OPSET = 18  # the first whose Resize can antialias

_MOST_BYTES = 2 * 10**9  # that one protocol buffer holds
_LEAST_PROBABILITY = 1e-20  # XLA and ONNX Runtime let smaller ones underflow differently
_TOLERANCE = 0.005  # of a probability's logarithm, and of the novelty
_RESIZE_TOLERANCE = 2  # levels; each of the two passes rounds


def to_onnx(model: Model) -> bytes:
    """Returns the file's content, for `check_onnx`."""
    if model.head:
        raise UserError(
            f"This model classifies with a {model.head.name} head, and only a softmax head can be "
            "exported. Train with --config.head=softmax, or use the run folder as the model."
        )
    if sum(x.nbytes for x in jax.tree.leaves(model.variables)) > _MOST_BYTES:
        raise UserError("One ONNX file holds 2 GB of weights at most. Choose a smaller network.")

    def scores(images: UInt8[Array, "batch size size 3"]) -> Scores:
        with forms_for("plain"):
            return model.scores_of(read(model.network, model.variables, images, _as_in_flax))

    graph, classes = Graph(INPUT), len(model.classes)
    results = lower(graph, scores, _resized(graph, model.image_size), np.uint8)
    for name, result in zip(Scores._fields, results, strict=True):
        graph.node("Identity", result, name=name)
    outputs = [
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", classes]),
        helper.make_tensor_value_info("novelty", TensorProto.FLOAT, ["batch"]),
    ]
    file = _simplified(_model_of(graph, outputs))
    helper.set_model_props(file, metadata_of(model))
    return signed(file.SerializeToString())


def check_onnx(content: bytes, model: Model) -> float:
    """Refuses a file that answers unlike `model`. Returns the largest difference in probability.

    The resize is held to `preprocess`, and the whole file to JAX on the resized pixels. A single
    comparison would have to allow for the pixels' rounding, and so let more through.
    """
    onnx.checker.check_model(content)
    exported, size = OnnxModel(content), model.image_size
    graph = Graph(INPUT)
    pixels = helper.make_tensor_value_info(_resized(graph, size).name, TensorProto.UINT8, None)
    resizer = start_session(_model_of(graph, [pixels]).SerializeToString())

    shapes = [(3, size, size), (1, 3 * size + 1, 2 * size - 3), (2, size // 3, 5 * size + 2)]
    batches = [_pictures(*shape) for shape in shapes]
    resized = np.concatenate([resizer.run(None, {INPUT: batch})[0] for batch in batches])
    wanted = [preprocess(picture, size) for batch in batches for picture in batch]
    _require("resized pixels", np.abs(resized.astype(int) - wanted) <= _RESIZE_TOLERANCE)

    ours = model.scores(resized)
    theirs = Scores(*map(np.concatenate, zip(*map(exported.scores, batches), strict=True)))
    # In logarithms, since a confident model's other probabilities are all close to 0.
    logs = [np.log(x.probabilities + _LEAST_PROBABILITY) for x in (ours, theirs)]
    _require("probabilities", np.abs(logs[0] - logs[1]) <= _TOLERANCE)
    _require("novelty scores", np.isclose(ours.novelty, theirs.novelty, _TOLERANCE, _TOLERANCE))
    return float(np.abs(ours.probabilities - theirs.probabilities).max())


def _require(what: str, agreement: np.ndarray) -> None:
    if not agreement.all():
        raise UserError(
            f"The ONNX graph's {what} differ from the model's, so no file was written. Use the "
            "run folder as the model, or try a newer onnxruntime."
        )


def _pictures(count: int, height: int, width: int) -> UInt8[np.ndarray, "count height width 3"]:
    """Blotches of colour with some grain, as a photo has."""
    rng = np.random.default_rng(height)
    blotches = [Image.fromarray(x) for x in rng.integers(30, 226, (count, 5, 7, 3), np.uint8)]
    smooth = np.array([x.resize((width, height), Image.Resampling.BILINEAR) for x in blotches])
    return (smooth + rng.integers(-15, 16, smooth.shape)).astype(np.uint8)


def _as_in_flax(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Puts Flax's own layers in the place of ours, whose reshaping keeps a runtime from fusing."""
    layer = context.module
    if context.method_name != "__call__" or type(layer) not in (Conv, BatchNorm):
        return method(*args, **kwargs)
    plain: nn.Module
    if isinstance(layer, BatchNorm):
        plain = nn.BatchNorm(use_running_average=True, epsilon=layer.epsilon, parent=None)
    else:
        window = layer.variables["params"]["kernel"].shape[:2]
        plain = nn.Conv(
            layer.features,
            window,
            layer.stride,
            layer.padding,
            use_bias=layer.use_bias,
            parent=None,
        )
    return plain.apply(layer.variables, args[0])


def _resized(graph: Graph, size: int) -> Tensor:
    """ONNX's form of `photos.preprocess.resize`. As there, edges are averaged with nothing else."""
    name = graph.node(
        "Resize",
        *(INPUT, "", "", np.array([size, size], np.int64)),
        axes=[1, 2],
        mode="linear",
        antialias=1,
        exclude_outside=1,
    )
    return Tensor(name, (BATCH, size, size, 3))


def _model_of(graph: Graph, outputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
    images = helper.make_tensor_value_info(
        INPUT, TensorProto.UINT8, ["batch", "height", "width", 3], "upright sRGB"
    )
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "jaxleaf", [images], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jaxleaf",
        producer_version=__version__,
    )


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """Cancels the transposes between layers, and folds each batch norm into its convolution.

    ONNX Runtime's basic level does that with standard operators, for any runtime and machine.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        start_session(
            model.SerializeToString(),
            graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
            optimized_model_filepath=str(file),
        )
        model.graph.CopyFrom(onnx.load(file).graph)
    return model
