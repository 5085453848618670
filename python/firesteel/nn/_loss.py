"""Names a loss that is written in Scala."""

from typing import Any

from firesteel.nn._module import plain_options


class JvmLoss(dict[str, Any]):
    """A loss written in Scala, by its class's name and its constructor's arguments.

    It is the dict of the JSON that the JVM saves, so it can also be a value in a tuner's grid.

    >>> NetworkClassifier(network=network, customLoss=JvmLoss("com.example.FocalLoss", gamma=2.0))
    """

    def __init__(self, className: str, /, **options: Any) -> None:
        super().__init__({"class": className, "options": plain_options(options)})

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self["options"].items())
        return f"JvmLoss({self['class']!r}{options})"
