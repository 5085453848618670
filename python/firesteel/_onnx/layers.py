"""Converts each built-in layer to ONNX operators. `CONVERTERS` is keyed by the layer's type.

A converter adds the nodes for one layer, and returns its output's name.
The layers that mix the positions of a sequence are in `sequences.py`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from onnx import TensorProto

from firesteel._onnx.builder import Builder, Layer
from firesteel._onnx.ensemble import ensemble

Converter = Callable[[Builder, Layer], str]


def _plain(operator: str, **attributes: Any) -> Converter:
    """A converter for a layer that is a single ONNX operator."""
    return lambda graph, layer: graph.add(operator, *layer.inputs, **attributes)


def _linear(graph: Builder, layer: Layer) -> str:
    return graph.add("Gemm", *layer.inputs, *graph.weights(layer, "weight", "bias"), transB=1)


def _convolution(graph: Builder, layer: Layer) -> str:
    options = layer.options
    return graph.add(
        "Conv",
        *layer.inputs,
        *graph.weights(layer, "weight", "bias"),
        kernel_shape=options["kernel"],
        strides=options["stride"],
        # ONNX lists the padding before each axis, and then that after each.
        pads=options["padding"] * 2,
        dilations=options["dilation"],
        group=options["groups"],
    )


def _pool(graph: Builder, layer: Layer, operator: str, value: str, padded: bool) -> str:
    """Adds a pooling node. `padded` says that `value` already has the layer's padding.

    In ceil mode the last window may reach past the padded image, by its *overhang*. Runtimes
    disagree on ceil mode, so the overhang is written as more padding.
    """
    kernel, padding = layer.options["kernel"], layer.options["padding"]
    strides = layer.options["stride"] or kernel
    overhangs = [
        max(0, (outputs - 1) * stride + size - inputs - 2 * pad)
        for outputs, stride, size, inputs, pad in zip(
            layer.output_shape[1:], strides, kernel, layer.input_shape[1:], padding
        )
    ]
    before = [0, 0] if padded else padding
    after = [pad + overhang for pad, overhang in zip(before, overhangs)]
    return graph.add(operator, value, kernel_shape=kernel, strides=strides, pads=before + after)


def _average_pool(graph: Builder, layer: Layer) -> str:
    """Adds average pooling, with PyTorch's divisor.

    The node's own padding never counts in the divisor, which is right for ceil mode's extra
    padding. Padding that must count is added beforehand, by a Pad node.
    """
    value, padding = layer.inputs[0], layer.options["padding"]
    counted = layer.options["countIncludePad"] and any(padding)
    if counted:
        value = graph.add("Pad", value, graph.integers([0, 0, *padding] * 2))
    return _pool(graph, layer, "AveragePool", value, counted)


def _batch_norm(graph: Builder, layer: Layer) -> str:
    tensors = graph.weights(layer, "weight", "bias", "running_mean", "running_var")
    return graph.add("BatchNormalization", *layer.inputs, *tensors, epsilon=layer.options["eps"])


def _layer_norm(graph: Builder, layer: Layer) -> str:
    tensors = graph.weights(layer, "weight", "bias")
    return graph.add("LayerNormalization", *layer.inputs, *tensors, epsilon=layer.options["eps"])


def _local_response_norm(graph: Builder, layer: Layer) -> str:
    """Adds local response norm, as an average pooling of the squares along the channels.

    ONNX's own LRN centres an even window differently, and takes only images.
    """
    (x,), options, (channels, *pixels) = layer.inputs, layer.options, layer.input_shape
    size = options["size"]
    means = graph.add(
        "AveragePool",
        graph.reshape(graph.add("Mul", x, x), [1, channels, math.prod(pixels)]),
        kernel_shape=[size, 1],
        pads=[size // 2, 0, (size - 1) // 2, 0],
        count_include_pad=1,
    )
    scaled = graph.add(
        "Mul", graph.reshape(means, layer.input_shape), graph.constant(options["alpha"])
    )
    base = graph.add("Add", scaled, graph.constant(options["k"]))
    return graph.add("Div", x, graph.add("Pow", base, graph.constant(options["beta"])))


def _gelu(graph: Builder, layer: Layer) -> str:
    """Adds the exact GELU. ONNX has an operator for it only from opset 20."""
    (x,) = layer.inputs
    erf = graph.add("Erf", graph.add("Div", x, graph.constant(math.sqrt(2))))
    doubled = graph.add("Mul", x, graph.add("Add", erf, graph.constant(1)))
    return graph.add("Mul", doubled, graph.constant(0.5))


def _gated(*operators: str) -> Converter:
    """An activation that multiplies its input by these operators, applied to it in turn."""

    def convert(graph: Builder, layer: Layer) -> str:
        (x,) = layer.inputs
        gate = functools.reduce(lambda value, operator: graph.add(operator, value), operators, x)
        return graph.add("Mul", x, gate)

    return convert


def _product(graph: Builder, layer: Layer) -> str:
    return functools.reduce(lambda left, right: graph.add("Mul", left, right), layer.inputs)


def _table_rows(graph: Builder, layer: Layer, ids: str) -> str:
    """Looks ids up in the layer's embedding table.

    Gather would wrap a negative id around, so such an id is replaced by one that is too large.
    """
    negative = graph.add("Less", ids, graph.integers(0))
    checked = graph.add("Where", negative, graph.integers(layer.options["count"]), ids)
    return graph.add("Gather", *graph.weights(layer, "weight"), checked)


def _embedding(graph: Builder, layer: Layer) -> str:
    ids = layer.inputs[0]
    if layer.reads_sequence:
        # Padding may read any row, because the layers that follow mask it.
        padding = graph.add("Equal", ids, graph.integers(-1))
        ids = graph.add("Where", padding, graph.integers(0), ids)
    return graph.reshape(_table_rows(graph, layer, ids), layer.output_shape)


def _bag_ids(graph: Builder, layer: Layer) -> tuple[str, str]:
    """A bag's ids as ``[rows, length]``, and for each whether it is padding."""
    ids = graph.add("Flatten", *layer.inputs)
    if layer.reads_sequence:
        # An extra -1 avoids reducing over an axis of length 0, on which runtimes disagree.
        ids = graph.add("Pad", ids, graph.integers([0, 0, 0, 1]), graph.integers(-1))
        padding = graph.add("Equal", ids, graph.integers(-1))
        ids = graph.add("Where", padding, graph.integers(0), ids)
    else:
        padding = graph.add("Expand", graph.constant(False, bool), graph.add("Shape", ids))
    if (index := layer.options.get("paddingIndex")) is not None:
        is_index = graph.add("Equal", ids, graph.integers(index))
        padding = graph.add("Or", padding, is_index)
    return ids, padding


