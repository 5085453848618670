"""Exports a model as an ONNX graph, from the JVM's description of its layers.

That description is called the *layout* here. It is JSON that lists the network's inputs, and a node
for each layer. A built-in layer has a "type", and a layer that a user wrote has a "class".

An *entry* is the description of one input. A *row* is one example of a batch. ONNX has no rows of
mixed lengths, so a sequence is padded, and its `bounds` mark each row's end.
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, ValueInfoProto, helper
from safetensors.numpy import load, load_file

from firesteel import _jar
from firesteel._onnx import layers, sequences
from firesteel._onnx.builder import Builder, Layer, Value
from firesteel._onnx.storage import initializers
from firesteel.ml._model import FittedModel, NeuralModel
from firesteel.nn._module import Json

# The version of each ONNX domain that the converters are written for. "" is the default domain.
_OPSETS = {"": 17, "ai.onnx.ml": 2}
_CONVERTERS = layers.CONVERTERS | sequences.CONVERTERS
_UNNAMED_INPUT = "features"


def export(model: NeuralModel, path: Path) -> None:
    """Implements ``to_onnx`` of the perceptron and network models."""
    write(json.loads(layout_of(model)), weights_of(model), model.uid, model._output_name, path)


def layout_of(model: FittedModel) -> str:
    """The model's inputs and layers, as the JSON of the JVM's `PythonApi.graph`."""
    if model._remote is not None:
        return str(model._remote.ask(model, {"action": "graph"}))
    return str(_jar.jvm().ml.PythonApi.graph(model._to_java()))


def weights_of(model: FittedModel) -> dict[str, NDArray[Any]]:
    """The model's tensors, by their PyTorch names."""
    if model._remote is not None:
        return load(model._remote.ask_bytes(model, {"action": "safetensors"}))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weights.safetensors")
        model.saveWeights(f"file:{file}")
        return load_file(file)


def write(
    layout: Json, weights: dict[str, NDArray[Any]], title: str, output: str, path: Path
) -> None:
    """Writes the ONNX file. `title` names the graph, and `output` names its only output."""
    # The user's input names are reserved first, so that generated names give way in a clash.
    graph = Builder(weights, taken={entry["name"] for entry in layout["inputs"]})
    names = [entry["name"] or graph.unique(_UNNAMED_INPUT) for entry in layout["inputs"]]
    output = graph.unique(output)

    inputs = [_prepared(graph, name, entry, layout) for name, entry in zip(names, layout["inputs"])]
    last = network(graph, layout, inputs)
    values = last.name if last.bounds is None else sequences.padded(graph, last.name, last.bounds)
    graph.nodes.append(helper.make_node("Identity", [values], [output]))

    sources = [_declared(name, entry) for name, entry in zip(names, layout["inputs"])]
    sources += [
        helper.make_tensor_value_info(value.bounds.lengths, TensorProto.INT64, ["rows"])
        for value in inputs
        if value.bounds is not None
    ]
    outer = ["rows"] if last.bounds is None else ["rows", "steps"]
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, [*outer, *last.shape])
    save(graph, title, sources, [result], path)


def network(graph: Builder, layout: Json, inputs: list[Value]) -> Value:
    """Adds the nodes of every layer to `graph`, and returns the network's output."""
    for node in layout["nodes"]:
        if "class" not in node["layer"] and node["layer"]["type"] not in _CONVERTERS:
            raise ValueError(
                f"The layer '{node['name']}' is a {node['layer']['type']}, which has no "
                "ONNX form; export the weights with saveWeights instead."
            )
    # The JVM numbers the inputs -1, -2 and so on, and each layer's output by its position.
    values = {-1 - position: value for position, value in enumerate(inputs)}
    for index, node in enumerate(layout["nodes"]):
        values[index] = _converted(graph, node, [values[source] for source in node["inputs"]])
    return values[layout["output"]]


def save(
    graph: Builder,
    title: str,
    sources: list[ValueInfoProto],
    results: list[ValueInfoProto],
    path: Path,
) -> None:
    """Writes the finished graph to `path`. `sources` declare its inputs, `results` its outputs."""
    constants = initializers(graph.constants, path)
    domains = sorted({node.domain for node in graph.nodes})
    exported = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, title, sources, results, constants),
        opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
        producer_name="firesteel",
        producer_version=_jar.VERSION,
    )
    path.write_bytes(exported.SerializeToString())


def _is_one_id(entry: Json) -> bool:
    """Whether the input has a single id in each row. The graph takes it as shape ``[rows]``."""
    return entry["element"] == "ids" and not entry["sequence"] and entry["shape"] == [1]


def _declared(name: str, entry: Json) -> ValueInfoProto:
    """The type and shape of one of the graph's inputs."""
    element = TensorProto.INT64 if entry["element"] == "ids" else TensorProto.FLOAT
    if entry["sequence"]:
        row = [f"{name}_length", *([] if entry["element"] == "ids" else entry["shape"])]
    elif _is_one_id(entry):
        row = []
    else:
        row = entry["shape"]
    return helper.make_tensor_value_info(name, element, ["rows", *row])


def _prepared(graph: Builder, name: str, entry: Json, layout: Json) -> Value:
    """Normalises an input and reshapes it, as the JVM does before the first layer."""
    value = graph.reshape(name, [1]) if _is_one_id(entry) else name
    by_channel = (-1,) + (1,) * (len(entry["shape"]) - 1)
    for operator, key in (("Sub", "means"), ("Div", "deviations")):
        # Only the unnamed input is normalised.
        if layout[key] and not entry["name"]:
            value = graph.add(operator, value, graph.constant(np.reshape(layout[key], by_channel)))
    if entry["sequence"] and entry["element"] != "ids":
        bounds = sequences.bounds_of_numbers(graph, name, graph.unique(f"{name}_lengths"))
        return Value(graph.reshape(value, entry["shape"]), entry["shape"], bounds=bounds)
    return Value(value, entry["shape"], entry["sequence"])


def _converted(graph: Builder, node: Json, inputs: list[Value]) -> Value:
    """Adds the ONNX nodes of one layer to `graph`, and returns that layer's output."""
    described = node["layer"]
    if "class" in described:
        raise ValueError(
            f"The layer '{node['name']}' is a {described['class']}. Only built-in layers have an "
            "ONNX form; export the weights with saveWeights instead."
        )
    layer = Layer(
        name=node["name"],
        options=described.get("options", {}),
        inputs=[value.name for value in inputs],
        input_shape=node["inputShape"],
        output_shape=node["outputShape"],
        reads_sequence=inputs[0].is_sequence,
        bounds=inputs[0].bounds,
    )
    # Pooling ends a sequence, and an embedding of a sequence of ids starts one.
    bounds = None if described["type"] in sequences.POOLING else layer.bounds
    if described["type"] == "Embedding" and layer.reads_sequence:
        bounds = sequences.bounds_of_ids(graph, inputs[0].name)
    return Value(_CONVERTERS[described["type"]](graph, layer), layer.output_shape, bounds=bounds)
