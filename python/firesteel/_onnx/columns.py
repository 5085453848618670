"""Writes a table's encoding as ONNX operators, from its raw columns to the network's inputs.

It mirrors Scala's ``firesteel.tabular.encoding``, and reads the JSON that ``LayoutJson`` writes.

A number gives a *place*, which is its rank among the training rows, and *plain* values, which the
network reads as they are. A *part* is one number of a column, and its *knots* are quantiles. A
category gives a *slot*, which is its index, or 0 if it is rare or new. The *trend* input holds what
a regressor's linear part reads.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from firesteel._onnx.builder import Builder, Value
from firesteel.nn._module import Json

# ONNX strings cannot be null, and all rows of a tensor have one length. So the graph's user passes
# these two characters for a null, and to pad a list of strings.
NULL = "\N{SYMBOL FOR NULL}"
PADDING = "\N{SYMBOL FOR END OF TRANSMISSION}"

# Numbers are clamped to this, as in Scala's NumbersReader, so that their squares are finite.
_LARGEST = 1e150
# This stands for a missing value where a category is looked up by its number.
_NO_CODE = -(2**62)
# The kinds of column that hold a list of values in each row.
_LISTS = ("numbers", "strings", "codes", "text")


def declared(columns: list[Json]) -> list[ValueInfoProto]:
    """The graph's inputs. A column with several encodings has one input, typed by the first."""
    by_name: dict[str, ValueInfoProto] = {}
    for column in columns:
        by_name.setdefault(column["name"], _declared(column))
    return list(by_name.values())


def _declared(column: Json) -> ValueInfoProto:
    """The type and shape of a column's input.

    A column with "parts" is numeric. One with a "position" is a category inside a vector.
    """
    name, is_inside = column["name"], column.get("position") is not None
    length: Any = len(column["parts"]) if "parts" in column else f"{name}_length"
    shape = ["rows", length] if column["kind"] in _LISTS or is_inside else ["rows"]
    element = TensorProto.DOUBLE if "parts" in column or is_inside else TensorProto.STRING
    return helper.make_tensor_value_info(name, element, shape)


def encoded(graph: Builder, columns: list[Json]) -> dict[str, Value]:
    """Encodes the raw columns, and returns the network's inputs by name.

    They are "numbers", which has the places and then the plain values, "trend", and one input of
    ids for each column that has an embedding table.
    """
    inputs: dict[str, Value] = {}
    places: list[str] = []
    plain: list[str] = []
    trend: list[str] = []
    numeric = {column["name"] for column in columns if "parts" in column}
    for column in columns:
        if "parts" in column:
            cells = _cells(graph, column)
            places += _places(graph, cells, column["parts"])
            plain.append(_plain(graph, cells, column["parts"]))
            trend += _trend(graph, cells, column["parts"])
            continue
        if "terms" in column:
            plain.append(_term_scores(graph, column))
            continue
        is_number = column.get("position") is not None or column["name"] in numeric
        slots = _slots_of_numbers(graph, column) if is_number else _slots(graph, column)
        if column["isTrendOnly"]:
            trend.append(graph.add("Cast", slots, to=TensorProto.DOUBLE))
        elif column["hasTable"]:
            inputs[f"ids{len(inputs)}"] = Value(slots, [1], column["kind"] in _LISTS)
        else:
            plain.append(_one_hot(graph, slots, column))
    for name, parts in (("numbers", places + plain), ("trend", trend)):
        if parts:
            joined = graph.add("Concat", *parts, axis=1)
            inputs[name] = Value(graph.add("Cast", joined, to=TensorProto.FLOAT), [])
    return inputs


def _cells(graph: Builder, column: Json) -> str:
    """A column's numbers as ``[rows, parts]``. A time is followed by its phase in each cycle."""
    if column["kind"] in _LISTS:
        return str(column["name"])
    value = graph.reshape(column["name"], [1])
    if not column["periods"]:
        return value
    periods = graph.doubles(column["periods"])
    starts = graph.doubles([part.get("cycleStart") or 0 for part in column["parts"][1:]])
    cycles = graph.add("Floor", graph.add("Div", graph.add("Sub", value, starts), periods))
    whole = graph.add("Mul", cycles, periods)
    return graph.add("Concat", value, graph.add("Sub", value, whole), axis=1)


