"""Implements ``to_onnx`` of the tabular models: one graph from raw columns to predictions."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from onnx import TensorProto, helper

from firesteel._onnx import columns, layout_of, network, quantities, save, weights_of
from firesteel._onnx.builder import Builder, Value
from firesteel.nn._module import Json

if TYPE_CHECKING:
    from firesteel.ml._tabular import TabularModel


def export(model: TabularModel, path: Path) -> None:
    """Joins the encoding of the columns, the network, and the decoding of its outputs."""
    # `table` describes the columns and the label, and `layout` the network's layers.
    table, layout = model._layout(), json.loads(layout_of(model))
    graph = Builder(weights_of(model), taken={column["name"] for column in table["columns"]})
    inputs = columns.encoded(graph, table["columns"])
    last = network(graph, layout, [inputs[entry["name"]] for entry in layout["inputs"]])
    outputs = Value(graph.add("Cast", last.name, to=TensorProto.DOUBLE), last.shape)
    decode = quantities.decoded if "quantities" in table["target"] else _probabilities
    results = []
    for wanted, value in decode(graph, outputs, table["target"]).items():
        name = graph.unique(wanted)
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
        results.append(
            helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", *value.shape])
        )
    save(graph, model.uid, columns.declared(table["columns"]), results, path)


def _probabilities(graph: Builder, outputs: Value, target: Json) -> dict[str, Value]:
    """Turns a classifier's logits into ``probability``.

    `target` describes the label. Its "shares" have one entry for each class, and "listed" names
    each position of ``probability``. A target without "classes" is multi-label.
    """
    logits, count = outputs.name, len(target["shares"])
    if "classes" not in target:
        return {"probability": Value(graph.add("Sigmoid", logits), [count])}
    if count == 2:
        # Two classes share one logit z, which becomes [0, z].
        logits = graph.add("Mul", logits, graph.doubles([0, 1]))
    shares = graph.add("Softmax", logits, axis=1)
    # A number that was not a class in training has no logit, and gets the probability 0.
    spread = [[name == listed for listed in target["listed"]] for name in target["classes"]]
    if len(target["listed"]) > count:
        shares = graph.add("MatMul", shares, graph.doubles(spread))
    return {"probability": Value(shares, [len(target["listed"])])}
