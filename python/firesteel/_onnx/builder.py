"""A builder of ONNX graphs, and the values that layer converters pass to each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import NodeProto, helper


@dataclass(frozen=True)
class Bounds:
    """Which positions of a padded batch of sequences are real, and not padding.

    Both fields name tensors: `lengths` has the shape ``[rows]``, and `mask` ``[rows, length, 1]``.
    """

    lengths: str
    mask: str


@dataclass(frozen=True)
class Value:
    """The name of a tensor in the graph, whose shape is ``[rows, *shape]``.

    `is_sequence` marks an input with any number of ids in a row, padded with -1. A sequence of
    numbers has `bounds` instead, and is flattened to one row for each position of the padded batch.
    """

    name: str
    shape: list[int]
    is_sequence: bool = False
    bounds: Bounds | None = None


@dataclass(frozen=True)
class Layer:
    """One layer of the network, with the names of its inputs. Shapes are those of one row."""

    name: str
    options: dict[str, Any]
    inputs: list[str]
    input_shape: list[int]
    output_shape: list[int]
    reads_sequence: bool
    bounds: Bounds | None = None

    def parameter(self, name: str) -> str:
        """The full PyTorch name of one of this layer's tensors, such as ``0.weight``."""
        return f"{self.name}.{name}" if self.name else name


class Builder:
    """Collects nodes and constants. A method that adds a value returns that value's name."""

    def __init__(self, weights: dict[str, NDArray[Any]], taken: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self._weights = weights
        self._taken = set(taken)

    def unique(self, name: str) -> str:
        """Reserves this name, adding underscores to it while it is already taken."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node with one output."""
        name = self.unique(f"{operator}:{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32, name: str = "") -> str:
        name = self.unique(name or f"constant:{len(self.constants)}")
        self.constants[name] = np.asarray(values, dtype)
        return name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def doubles(self, values: ArrayLike) -> str:
        return self.constant(values, np.float64)

    def columns(self, value: str, indices: ArrayLike) -> str:
        """Selects these columns of a matrix."""
        return self.add("Gather", value, self.integers(indices), axis=1)

    def tensor(self, layer: Layer, name: str) -> NDArray[Any]:
        """The values of one of a layer's tensors. It adds nothing to the graph."""
        return self._weights[layer.parameter(name)]

    def has(self, layer: Layer, name: str) -> bool:
        return layer.parameter(name) in self._weights

    def reshape(self, value: str, row_shape: list[int]) -> str:
        """Reshapes a value to ``[-1, *row_shape]``."""
        return self.add("Reshape", value, self.integers([-1, *row_shape]))

    def weights(self, layer: Layer, *names: str) -> list[str]:
        """Adds those of the named tensors that the layer has, as constants with PyTorch's names."""
        keys = [layer.parameter(name) for name in names]
        return [self.constant(self._weights[key], name=key) for key in keys if key in self._weights]
