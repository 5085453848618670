"""Writes a table's ``Ensemble`` layer as ONNX operators.

All members are computed at once, so hidden values have the shape ``[members, rows, width]``.

A member is one of the small perceptrons whose outputs the layer averages. The layer's input holds
*places*, which are numbers' ranks from 0 to 1, then *plain* values, then the categories'
embeddings. A place is embedded by piecewise linear curves at several resolutions, its *levels*.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from firesteel._onnx.builder import Builder, Layer


def ensemble(graph: Builder, layer: Layer) -> str:
    """Adds the layer, and returns the name of its members' mean output."""
    # Each member scales its features, which is folded into its first layer's weights.
    first = graph.tensor(layer, "weight0") * graph.tensor(layer, "scale")[:, None]
    sums = graph.constant(graph.tensor(layer, "bias0")[:, None])
    for features, size in _features(graph, layer):
        weight, first = first[..., :size], first[..., size:]
        sums = graph.add("Add", sums, _product(graph, features, weight))
    for depth in range(1, layer.options["depth"] + 1):
        # This is SiLU.
        values = graph.add("Mul", sums, graph.add("Sigmoid", sums))
        bias = graph.constant(graph.tensor(layer, f"bias{depth}")[:, None])
        sums = graph.add(
            "Add", _product(graph, values, graph.tensor(layer, f"weight{depth}")), bias
        )
    return graph.add("ReduceMean", sums, axes=[0], keepdims=0)


def _product(graph: Builder, values: str, weight: NDArray[Any]) -> str:
    """Multiplies each member's values by its own matrix of ``[members, outputs, inputs]``."""
    return graph.add("MatMul", values, graph.constant(weight.transpose(0, 2, 1)))


def _features(graph: Builder, layer: Layer) -> list[tuple[str, int]]:
    """The first layer's inputs, each with its size: embedded numbers, plain values, embeddings."""
    (row,), sizes = layer.inputs, layer.options
    places, plain, tables = sizes["places"], sizes["plain"], sizes["tables"]
    parts = []
    if places:
        embedded = _embedded(graph, layer, graph.columns(row, range(places)))
        parts.append(_by_member(graph, embedded, [places, sizes["members"], sizes["placeWidth"]]))
    if plain:
        parts.append((graph.columns(row, range(places, places + plain)), plain))
    if tables:
        looked_up = graph.columns(row, range(places + plain, layer.input_shape[0]))
        parts.append(_by_member(graph, looked_up, [tables, sizes["members"], sizes["tableWidth"]]))
    return parts


def _by_member(graph: Builder, value: str, row_shape: list[int]) -> tuple[str, int]:
    """Gives each member its own slice of every column's embedding, and returns its size too."""
    count, members, width = row_shape
    turned = graph.add("Transpose", graph.reshape(value, row_shape), perm=[2, 0, 1, 3])
    return graph.add("Reshape", turned, graph.integers([members, -1, count * width])), count * width


def _embedded(graph: Builder, layer: Layer, places: str) -> str:
    """Embeds each number's rank, by interpolating between the two nearest knots.

    The knots are evenly spaced ranks, each with a learned vector.
    """
    curves = _summed_levels(graph, layer)
    count, knots = curves.shape[:2]
    position = graph.add("Mul", places, graph.constant(knots - 1))
    below = graph.add("Min", graph.add("Floor", position), graph.constant(knots - 2))
    fraction = graph.reshape(graph.add("Sub", position, below), [count, 1])
    knot = graph.add("Cast", below, to=TensorProto.INT64)
    # The curves of all numbers form one table, so each number's knots start at an offset.
    line = graph.add("Add", knot, graph.integers(np.arange(count) * knots))
    table = graph.constant(curves.reshape(count * knots, -1))
    low = graph.add("Gather", table, line)
    high = graph.add("Gather", table, graph.add("Add", line, graph.integers(1)))
    return graph.add("Add", low, graph.add("Mul", graph.add("Sub", high, low), fraction))


def _summed_levels(graph: Builder, layer: Layer) -> NDArray[Any]:
    """Sums an embedding's levels on the finest knots, as ``[places, knots, members, width]``."""
    levels = [graph.tensor(layer, f"level{level}") for level in range(layer.options["levels"])]
    finest = np.linspace(0, 1, levels[-1].shape[1])

    def refined(level: NDArray[Any]) -> NDArray[Any]:
        knots = np.arange(level.shape[1])
        # These are the weights of linear interpolation from this level's knots to the finest.
        hats = np.maximum(0, 1 - np.abs(finest[:, None] * knots[-1] - knots))
        return np.tensordot(hats, level, (1, 1)).transpose(2, 0, 1, 3)

    return np.asarray(sum(map(refined, levels)))
