"""The base class of layers and containers. A module is only the JSON that the JVM reads."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, Union

from pyspark.sql.utils import is_remote

from firesteel import _connect, _jar

M = TypeVar("M", bound="Module")
Json = dict[str, Any]
InputShapes = Union[Sequence[int], Mapping[str, Sequence[int]]]


def _by_name(shapes: InputShapes) -> dict[str, list[int]]:
    """The input shapes by name. A single shape is that of the unnamed input, called ``""``."""
    named = shapes if isinstance(shapes, Mapping) else {"": shapes}
    return {name: [int(size) for size in shape] for name, shape in named.items()}


def plain_options(options: Mapping[str, Any]) -> Json:
    """Converts NumPy's values, which are common in a parameter search but which JSON refuses."""
    return {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in options.items()
    }


class Table(str):
    """Text that displays as it is, in a notebook and at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class Module:
    """An immutable description of a layer, or of a container of modules."""

    _name: str | None = None
    _engine: str | None = None
    _shapes: dict[str, list[int]] | None = None

    def named(self: M, name: str) -> M:
        """A copy with a name in its container, where its position would otherwise name it."""
        renamed = copy.copy(self)
        renamed._name = name
        return renamed

    def on(self: M, engine: str) -> M:
        """A copy whose built-in layers run on `native`, `mkl` or `onednn`, unless given another."""
        placed = copy.copy(self)
        placed._engine = engine
        return placed

    def describe(
        self, inputShape: InputShapes, *, batchSize: int = 128, precision: str = "float"
    ) -> str:
        """A table of the operations on rows of this shape, and the memory that a batch needs.

        For named inputs, give a dict of their shapes, with ``""`` for the unnamed input. A named
        input that is left out has shape ``[1]``.
        """
        shapes = json.dumps(_by_name(inputShape))
        if is_remote():
            return Table(_connect.call("describe", self._json(), shapes, batchSize, precision))
        return Table(
            _jar.jvm().ml.PythonApi.describe(self._to_java(), shapes, batchSize, precision)
        )

    def _reads_steps(self) -> bool:
        """Whether any of its layers works along a sequence, so that its input has time steps."""
        layers = "Conv1d|GRU|LSTM|LastStep|MeanOverSteps|MultiheadAttention|PositionEmbedding"
        return bool(re.search(f'"type": "({layers})"', json.dumps(self._json())))

    def _shown_for(self: M, shapes: InputShapes) -> M:
        """A copy that knows its input shapes, so that a notebook shows its `describe` table."""
        shaped = copy.copy(self)
        shaped._shapes = _by_name(shapes)
        return shaped

    def _content(self) -> Json:
        """The module's JSON, without its name and engine."""
        raise NotImplementedError(
            "A layer runs in the JVM. Write it in Scala, and name it with JvmLayer."
        )

    def _source(self) -> str:
        """The call that makes this module, without its name."""
        return f"{type(self).__name__}()"

    def _outline(self, path: str) -> Iterator[tuple[str, str]]:
        """The dotted name and the description of this module, and of each one inside it."""
        yield path, self._source()

    def _json(self) -> Json:
        settings = {"engine": self._engine, "name": self._name}
        return self._content() | {
            key: value for key, value in settings.items() if value is not None
        }

    def _to_java(self) -> Any:
        return _jar.jvm().ml.PythonApi.decode(json.dumps(self._json()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Module) and self._json() == other._json()

    def __hash__(self) -> int:
        return hash((type(self).__name__, self._name))

    def __repr__(self) -> str:
        settings = {"on": self._engine, "named": self._name}
        calls = (f".{method}({value!r})" for method, value in settings.items() if value is not None)
        return self._source() + "".join(calls)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython shows the `describe` table or, if no shape is known, the layers' names."""
        if self._shapes is None:
            rows = [("Name", "Layer"), *self._outline("")]
            width = max(len(name) for name, _ in rows)
            printer.text("\n".join(f"{name:{width}}  {layer}" for name, layer in rows))
        else:
            printer.text(self.describe(self._shapes))
