"""Type converters for params, and conversion to and from the JSON that Spark saves.

A converter gets a user's value, a value from a tuner's grid, its saved JSON, or a Py4J object.
PySpark puts the param's name before the message of a ``TypeError`` from it.
"""

import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, Union

from pyspark.ml.linalg import DenseVector, SparseVector, Vector
from pyspark.ml.param import Param, TypeConverters

from firesteel import _jar
from firesteel.nn import JvmLoss, Module, _json

T = TypeVar("T")
AnyPath = Union[str, "os.PathLike[str]"]

# JSON has no infinity or NaN, so Spark saves them as these strings.
_NOT_FINITE = {"inf": "Inf", "-inf": "-Inf", "nan": "NaN"}


def toPath(value: Any) -> str:
    return os.fsdecode(value)


def toModule(value: Any) -> Module:
    # A dict is either a module's JSON, or a module from a tuner's grid: see _grids.py.
    if isinstance(value, dict):
        module = _json.from_json(dict(value))
        shapes = value._shapes if isinstance(value, Module) else None
        return module if shapes is None else module._shown_for(shapes)
    if _jar.is_java(value):
        return _json.from_java(value)
    if not isinstance(value, Module):
        raise TypeError(f"It needs a module of firesteel.nn, but got a {type(value).__name__}.")
    return value


def toLoss(value: Any) -> JvmLoss:
    if _jar.is_java(value):
        # Only the JVM's param can write a loss as JSON, so a stage is created just to reach it.
        value = json.loads(_jar.jvm().ml.NetworkClassifier().customLoss().jsonEncode(value))
    if not isinstance(value, dict) or value.keys() != {"class", "options"}:
        raise TypeError(f"It needs a firesteel.nn.JvmLoss, but got {value!r}.")
    return JvmLoss(value["class"], **value["options"])


def toVector(value: Any) -> Vector:
    if not isinstance(value, dict):
        return TypeConverters.toVector(value)
    # A vector that is also a dict comes from a tuner's grid: see _grids.py.
    if isinstance(value, DenseVector):
        return DenseVector(value.toArray())
    if "indices" in value:
        return SparseVector(value["size"], value["indices"], value["values"])
    return DenseVector(value["values"])


def toFactors(value: Any) -> Mapping[str, float]:
    return _by_name(value, "stepSizeFactors", _toFiniteFloat)


def toShapes(value: Any) -> Mapping[str, list[int]]:
    return _by_name(value, "inputShapes", TypeConverters.toListInt)


def to_json(value: Any) -> Any:
    """Converts a param's value to the JSON that Spark saves, where a sparse vector has type 0."""
    if isinstance(value, Module):
        return value._json()
    if isinstance(value, SparseVector):
        indices, values = value.indices.tolist(), value.values.tolist()
        return {"type": 0, "size": int(value.size), "indices": indices, "values": values}
    if isinstance(value, DenseVector):
        return {"type": 1, "values": value.toArray().tolist()}
    if isinstance(value, list):
        return [to_json(each) for each in value]
    if isinstance(value, float):
        return _NOT_FINITE.get(str(value), value)
    return value


def from_json(param: "Param[T]", value: Any) -> T:
    """Converts a param's value from JSON. A value that is already converted passes through."""
    if param.typeConverter is TypeConverters.toFloat:
        value = _number(value)
    elif param.typeConverter is TypeConverters.toListFloat and isinstance(value, list):
        value = [_number(each) for each in value]
    return param.typeConverter(value)


def _number(value: Any) -> Any:
    """Parses the string that stands for an infinity or a NaN, and leaves any other value alone."""
    return float(value) if isinstance(value, str) and value in _NOT_FINITE.values() else value


def _by_name(value: Any, like: str, convert: Callable[[Any], T]) -> dict[str, T]:
    """Converts a dict whose keys are names.

    `like` names a param of the same type, which is used to read the value if it is a JVM map.
    """
    if _jar.is_java(value):
        value = json.loads(_jar.jvm().ml.NetworkClassifier().getParam(like).jsonEncode(value))
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"It needs a dict whose keys are names, but got {value!r}.")
    return {name: convert(entry) for name, entry in value.items()}


def _toFiniteFloat(value: Any) -> float:
    """Rejects NaN and infinity here, because JSON cannot carry them to the JVM's own check."""
    number = TypeConverters.toFloat(value)
    if not math.isfinite(number):
        raise TypeError(f"It needs finite numbers, but got {number}.")
    return number