def _bounded(graph: Builder, value: str, least: float = -_LARGEST, most: float = _LARGEST) -> str:
    return graph.add("Clip", value, graph.doubles(least), graph.doubles(most))


def _scales(parts: list[Json], key: str, default: float) -> list[float]:
    """One field of each part's scale. A constant number has no scale, and gets the default."""
    return [part["scale"][key] if part.get("scale") else default for part in parts]


def _is_input(part: Json) -> bool:
    """Whether the network reads this number. It skips a constant, and one only for the trend."""
    return bool(part.get("scale")) and not part["isTrendOnly"]


def _filled(graph: Builder, cells: str, parts: list[Json]) -> str:
    """The numbers, with each missing one replaced by its median in training."""
    medians = graph.doubles(_scales(parts, "median", 0))
    return _bounded(graph, graph.add("Where", graph.add("IsNaN", cells), medians, cells))


def _places(graph: Builder, cells: str, parts: list[Json]) -> list[str]:
    """Each number's rank from 0 to 1, interpolated between its knots.

    ONNX has no binary search. So for each gap between two knots, this computes the fraction that
    lies below the number, and takes the mean of those fractions.
    """
    inputs = {at: part["scale"]["knots"] for at, part in enumerate(parts) if _is_input(part)}
    embedded = {at: knots for at, knots in inputs.items() if knots}
    filled = _filled(graph, cells, parts) if embedded else ""
    places = []
    for at, knots in embedded.items():
        beyond = graph.add("Sub", graph.columns(filled, [at]), graph.doubles(knots[:-1]))
        passed = _bounded(graph, graph.add("Div", beyond, graph.doubles(np.diff(knots))), 0, 1)
        places.append(graph.add("ReduceMean", passed, axes=[1]))
    return places


def _plain(graph: Builder, cells: str, parts: list[Json]) -> str:
    """Each number's scaled distance from its median, and the flags of missing numbers."""
    medians = graph.doubles(_scales(parts, "median", 0))
    spreads = graph.doubles(_scales(parts, "spread", 1))
    # A number that a trend follows is clamped to its training range.
    ranges = np.array([_range(part) or (-_LARGEST, _LARGEST) for part in parts])
    raised = graph.add("Max", _filled(graph, cells, parts), graph.doubles(ranges[:, 0]))
    centred = graph.add("Sub", graph.add("Min", raised, graph.doubles(ranges[:, 1])), medians)
    distance = _bounded(graph, graph.add("Div", centred, spreads))
    # d / sqrt(1 + d² / 9) squashes the distance d smoothly to within ±3, as NumberScale does.
    ninth = graph.add("Div", graph.add("Mul", distance, distance), graph.doubles(9))
    sizes = graph.add("Div", distance, graph.add("Sqrt", graph.add("Add", ninth, graph.doubles(1))))
    flags = graph.add("Cast", graph.add("IsNaN", cells), to=TensorProto.DOUBLE)
    # The network expects each number's flag right after its distance.
    order = [
        position
        for at, part in enumerate(parts)
        for position, is_used in ((at, _is_input(part)), (len(parts) + at, part["flagsMissing"]))
        if is_used
    ]
    return graph.columns(graph.add("Concat", sizes, flags, axis=1), order)


def _range(part: Json) -> tuple[float, float] | None:
    """The least and the greatest value in training of a number that a trend follows, or None."""
    ends = part.get("trendRange")
    return (ends["least"], ends["greatest"]) if ends else None


def _trend(graph: Builder, cells: str, parts: list[Json]) -> list[str]:
    """Where each number that a trend follows lies in its training range, which is 0 to 1."""
    ranges = {at: ends for at, part in enumerate(parts) if (ends := _range(part))}
    if not ranges:
        return []
    least, greatest = np.array(list(ranges.values())).T
    numbers = graph.columns(_filled(graph, cells, parts), list(ranges))
    above = graph.add("Sub", numbers, graph.doubles(least))
    # As in Scala, the result stops ten ranges away, where a value is most likely an error.
    return [_bounded(graph, graph.add("Div", above, graph.doubles(greatest - least)), -10, 11)]


