"""Python's references to models and summaries that live in a Spark Connect server.

Each call on one is a JSON request, which `_connect` sends. Its "action" says what the server does.
"""

from __future__ import annotations

import json
import uuid
from typing import Any

from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.param import Params
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from firesteel import _connect
from firesteel.ml import _values
from firesteel.nn._module import Json


def describe_stage(stage: Params, kind: str = "") -> Json:
    """A stage as JSON, from which the server creates a JVM stage of the class `kind`."""
    values, defaults = (
        {param.name: _values.to_json(value) for param, value in each.items()}
        for each in (stage._paramMap, stage._defaultParamMap)
    )
    return {"class": kind, "uid": stage.uid, "paramMap": values, "defaultParamMap": defaults}


def apply_description(stage: Params, description: Json) -> None:
    """Gives a stage the uid, descriptions, values and defaults that the server sent."""
    stage._resetUid(description["uid"])
    for param in stage.params:
        param.doc = description["docs"].get(param.name, param.doc)
        for values, key in (
            (stage._paramMap, "paramMap"),
            (stage._defaultParamMap, "defaultParamMap"),
        ):
            if param.name in description[key]:
                values[param] = _values.from_json(param, description[key][param.name])


def call_request(method: str, *arguments: object) -> Json:
    """The request that calls a method with these arguments."""
    encoded = [_values.to_json(each) if isinstance(each, Vector) else each for each in arguments]
    return {"action": "call", "method": method, "arguments": encoded}


class RemoteModel:
    """A model in the server.

    All copies of a Python stage share it, so each request says how that copy's params differ.
    """

    def __init__(self, model_ref: _connect.ModelRef) -> None:
        self.model_ref = model_ref
        # These are the model's uid and params and, after a fit, its progress and history.
        self.facts: Json = _connect.ask({"action": "facts"}, model_ref)
        self._server_values: dict[str, Any] = {}

    def initialise(self, stage: Params) -> None:
        """Gives a new Python stage this model's params."""
        apply_description(stage, self.facts)
        self._server_values = {
            param.name: _values.from_json(param, self.facts["paramMap"][param.name])
            for param in stage._paramMap
        }

    def changes(self, stage: Params) -> Json:
        """How the stage's params differ from those of the model in the server."""
        current = {param.name: value for param, value in stage._paramMap.items()}
        changed = {
            name: _values.to_json(value)
            for name, value in current.items()
            if name not in self._server_values or value != self._server_values[name]
        }
        return {"paramMap": changed, "unset": sorted(self._server_values.keys() - current.keys())}

    def ask_bytes(self, stage: Params, request: Json) -> bytes:
        return _connect.ask_bytes(request | {"changes": self.changes(stage)}, self.model_ref)

    def ask(self, stage: Params, request: Json) -> Any:
        """Sends a request to the model with the params of `stage`, and returns the JSON answer."""
        return _connect.ask(request | {"changes": self.changes(stage)}, self.model_ref)

    def call(self, stage: Params, method: str, *arguments: object) -> Any:
        """Calls a method of the server's model that returns a plain value or a vector."""
        answer = self.ask(stage, call_request(method, *arguments))
        return DenseVector(answer["vector"]) if isinstance(answer, dict) else answer

    def frame(self, stage: Params, method: str, rows: DataFrame, *arguments: object) -> DataFrame:
        """Calls a method of the server's model that turns `rows` into another DataFrame."""
        request = call_request(method, *arguments) | {"changes": self.changes(stage)}
        return _connect.frame(request, rows, self.model_ref)


def make(request: Json, session: Any) -> RemoteModel:
    """Sends a request that creates a model without any data, such as ``load``."""
    return RemoteModel(_connect.make_model(request, session.range(0)))


class RemoteSummary:
    """A model's summary on some rows. A training summary also has the history of the fit."""

    def __init__(self, model: RemoteModel, stage: Params, rows: DataFrame, training: bool) -> None:
        self._model_ref = model.model_ref
        self._rows = rows
        self._record: Json = model.facts["record"] if training else {}
        self._request = {
            "action": "summary",
            "summary": uuid.uuid4().hex,
            "training": training,
            "changes": model.changes(stage),
        }

    def call(self, method: str, *arguments: object) -> Any:
        """Answers from the fit's record where it can, and otherwise asks the server."""
        request = call_request(method, *arguments) | self._request
        if method == "predictions":
            return _connect.frame(request, self._rows, self._model_ref)
        if method == "history":
            history = self._record["history"]
            schema = StructType.fromJson(json.loads(history["schema"]))
            return self._rows.sparkSession.createDataFrame(history["rows"], schema)
        if method in self._record:
            return self._record[method]
        return _connect.ask(request, self._model_ref, self._rows)
