"""Converts the one row that ``predict`` is given into a vector or into DataFrame columns.

The row may be in any form that a DataFrame's row has, or a NumPy array.
"""

from __future__ import annotations

import array
import json
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pyspark.ml.linalg import DenseVector, Vector, VectorUDT
from pyspark.sql import Column, DataFrame, Row, SparkSession, functions
from pyspark.sql.types import StructType

# The name of the column into which ``predict`` scores its one row.
OUTPUT = "firesteel_predicted"

# The fields of a struct from Spark's image source.
_IMAGE_FIELDS = {
    "origin": "string",
    "height": "int",
    "width": "int",
    "nChannels": "int",
    "mode": "int",
    "data": "binary",
}


class StepShape(list[int]):
    """The shape of one step of a sequence. A row may have any number of such steps."""


def read(row: Any, shapes: Mapping[str, Sequence[int] | None]) -> Vector | dict[str, Column]:
    """Converts a row, given the shape of each of the model's input columns.

    Plain numbers become a vector, which is scored without a Spark job. Anything else, such as an
    image or several inputs, becomes literal columns.
    """
    if _is_series(row) and any(name in row.index for name in shapes):
        row = dict(row)
    fields = _fields(row)
    if fields is not None and not _is_image(fields):
        found = {name: _lookup(fields, name) for name in shapes}
        given = {name: value for name, values in found.items() for value in values}
        if not given:
            raise ValueError(f"The row has {list(fields)}, but the model reads {list(shapes)}.")
        return {name: _column(name, value, shapes[name]) for name, value in given.items()}
    name, shape = next(iter(shapes.items()))
    if isinstance(row, Vector):
        return row
    if fields is not None or isinstance(row, (bytes, bytearray, memoryview)):
        return {name: _column(name, row, shape)}
    return DenseVector(_numbers(name, row, shape).ravel())


def frame(session: SparkSession, columns: Mapping[str, Column]) -> DataFrame:
    """A DataFrame of one row, with these literal columns."""
    one = session.range(1, numPartitions=1)
    return one.select(*(column.alias(name) for name, column in columns.items()))


def _fields(value: Any) -> Mapping[str, Any] | None:
    """The fields of a dict or of a Row with names, or None for any other value."""
    if isinstance(value, Row) and hasattr(value, "__fields__"):
        return value.asDict()
    return value if isinstance(value, Mapping) and not isinstance(value, Vector) else None


def _is_series(value: Any) -> bool:
    """Whether this is a pandas Series. It checks by name, because pandas may be absent."""
    return type(value).__name__ == "Series"


def _is_image(fields: Mapping[str, Any]) -> bool:
    return fields.keys() == _IMAGE_FIELDS.keys()


def _lookup(fields: Mapping[str, Any], name: str) -> list[Any]:
    """The named value in a list of one, or an empty list.

    As in a DataFrame, the name may be a nested path, and its case is ignored.
    """
    if name in fields:
        return [fields[name]]
    outer, _, inner = name.partition(".")
    for key, value in fields.items():
        if str(key).lower() == name.lower():
            return [value]
        if str(key).lower() == outer.lower() and (nested := _fields(value)) is not None:
            return _lookup(nested, inner)
    return []


def _column(name: str, value: Any, shape: Sequence[int] | None) -> Column:
    """A literal column with this value: an image's struct, bytes, a number, array or vector."""
    fields = _fields(value)
    if fields is not None and _is_image(fields):
        typed = _IMAGE_FIELDS.items()
        return functions.struct(
            *(functions.lit(fields[key]).cast(kind).alias(key) for key, kind in typed)
        )
    if isinstance(value, (bytes, bytearray, memoryview)):
        return functions.lit(bytearray(value))
    values = _numbers(name, value.toArray() if isinstance(value, Vector) else value, shape)
    if values.ndim == 0:
        return functions.lit(float(values))
    # The values go as one JSON string, because a list of literals would take one JVM call each.
    listed = values.ravel().tolist()
    if not isinstance(value, Vector):
        return functions.from_json(functions.lit(json.dumps(listed)), "array<double>")
    # PySpark 3.5's array_to_vector imports pandas, which need not be installed. So this parses the
    # fields of VectorUDT, where type 1 is a dense vector.
    dense = functions.lit(json.dumps({"vector": {"type": 1, "values": listed}}))
    return functions.from_json(dense, StructType().add("vector", VectorUDT()))["vector"]


def _numbers(name: str, value: Any, shape: Sequence[int] | None) -> np.ndarray[Any, Any]:
    """The value as an array of doubles.

    It must be flat, or have the input's `shape` apart from axes of size 1, or be a sequence of
    steps of that shape. Anything else is probably a batch of rows, and is refused.
    """
    if not _is_numeric(value):
        raise TypeError(
            f"The input '{name}' got a {type(value).__module__}.{type(value).__name__} that is "
            "not numbers. Give a vector of pyspark.ml, a list, a NumPy array, a number, or an "
            "image's bytes or struct; for named inputs, a dict or Row of those."
        )
    values = np.asarray(value, np.float64)
    sizes = [size for size in values.shape if size != 1]
    is_steps = isinstance(shape, StepShape) and values.shape[1:] == tuple(shape)
    # Steps of another width must be refused, or flattening would silently regroup them.
    has_layout = values.ndim > 1 if isinstance(shape, StepShape) else len(sizes) > 1
    if has_layout and not is_steps and sizes != [size for size in shape or () if size != 1]:
        detailed = "flat" if shape is None else f"flat, or of shape {list(shape)}"
        raise ValueError(
            f"The input '{name}' got an array of shape {list(values.shape)}, but one row is "
            f"{detailed}. For several rows, use transform."
        )
    return values


def _is_numeric(value: Any) -> bool:
    # NumPy could also read a Pillow image, but its pixels would not be scaled to lie from 0 to 1.
    kinds = (numbers.Number, np.generic, np.ndarray, list, tuple, range, array.array)
    if not isinstance(value, kinds) and not _is_series(value):
        return False
    values = np.asarray(value)
    if values.dtype == object:
        return all(isinstance(each, numbers.Number) for each in values.flat)
    # These are NumPy's codes for booleans, signed and unsigned integers, and floats.
    return values.dtype.kind in "biuf"