def _slots_of_numbers(graph: Builder, column: Json) -> str:
    """The slots of a category that arrives as a double.

    It is an element of a vector, or a column that is also encoded as a number.
    """
    position = column.get("position")
    name = column["name"]
    number = graph.reshape(name, [1]) if position is None else graph.columns(name, [position])
    code = graph.add("Where", graph.add("IsNaN", number), graph.doubles(_NO_CODE), number)
    codes = [float(_NO_CODE if key is None else key) for key in column["categories"]]
    # ONNX looks up whole numbers and single-precision floats, but not doubles.
    if all(each.is_integer() for each in codes):
        keys = {int(each): slot for slot, each in enumerate(codes, 1)}
        return _looked_up(graph, graph.add("Cast", code, to=TensorProto.INT64), "int64s", keys)
    floats = {float(np.float32(each)): slot for slot, each in enumerate(codes, 1)}
    return _looked_up(graph, graph.add("Cast", code, to=TensorProto.FLOAT), "floats", floats)


def _looked_up(graph: Builder, values: str, key_type: str, slots: dict[Any, int]) -> str:
    """Maps values to their slots. A value that is not among the keys gets slot 0."""
    return graph.add(
        "LabelEncoder",
        values,
        domain="ai.onnx.ml",
        values_int64s=list(slots.values()),
        default_int64=0,
        **{f"keys_{key_type}": list(slots)},
    )


def _slots(graph: Builder, column: Json) -> str:
    """The slots of strings, with the shape ``[rows, length]``. Padding has slot -1."""
    slots = {NULL if key is None else key: slot for slot, key in enumerate(column["categories"], 1)}
    # ONNX cannot normalise a string, so the graph knows each category's normal spelling too.
    if column["matchesSpellings"]:
        for key, slot in list(slots.items()):
            slots.setdefault(" ".join(key.casefold().split()), slot)
    is_list = column["kind"] in _LISTS
    if is_list:
        slots[PADDING] = -1
    found = _looked_up(graph, column["name"], "strings", slots)
    return found if is_list else graph.reshape(found, [1])


def _padded(graph: Builder, slots: str) -> str:
    """Adds one padding slot to each row, so that no reduction has an axis of length 0."""
    return graph.add("Pad", slots, graph.integers([0, 0, 0, 1]), graph.integers(-1))


def _term_scores(graph: Builder, column: Json) -> str:
    """The mean score of a text's terms. Unknown terms score 0, and padding does not count."""
    known = {term: slot for slot, term in enumerate(column["terms"], 1)}
    slots = _padded(graph, _looked_up(graph, column["name"], "strings", {**known, PADDING: -1}))
    # The first row is for unknown terms. The last is for padding, whose slot is -1.
    table = np.pad(np.reshape(column["scores"], (-1, column["width"])), ((1, 1), (0, 0)))
    scores = graph.add(
        "Cast", graph.add("Gather", graph.constant(table), slots), to=TensorProto.DOUBLE
    )
    is_term = graph.add(
        "Cast", graph.add("Greater", slots, graph.integers(-1)), to=TensorProto.DOUBLE
    )
    along_terms = graph.integers([1])
    count = graph.add("Max", graph.add("ReduceSum", is_term, along_terms), graph.doubles(1))
    return graph.add("Div", graph.add("ReduceSum", scores, along_terms, keepdims=0), count)


def _one_hot(graph: Builder, slots: str, column: Json) -> str:
    """A 1 for each category that a row has. Slot 0 gets a column only if some were rare."""
    slots = _padded(graph, slots)
    known = graph.integers(range(0 if column["hasRare"] else 1, len(column["categories"]) + 1))
    matches = graph.add("Equal", graph.add("Unsqueeze", slots, graph.integers([2])), known)
    ones = graph.add("Cast", matches, to=TensorProto.DOUBLE)
    return graph.add("ReduceMax", ones, axes=[1], keepdims=0)
