"""Creates the params, getters and setters that the generated `_params.py` declares.

A param starts with no description or default. Its stage reads those from the JVM.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from pyspark.ml.param import Param, Params

from firesteel.ml._values import AnyPath

T = TypeVar("T")
S = TypeVar("S", bound=Params)


def param(name: str, convert: Callable[[Any], T]) -> "Param[T]":
    """A class-level param. PySpark gives each stage a copy, with the stage as its parent."""
    return Param(Params._dummy(), name, "", convert)


def getter(of: "Param[T]") -> Callable[[Params], T]:
    def get(self: Params) -> T:
        value: T = self.getOrDefault(of.name)
        return value

    get.__doc__ = f"Gets the value of :py:attr:`{of.name}`, or its default."
    return get


def setter(of: "Param[T]") -> Callable[[S, T], S]:
    def put(self: S, value: T) -> S:
        return self._set(**{of.name: value})

    put.__doc__ = f"Sets :py:attr:`{of.name}`, which ``explainParam`` describes."
    return put


def path_setter(of: "Param[str]") -> Callable[[S, AnyPath], S]:
    """A setter that accepts any path-like object. The param stores it as a string."""
    return setter(cast("Param[AnyPath]", of))
