"""The containers, which are modules made of other modules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from pyspark.ml.param import TypeConverters

from firesteel.nn._module import Json, Module


class Container(Module):
    """The base of the modules that hold others."""

    def __init__(self, *modules: Module) -> None:
        for module in modules:
            if not isinstance(module, Module):
                raise TypeError(
                    f"{type(self).__name__} takes modules of firesteel.nn, such as ReLU(), as "
                    f"separate arguments, but got {module!r}."
                )
        self.modules = modules

    def _content(self) -> Json:
        return {"type": type(self).__name__, "modules": [part._json() for part in self.modules]}

    def _source(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.modules))})"

    def _outline(self, path: str) -> Iterator[tuple[str, str]]:
        yield path, type(self).__name__
        for position, part in enumerate(self.modules):
            yield from part._outline(f"{path}.{part._name or position}".removeprefix("."))


class Sequential(Container):
    """Feeds each module's output to the next."""


class Concat(Container):
    """Feeds its input to every branch, and joins their outputs along the channels."""


class Sum(Container):
    """Feeds its input to every branch, and adds their outputs."""


class Join(Module):
    """The module behind ``Graph.concat``, ``Graph.sum`` and ``Graph.product``."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def _content(self) -> Json:
        return {"type": self._kind}

    def _source(self) -> str:
        return self._kind


class NamedInput(Module):
    """The module behind ``Graph.inputNamed``."""

    def __init__(self, name: str) -> None:
        self._input = name

    def _content(self) -> Json:
        return {"type": "Graph.input", "input": self._input}

    def _source(self) -> str:
        return f"Graph.inputNamed({self._input!r})"


class Node:
    """A value in a graph under construction. Using one twice shares it."""

    def __init__(self, module: Module | None, sources: Sequence[Node]) -> None:
        self._module = module
        self._sources = sources

    def into(self, *modules: Module) -> Node:
        """This value, passed through each module in turn."""
        node = self
        for module in modules:
            node = Node(module, [node])
        return node


class Graph(Container):
    """Modules wired in any acyclic way, from ``Graph.input`` and named inputs to the outputs.

    >>> hidden = Graph.input.into(Linear(8), ReLU())
    >>> network = Graph(Graph.sum(hidden, hidden.into(Linear(8))).into(Linear(1)))
    """

    input: ClassVar[Node] = Node(None, [])

    def __init__(self, output: Node, *moreOutputs: Node) -> None:
        # Nodes are numbered depth first, as the JVM does it, so the weights get the same names. A
        # node gets its number once all its sources have theirs, and the graph's input is number 0.
        numbers, stack = {Graph.input: 0}, [*reversed(moreOutputs), output]
        while stack:
            if unnumbered := [node for node in stack[-1]._sources if node not in numbers]:
                stack += reversed(unnumbered)
            else:
                numbers.setdefault(stack.pop(), len(numbers))
        super().__init__(*(node._module for node in numbers if node._module is not None))
        self._sources = [[numbers[source] for source in node._sources] for node in numbers][1:]
        self._outputs = [numbers[node] for node in (output, *moreOutputs)]

    @staticmethod
    def inputNamed(name: str) -> Node:
        """The whole network's input of this name, however deeply the graph is nested."""
        return Node(NamedInput(TypeConverters.toString(name)), [])

    @staticmethod
    def concat(first: Node, *others: Node) -> Node:
        """These values, joined along their channels."""
        return Node(Join("Graph.concat"), [first, *others])

    @staticmethod
    def sum(first: Node, *others: Node) -> Node:
        """The sum of these values."""
        return Node(Join("Graph.sum"), [first, *others])

    @staticmethod
    def product(first: Node, *others: Node) -> Node:
        """The elementwise product of these values."""
        return Node(Join("Graph.product"), [first, *others])

    def _content(self) -> Json:
        return super()._content() | {"sources": self._sources, "outputs": self._outputs}
