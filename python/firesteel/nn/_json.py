"""Builds Python's modules from the JSON with which the JVM describes them."""

import json
from typing import Any

from firesteel import _jar
from firesteel.nn import _containers, _layers
from firesteel.nn._module import Json, Module


def from_java(module: Any) -> Module:
    """The Python module for a Py4J reference to a JVM module."""
    return from_json(json.loads(_jar.jvm().ml.PythonApi.encode(module)))


def from_json(entry: Json) -> Module:
    """The module for one JSON entry. Its "type" names a built-in class, or "class" a user's."""
    module = _without_name_or_engine(entry)
    module = module.on(entry["engine"]) if "engine" in entry else module
    return module.named(entry["name"]) if "name" in entry else module


def _without_name_or_engine(entry: Json) -> Module:
    if "class" in entry:
        return _layers.JvmLayer(entry["class"], **entry["options"])
    kind, parts = entry["type"], [from_json(part) for part in entry.get("modules", [])]
    if kind == "Graph.input":
        return _containers.NamedInput(entry["input"])
    if kind.startswith("Graph."):
        return _containers.Join(kind)
    if kind == "Graph":
        # Sources and outputs are node numbers: 0 is the graph's input, and then come its modules.
        nodes = [_containers.Graph.input]
        for part, sources in zip(parts, entry["sources"]):
            nodes.append(_containers.Node(part, [nodes[source] for source in sources]))
        return _containers.Graph(*(nodes[output] for output in entry["outputs"]))
    module: Module = (
        getattr(_containers, kind)(*parts)
        if "modules" in entry
        else getattr(_layers, kind)(**entry["options"])
    )
    return module
