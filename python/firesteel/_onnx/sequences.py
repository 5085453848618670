"""Converts the layers that mix a sequence's steps. All other layers treat each step as a row.

A *step* is one position of a sequence, such as a token. Between layers, a batch of sequences is
padded and flattened to ``[rows * length, channels]``.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from firesteel._onnx.builder import Bounds, Builder, Layer

# For each gate in ONNX's order, its position in PyTorch's order.
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


def bounds_of_ids(graph: Builder, ids: str) -> Bounds:
    """Finds each row's end in ids that are padded with -1."""
    present = graph.add("GreaterOrEqual", ids, graph.integers(0))
    counted = graph.add("Cast", present, to=TensorProto.INT64)
    lengths = graph.add("ReduceSum", counted, graph.integers([1]), keepdims=0)
    return Bounds(lengths, graph.add("Unsqueeze", present, graph.integers([2])))


def bounds_of_numbers(graph: Builder, steps: str, lengths: str) -> Bounds:
    """Finds each row's end in padded numbers, from the input that has the rows' lengths."""
    longest = graph.add("Gather", graph.add("Shape", steps), graph.integers(1))
    places = graph.add("Range", graph.integers(0), longest, graph.integers(1))
    present = graph.add("Less", graph.reshape(places, [1]), graph.reshape(lengths, [1, 1]))
    return Bounds(lengths, present)


def padded(graph: Builder, steps: str, bounds: Bounds) -> str:
    """A sequence as ``[rows, length, channels]``, with zeros beyond each row's end."""
    sizes = graph.add("Shape", bounds.mask, end=2)
    shape = graph.add("Concat", sizes, graph.integers([-1]), axis=0)
    return graph.add("Where", bounds.mask, graph.add("Reshape", steps, shape), graph.constant(0))


def _padded(graph: Builder, layer: Layer) -> tuple[str, Bounds]:
    """A layer's input as ``[rows, length, channels]``, with its bounds."""
    assert layer.bounds is not None
    return padded(graph, layer.inputs[0], layer.bounds), layer.bounds


def _convolution(graph: Builder, layer: Layer) -> str:
    """Adds a Conv1d. The option "taps" is its kernel size, and "before" its left padding."""
    options, (steps, _) = layer.options, _padded(graph, layer)
    span = (options["taps"] - 1) * options["dilation"]
    output = graph.add(
        "Conv",
        graph.add("Transpose", steps, perm=[0, 2, 1]),
        *graph.weights(layer, "weight", "bias"),
        dilations=[options["dilation"]],
        pads=[options["before"], span - options["before"]],
    )
    return graph.reshape(graph.add("Transpose", output, perm=[0, 2, 1]), layer.output_shape)


def _recurrent(kind: str, **attributes: int) -> Callable[[Builder, Layer], str]:
    """A converter for one direction of one layer of an LSTM or a GRU."""

    def convert(graph: Builder, layer: Layer) -> str:
        (steps, bounds), (size,) = _padded(graph, layer), layer.output_shape
        suffix = f"_l{layer.options['layer']}" + ("_reverse" if layer.options["reversed"] else "")

        def gates(name: str) -> NDArray[np.float32]:
            """A PyTorch tensor with its gates in ONNX's order, and an axis for the direction."""
            values = graph.tensor(layer, name + suffix)
            return values.reshape(-1, size, *values.shape[1:])[_GATES[kind]].reshape(
                1, *values.shape
            )

        has_bias = graph.has(layer, "bias_ih" + suffix)
        inputs = [
            graph.add("Transpose", steps, perm=[1, 0, 2]),
            graph.constant(gates("weight_ih")),
            graph.constant(gates("weight_hh")),
            graph.constant(np.hstack([gates("bias_ih"), gates("bias_hh")])) if has_bias else "",
            graph.add("Cast", bounds.lengths, to=TensorProto.INT32),
        ]
        direction = "reverse" if layer.options["reversed"] else "forward"
        output = graph.add(kind, *inputs, hidden_size=size, direction=direction, **attributes)
        # ONNX gives [length, directions, rows, size].
        return graph.reshape(graph.add("Transpose", output, perm=[2, 0, 1, 3]), [size])

    return convert


def _pooled_lengths(graph: Builder, bounds: Bounds) -> str:
    """The rows' lengths. An empty row has nothing to pool, and is an error, as in ``transform``.

    ONNX has no assertion, so an empty row looks up an index that is out of range.
    """
    is_empty = graph.add("Less", bounds.lengths, graph.integers(1))
    index = graph.add("Cast", is_empty, to=TensorProto.INT64)
    return graph.add("Mul", bounds.lengths, graph.add("Gather", graph.integers([1]), index))


def _mean(graph: Builder, layer: Layer) -> str:
    steps, bounds = _padded(graph, layer)
    lengths = _pooled_lengths(graph, bounds)
    counts = graph.reshape(graph.add("Cast", lengths, to=TensorProto.FLOAT), [1])
    return graph.add("Div", graph.add("ReduceSum", steps, graph.integers([1]), keepdims=0), counts)


def _last(graph: Builder, layer: Layer) -> str:
    steps, bounds = _padded(graph, layer)
    places = graph.reshape(graph.add("Sub", _pooled_lengths(graph, bounds), graph.integers(1)), [1])
    return graph.add("GatherND", steps, places, batch_dims=1)


# The layers that reduce a sequence to one vector.
POOLING = {"LastStep": _last, "MeanOverSteps": _mean}

CONVERTERS: dict[str, Callable[[Builder, Layer], str]] = {
    **POOLING,
    "Conv1d": _convolution,
    # PyTorch applies the reset gate after the hidden state's linear map, and ONNX by default
    # before.
    "GRU": _recurrent("GRU", linear_before_reset=1),
    "LSTM": _recurrent("LSTM"),
    # This layer gathers each position's neighbours for Conv1d, which ONNX's Conv does itself.
    "Neighbours": lambda graph, layer: layer.inputs[0],
}
