"""Writes the end of a tabular regressor as ONNX operators: from scores to the label's unit.

It mirrors Scala's ``NumberGoal``, ``Quantity``, ``Warp`` and ``Trend``.

A *target* is one number of the label, and a *score* is the network's standardised output for it.
The *warp* is a transform that tames skewed labels. The *trend* is the model's linear part, which
extrapolates from the numbers in the trend input. Those numbers, called *places*, are scaled so that
their training range is 0 to 1. A *drift* widens quantiles outside the period of training.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, helper

from firesteel._onnx.builder import Builder, Value
from firesteel.nn._module import Json

# Scores and the argument of sinh are clamped to these, as in Scala's Warp, to keep results finite.
_MAX_SCORE = 1e4
_MAX_EXPONENT = 300


def decoded(graph: Builder, outputs: Value, target: Json) -> dict[str, Value]:
    """Returns the ``prediction`` and any ``quantiles``, in the label's unit.

    ``outputs`` holds each target's score, then each one's quantiles, then the trend input.
    """
    # A "quantity" describes one target, and the levels are the quantiles' probabilities.
    count, levels = len(target["quantities"]), target["levels"]
    places = range(count * (1 + len(levels)), outputs.shape[0])
    predictions, quantiles = [], []
    for at, quantity in enumerate(target["quantities"]):
        trend = (
            _trend(graph, graph.columns(outputs.name, places), quantity["trend"])
            if places
            else None
        )
        score = graph.columns(outputs.name, [at])
        point = _detrended(graph, score, quantity, target["isPointWarped"])
        predictions.append(_restored(graph, point, quantity, trend, [0]))
        if levels:
            trend = _stopped(graph, trend, point, quantity["trend"]) if trend else None
            first = count + at * len(levels)
            scores = graph.columns(outputs.name, range(first, first + len(levels)))
            scores = _sorted(graph, scores, len(levels))
            # Each level's normal score says how many standard errors its quantile moves by.
            deviations = [NormalDist().inv_cdf(level) for level in levels]
            if drift := quantity.get("drift"):
                widening = _drift(
                    graph, graph.columns(outputs.name, [places[drift["input"]]]), drift
                )
                scores = graph.add(
                    "Add", scores, graph.add("Mul", widening, graph.doubles(deviations))
                )
            rising = _detrended(graph, scores, quantity, warped=True)
            quantiles.append(_restored(graph, rising, quantity, trend, deviations))

    shape = [count] if target["isList"] else []
    joined = graph.add("Concat", *predictions, axis=1)
    results = {"prediction": Value(joined if shape else graph.columns(joined, 0), shape)}
    if levels:
        results["quantiles"] = Value(graph.add("Concat", *quantiles, axis=1), [count * len(levels)])
    return results


@dataclass(frozen=True)
class _Trend:
    """The names of a trend's tensors, which are those of Scala's ``TrendValue``.

    `level` is its value within the training ranges, `beyond` is what it adds outside them, and
    `spread` is the standard error of `beyond`.
    """

    level: str
    beyond: str
    spread: str


def _trend(graph: Builder, places: str, trend: Json) -> _Trend:
    """Evaluates a target's trend on the trend input, as Scala's ``Trend.at`` does."""

    def total(values: str, key: str, power: int = 1) -> str:
        """The sum of each value times one field of its slopes."""
        slopes = np.array([[each[key]] for each in trend["slopes"]]) ** power
        return graph.add("MatMul", values, graph.doubles(slopes))

    # Each place is split into its nearest point in the training range, and its distance from that.
    inside = graph.add("Clip", places, graph.doubles(0), graph.doubles(1))
    from_end = graph.add("Sub", inside, graph.doubles(1))
    distances = graph.add("Sub", places, inside)
    squares = graph.add("Mul", distances, distances)
    before, after = (graph.add(side, distances, graph.doubles(0)) for side in ("Min", "Max"))
    level = total(from_end, "inside")
    beyond = graph.add("Add", total(before, "below"), total(after, "above"))
    variance = total(squares, "uncertainty", 2)

    def plus(start: str, values: str, at: int, by_slot: ArrayLike, slots: str) -> str:
        """Adds to `start` the value in column `at`, times the factor for the row's category."""
        factors = graph.add("Gather", graph.doubles(by_slot), slots)
        return graph.add("Add", start, graph.add("Mul", graph.columns(values, [at]), factors))

    # A category, such as a shop, may add a slope of its own.
    for at, slopes in enumerate(trend["slopes"]):
        for added in slopes["byCategory"]:
            slots = graph.add("Cast", graph.columns(places, [added["input"]]), to=TensorProto.INT64)
            if added["isInside"]:
                level = plus(level, from_end, at, added["offsets"], slots)
            beyond = plus(beyond, distances, at, added["offsets"], slots)
            variance = plus(variance, squares, at, np.square(added["errors"]), slots)
    return _Trend(level, beyond, graph.add("Sqrt", variance))