def _embedding_bag(graph: Builder, layer: Layer) -> str:
    """As in PyTorch, padding is ignored, and a bag with only padding gives zeros."""
    ids, padding = _bag_ids(graph, layer)
    mode, along_bag, zero = layer.options["mode"], graph.integers([1]), graph.constant(0)
    vectors = graph.add(
        "Where",
        graph.add("Unsqueeze", padding, graph.integers([2])),
        graph.constant(-math.inf) if mode == "max" else zero,
        _table_rows(graph, layer, ids),
    )
    if mode == "sum":
        return graph.add("ReduceSum", vectors, along_bag, keepdims=0)
    counted = graph.add("Cast", graph.add("Not", padding), to=TensorProto.FLOAT)
    sizes = graph.add("ReduceSum", counted, along_bag, keepdims=1)
    if mode == "mean":
        sums = graph.add("ReduceSum", vectors, along_bag, keepdims=0)
        return graph.add("Div", sums, graph.add("Max", sizes, graph.constant(1)))
    largest = graph.add("ReduceMax", vectors, axes=[1], keepdims=0)
    return graph.add("Where", graph.add("Greater", sizes, zero), largest, zero)


CONVERTERS: dict[str, Converter] = {
    "AvgPool2d": _average_pool,
    "BatchNorm": _batch_norm,
    "Concat": _plain("Concat", axis=1),
    "Conv2d": _convolution,
    "Dropout": _plain("Identity"),
    "Embedding": _embedding,
    "EmbeddingBag": _embedding_bag,
    "Ensemble": ensemble,
    "Flatten": _plain("Flatten"),
    "GELU": _gelu,
    "GlobalAvgPool2d": _plain("GlobalAveragePool"),
    "Hardsigmoid": _plain("HardSigmoid", alpha=1 / 6),
    "Hardswish": _plain("HardSwish"),
    "LayerNorm": _layer_norm,
    "LeakyReLU": lambda graph, layer: graph.add(
        "LeakyRelu", *layer.inputs, alpha=layer.options["negativeSlope"]
    ),
    "Linear": _linear,
    "LocalResponseNorm": _local_response_norm,
    "MaxPool2d": lambda graph, layer: _pool(graph, layer, "MaxPool", layer.inputs[0], padded=False),
    "Mish": _gated("Softplus", "Tanh"),
    "Product": _product,
    "ReLU": _plain("Relu"),
    "SELU": _plain("Selu"),
    "SiLU": _gated("Sigmoid"),
    "Sigmoid": _plain("Sigmoid"),
    "Softmax": _plain("Softmax", axis=1),
    "Sum": _plain("Sum"),
    "Tanh": _plain("Tanh"),
}
