"""Prints python/firesteel/ml/_params.py, unformatted, from python/params.toml.

Type checkers and editors see only what a source file spells out, so the getters, setters and
constructor keywords cannot be made at run time.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tomllib

HEADER = '''"""The stages' params. Generated: edit python/params.toml, and run `make format`."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from pyspark.ml.linalg import Vector
from pyspark.ml.param import Params, TypeConverters, shared

from firesteel.ml import _values
from firesteel.ml._accessors import getter, param, path_setter, setter
from firesteel.ml._values import AnyPath
from firesteel.nn import JvmLoss, Module
'''

CONVERTERS = {
    "bool": "TypeConverters.toBoolean",
    "float": "TypeConverters.toFloat",
    "int": "TypeConverters.toInt",
    "str": "TypeConverters.toString",
    "Sequence[float]": "TypeConverters.toListFloat",
    "Sequence[int]": "TypeConverters.toListInt",
    "Sequence[str]": "TypeConverters.toListString",
    "Mapping[str, float]": "_values.toFactors",
    "Mapping[str, Sequence[int]]": "_values.toShapes",
    "JvmLoss": "_values.toLoss",
    "Module": "_values.toModule",
    "Vector": "_values.toVector",
    "AnyPath": "_values.toPath",
}


@dataclass(frozen=True)
class Declaration:
    """One param of params.toml. `shared` says that ``pyspark.ml.param.shared`` declares it."""

    name: str
    type: str
    shared: bool = False

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    @property
    def converter(self) -> str:
        if self.type not in CONVERTERS:
            sys.exit(f"{self.name} has the type {self.type}. Use one of {', '.join(CONVERTERS)}.")
        return CONVERTERS[self.type]

    @property
    def setter(self) -> str:
        return "path_setter" if self.type == "AnyPath" else "setter"


def class_source(heading: str, body: list[str]) -> str:
    return "\n    ".join([f"class {heading}:", *(body or ["pass"])])


def group_source(group: str, params: list[Declaration]) -> str:
    """The three classes of a group: its params with their getters, its setters, its keywords."""
    parents = [f"shared.Has{each.title}" for each in params if each.shared] or ["Params"]
    declared_here = [each for each in params if not each.shared]
    definitions = [
        f'{each.name} = param("{each.name}", {each.converter})' for each in declared_here
    ]
    getters = [f"get{each.title} = getter({each.name})" for each in declared_here]
    setters = [f"set{each.title} = {each.setter}({group}Params.{each.name})" for each in params]
    keywords = [f"{each.name}: {each.type}" for each in params]
    return "\n".join(
        [
            class_source(f"{group}Params({', '.join(parents)})", definitions + getters),
            class_source(f"{group}Setters({group}Params)", setters),
            class_source(f"{group}Keywords(TypedDict, total=False)", keywords),
        ]
    )


def main() -> None:
    groups = tomllib.loads((Path(__file__).parents[2] / "python/params.toml").read_text())
    print(HEADER)
    for group, params in groups.items():
        print(group_source(group, [Declaration(name, **facts) for name, facts in params.items()]))


if __name__ == "__main__":
    main()