def _drift(graph: Builder, place: str, drift: Json) -> str:
    """By how much an interval widens at this place in time. It is 0 inside the training period."""
    zero, half = graph.doubles(0), graph.doubles(0.5)
    distance = graph.add("Sub", graph.add("Abs", graph.add("Sub", place, half)), half)
    growth = graph.add("Pow", graph.add("Max", distance, zero), graph.doubles(drift["power"]))
    widening = graph.add("Mul", growth, graph.doubles(drift["width"]))
    return graph.add("Where", graph.add("Greater", distance, zero), widening, zero)


def _sorted(graph: Builder, values: str, count: int) -> str:
    """Sorts each row of quantiles, so that they never cross. ONNX sorts only through TopK."""
    rising, order = graph.unique("rising"), graph.unique("order")
    sort = helper.make_node("TopK", [values, graph.integers([count])], [rising, order], largest=0)
    graph.nodes.append(sort)
    return rising


def _detrended(graph: Builder, scores: str, quantity: Json, warped: bool) -> str:
    """Undoes the standardisation and any warp, which gives the label without its trend."""

    def scaled(values: str, factor: float, term: float) -> str:
        return graph.add(
            "Add", graph.add("Mul", values, graph.doubles(factor)), graph.doubles(term)
        )

    def bounded(values: str, limit: float) -> str:
        return graph.add("Clip", values, graph.doubles(-limit), graph.doubles(limit))

    if not warped or not quantity.get("warp"):
        return scaled(scores, quantity["deviation"], quantity["mean"])
    warp = quantity["warp"]
    exponent = scaled(bounded(scores, _MAX_SCORE), warp["deviation"], warp["mean"])
    growth = graph.add("Exp", bounded(exponent, _MAX_EXPONENT))
    twice_sinh = graph.add("Sub", growth, graph.add("Div", graph.doubles(1), growth))
    return scaled(twice_sinh, warp["width"] / 2, warp["origin"])


def _within(graph: Builder, values: str, fields: Json, low: str, high: str) -> str:
    """Clamps the values between the two entries of `fields` that `low` and `high` name."""
    return graph.add("Clip", values, graph.doubles(fields[low]), graph.doubles(fields[high]))


def _stopped(graph: Builder, trend: _Trend, point: str, fields: Json) -> _Trend:
    """Cuts the trend off where the prediction meets the least or the greatest possible label.

    Otherwise the trend would push all quantiles against that limit, and leave no interval.
    """
    if fields["isRelative"]:
        return trend
    value = _within(graph, graph.add("Add", point, trend.level), fields, "floor", "ceiling")
    end = _within(graph, graph.add("Add", value, trend.beyond), fields, "floor", "ceiling")
    return replace(trend, beyond=graph.add("Sub", end, value))


def _restored(
    graph: Builder, detrended: str, quantity: Json, trend: _Trend | None, deviations: list[float]
) -> str:
    """Adds the trend back, with `deviations` times its standard error for each output."""
    if trend is None:
        return _within(graph, detrended, quantity, "least", "greatest")
    zero, one = graph.doubles(0), graph.doubles(1)
    margin = graph.add("Mul", trend.spread, graph.doubles(deviations))
    beyond = graph.add("Add", trend.beyond, margin)
    if quantity["trend"]["isRelative"]:
        # A relative trend multiplies: by 1 + beyond for growth, and 1 / (1 - beyond) for decline.
        inside = graph.add("Mul", detrended, graph.add("Exp", trend.level))
        growth = graph.add("Add", one, graph.add("Max", beyond, zero))
        factor = graph.add("Div", growth, graph.add("Sub", one, graph.add("Min", beyond, zero)))
        continued = graph.add("Mul", graph.add("Max", inside, zero), factor)
    else:
        inside = graph.add("Add", detrended, trend.level)
        continued = graph.add("Add", inside, beyond)
    continued = _within(graph, continued, quantity["trend"], "floor", "ceiling")
    if quantity["trend"]["hasLevel"]:
        return continued
    # Where no trend applies, the result stays within the range of the training labels.
    among_labels = _within(graph, inside, quantity, "least", "greatest")
    return graph.add("Where", graph.add("Greater", trend.spread, zero), continued, among_labels)
