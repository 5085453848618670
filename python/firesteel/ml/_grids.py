"""Lets PySpark's tuners save and load a param grid that has networks or vectors in it.

A tuner writes its grid with ``json.dumps``, as MLflow does, and reads it back as plain JSON. So
each grid value is converted when the tuner receives it: a module or a vector becomes an object that
is also a dict of its own JSON. A stage converts that back when the param is set.
"""

import array
from collections.abc import Iterator
from typing import Any

from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.param import Param, Params
from pyspark.ml.tuning import _ValidatorParams

from firesteel.ml import _values
from firesteel.nn import Module

_MARK = "of_firesteel"


def mark(param: "Param[Any]") -> None:
    """Marks a param as Firesteel's, so that the grid values of other stages are left alone."""
    setattr(param, _MARK, True)


class _Json(dict[str, Any]):
    """A dict that is mixed into another class, so that ``json.dumps`` accepts its instances.

    ``!=`` must follow that class's ``==``, and not compare the dicts.
    """

    def __ne__(self, other: object) -> bool:
        return not self == other


class _JsonModule(_Json):
    """Mixed into a module's class, so that ``json.dumps`` writes the module as a dict."""

    def __reduce__(self) -> Any:
        """Copies are plain modules, because changing a copy would leave its dict stale."""
        return _values.toModule, (dict(self),)


# When PySpark saves a tuner of a pipeline, it calls `_to_java` only on grid values that are
# instances of Params.
Params.register(_JsonModule)


class _JsonVector(DenseVector, _Json):  # type: ignore[misc]
    """A vector that ``json.dumps`` writes as a dict."""

    def __init__(self, vector: Vector) -> None:
        super().__init__(vector.toArray())
        dict.update(self, _values.to_json(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.toArray())


def _savable(param: "Param[Any]", given: Any) -> Any:
    """Converts one grid value into a form that ``json.dumps`` can write."""
    # Up to Spark 4.0 the JVM reads a saved grid, and its arrays arrive as array.array.
    value = _values.from_json(param, list(given) if isinstance(given, array.array) else given)
    if isinstance(value, Module):
        # Build a copy whose class derives from both the module's class and dict.
        plain = type(value)
        savable: Any = dict.__new__(type(plain.__name__, (plain, _JsonModule), {}))
        vars(savable).update(vars(value))
        dict.update(savable, value._json())
        return savable
    return _JsonVector(value) if isinstance(value, Vector) else value


def _converted(grid: Any) -> Any:
    """The grid with each value of a Firesteel param made savable. Any other grid is unchanged."""

    def is_ours(param: object, value: object) -> bool:
        return hasattr(param, _MARK) and value is not None

    if not isinstance(grid, (list, tuple)) or not any(
        is_ours(*pair) for point in grid for pair in point.items()
    ):
        return grid
    return [
        {key: _savable(key, each) if is_ours(key, each) else each for key, each in point.items()}
        for point in grid
    ]


# A tuner is always created after its estimator, even when it is loaded, so this module has been
# imported by then and every tuner of a Firesteel stage gets the converter.
_ValidatorParams.estimatorParamMaps.typeConverter = _converted
