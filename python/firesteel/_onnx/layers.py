"""Converts each built-in layer to ONNX operators. `CONVERTERS` is keyed by the layer's type.

A converter adds the nodes for one layer, which a `Step` describes, and returns its output's name.
The layers that mix the positions of a sequence are in `sequences.py`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from onnx import TensorProto

from firesteel._onnx.builder import Builder, Step
from firesteel._onnx.ensemble import ensemble

Converter = Callable[[Builder, Step], str]


def _plain(operator: str, **attributes: Any) -> Converter:
    """A converter for a layer that is a single ONNX operator."""
    return lambda graph, step: graph.add(operator, *step.inputs, **attributes)


def _linear(graph: Builder, step: Step) -> str:
    return graph.add("Gemm", *step.inputs, *graph.weights(step, "weight", "bias"), transB=1)


def _convolution(graph: Builder, step: Step) -> str:
    options = step.options
    return graph.add(
        "Conv",
        *step.inputs,
        *graph.weights(step, "weight", "bias"),
        kernel_shape=options["kernel"],
        strides=options["stride"],
        # ONNX lists the padding before each axis, and then that after each.
        pads=options["padding"] * 2,
        dilations=options["dilation"],
        group=options["groups"],
    )


def _pool(graph: Builder, step: Step, operator: str, value: str, padded: bool) -> str:
    """Adds a pooling node. `padded` says that `value` already has the layer's padding.

    In ceil mode the last window may reach past the padded image, by its *overhang*. Runtimes
    disagree on ceil mode, so the overhang is written as more padding.
    """
    kernel, padding = step.options["kernel"], step.options["padding"]
    strides = step.options["stride"] or kernel
    overhangs = [
        max(0, (outputs - 1) * stride + size - inputs - 2 * pad)
        for outputs, stride, size, inputs, pad in zip(
            step.output_shape[1:], strides, kernel, step.input_shape[1:], padding
        )
    ]
    before = [0, 0] if padded else padding
    after = [pad + overhang for pad, overhang in zip(before, overhangs)]
    return graph.add(operator, value, kernel_shape=kernel, strides=strides, pads=before + after)


def _average_pool(graph: Builder, step: Step) -> str:
    """Adds average pooling, with PyTorch's divisor.

    The node's own padding never counts in the divisor, which is right for ceil mode's extra
    padding. Padding that must count is added beforehand, by a Pad node.
    """
    value, padding = step.inputs[0], step.options["padding"]
    counted = step.options["countIncludePad"] and any(padding)
    if counted:
        value = graph.add("Pad", value, graph.integers([0, 0, *padding] * 2))
    return _pool(graph, step, "AveragePool", value, counted)


def _batch_norm(graph: Builder, step: Step) -> str:
    tensors = graph.weights(step, "weight", "bias", "running_mean", "running_var")
    return graph.add("BatchNormalization", *step.inputs, *tensors, epsilon=step.options["eps"])


def _layer_norm(graph: Builder, step: Step) -> str:
    tensors = graph.weights(step, "weight", "bias")
    return graph.add("LayerNormalization", *step.inputs, *tensors, epsilon=step.options["eps"])


def _local_response_norm(graph: Builder, step: Step) -> str:
    """Adds local response norm, as an average pooling of the squares along the channels.

    ONNX's own LRN centres an even window differently, and takes only images.
    """
    (x,), options, (channels, *pixels) = step.inputs, step.options, step.input_shape
    size = options["size"]
    means = graph.add(
        "AveragePool",
        graph.reshape(graph.add("Mul", x, x), [1, channels, math.prod(pixels)]),
        kernel_shape=[size, 1],
        pads=[size // 2, 0, (size - 1) // 2, 0],
        count_include_pad=1,
    )
    scaled = graph.add(
        "Mul", graph.reshape(means, step.input_shape), graph.constant(options["alpha"])
    )
    base = graph.add("Add", scaled, graph.constant(options["k"]))
    return graph.add("Div", x, graph.add("Pow", base, graph.constant(options["beta"])))


def _gelu(graph: Builder, step: Step) -> str:
    """Adds the exact GELU. ONNX has an operator for it only from opset 20."""
    (x,) = step.inputs
    erf = graph.add("Erf", graph.add("Div", x, graph.constant(math.sqrt(2))))
    doubled = graph.add("Mul", x, graph.add("Add", erf, graph.constant(1)))
    return graph.add("Mul", doubled, graph.constant(0.5))


def _gated(*operators: str) -> Converter:
    """An activation that multiplies its input by these operators, applied to it in turn."""

    def convert(graph: Builder, step: Step) -> str:
        (x,) = step.inputs
        gate = functools.reduce(lambda value, operator: graph.add(operator, value), operators, x)
        return graph.add("Mul", x, gate)

    return convert


def _product(graph: Builder, step: Step) -> str:
    return functools.reduce(lambda left, right: graph.add("Mul", left, right), step.inputs)


def _table_rows(graph: Builder, step: Step, ids: str) -> str:
    """Looks ids up in the layer's embedding table.

    Gather would wrap a negative id around, so such an id is replaced by one that is too large.
    """
    negative = graph.add("Less", ids, graph.integers(0))
    checked = graph.add("Where", negative, graph.integers(step.options["count"]), ids)
    return graph.add("Gather", *graph.weights(step, "weight"), checked)


def _embedding(graph: Builder, step: Step) -> str:
    ids = step.inputs[0]
    if step.reads_sequence:
        # Padding may read any row, because the layers that follow mask it.
        padding = graph.add("Equal", ids, graph.integers(-1))
        ids = graph.add("Where", padding, graph.integers(0), ids)
    return graph.reshape(_table_rows(graph, step, ids), step.output_shape)


def _bag_ids(graph: Builder, step: Step) -> tuple[str, str]:
    """A bag's ids as ``[rows, length]``, and for each whether it is padding."""
    ids = graph.add("Flatten", *step.inputs)
    if step.reads_sequence:
        # An extra -1 avoids reducing over an axis of length 0, on which runtimes disagree.
        ids = graph.add("Pad", ids, graph.integers([0, 0, 0, 1]), graph.integers(-1))
        padding = graph.add("Equal", ids, graph.integers(-1))
        ids = graph.add("Where", padding, graph.integers(0), ids)
    else:
        padding = graph.add("Expand", graph.constant(False, bool), graph.add("Shape", ids))
    if (index := step.options.get("paddingIndex")) is not None:
        is_index = graph.add("Equal", ids, graph.integers(index))
        padding = graph.add("Or", padding, is_index)
    return ids, padding


def _embedding_bag(graph: Builder, step: Step) -> str:
    """As in PyTorch, padding is ignored, and a bag with only padding gives zeros."""
    ids, padding = _bag_ids(graph, step)
    mode, along_bag, zero = step.options["mode"], graph.integers([1]), graph.constant(0)
    vectors = graph.add(
        "Where",
        graph.add("Unsqueeze", padding, graph.integers([2])),
        graph.constant(-math.inf) if mode == "max" else zero,
        _table_rows(graph, step, ids),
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
    "LeakyReLU": lambda graph, step: graph.add(
        "LeakyRelu", *step.inputs, alpha=step.options["negativeSlope"]
    ),
    "Linear": _linear,
    "LocalResponseNorm": _local_response_norm,
    "MaxPool2d": lambda graph, step: _pool(graph, step, "MaxPool", step.inputs[0], padded=False),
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
