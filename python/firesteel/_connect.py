"""The client's side of Spark Connect: sends requests to the server's proxy stages.

Spark Connect cannot call arbitrary methods, so a request is JSON in the one param of a proxy stage
from the Scala package `firesteel.connect`. A request that creates a model is sent as a ``fit``,
because the server caches what that returns. Every other request is a ``transform``.

PySpark 3.5 lacks the Connect modules that this uses, so the functions import them when called.
"""

from __future__ import annotations

import contextlib
import json
import weakref
from collections.abc import Iterator
from typing import Any

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from firesteel import _jar

_PACKAGE = "firesteel.connect"

# For each session, the ids of the models that its server may delete. A finalizer can run in the
# middle of another call, so it only adds an id here. The next request that creates a model deletes
# them.
_unused: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()


class ModelRef:
    """A reference to a model in the server's cache.

    The model is deleted once no stage, summary or DataFrame holds this object any more.
    """

    def __init__(self, session: Any, ref: str) -> None:
        self.session = session
        self.ref = ref
        weakref.finalize(self, _unused.setdefault(session, []).append, ref)

    def __deepcopy__(self, memo: object) -> ModelRef:
        """Copies share this object, so that the model lives until the last of them is gone."""
        return self


def active_session() -> Any:
    if pyspark.__version__.startswith("3."):
        raise RuntimeError(
            "Spark Connect has machine learning from Spark 4. With this PySpark, "
            f"{pyspark.__version__}, use a classic session."
        )
    return SparkSession.active()


def frame(request: dict[str, Any], rows: Any, model: ModelRef | None = None) -> DataFrame:
    """Sends a request whose answer is a DataFrame.

    The server computes the answer each time that DataFrame is analysed or run.
    """
    from pyspark.ml.connect.proto import TransformerRelation
    from pyspark.sql.connect.dataframe import DataFrame as ConnectDataFrame

    name = f"{_PACKAGE}.UtilityProxy" if model is None else model.ref
    plan: Any = TransformerRelation(rows._plan, name, _params(request), "", model is not None)
    # The DataFrame then holds the model's reference, which keeps the model from being deleted.
    plan.firesteel_model = model
    return ConnectDataFrame(plan, rows.sparkSession)


def ask_bytes(request: dict[str, Any], model: ModelRef | None = None, rows: Any = None) -> bytes:
    """Sends a request, and returns the answer's bytes.

    Without a `model` it goes to the server's `UtilityProxy`. A ``transform`` needs an input, so
    without `rows` it gets an empty DataFrame.
    """
    if rows is None:
        rows = (active_session() if model is None else model.session).range(0)
    with _explain_missing_jar():
        return b"".join(piece for (piece,) in frame(request, rows, model).collect())


def ask(request: dict[str, Any], model: ModelRef | None = None, rows: Any = None) -> Any:
    """Sends a request whose answer is JSON."""
    return json.loads(ask_bytes(request, model, rows))


def call(method: str, *arguments: object) -> Any:
    """Calls a method of the JVM's `PythonApi`."""
    return ask({"action": "call", "method": method, "arguments": arguments})


def make_model(request: dict[str, Any], rows: Any) -> ModelRef:
    """Sends a request that creates a model. Unused models are deleted first."""
    session = rows.sparkSession
    if _drop_unused(session):
        # This tells the server to clear its cached query plans, which would keep the deleted
        # models' weights alive.
        request = request | {"droppedIn": session.session_id}
    return ModelRef(session, fit("EstimatorProxy", request, rows))


def fit(proxy: str, request: dict[str, Any], rows: Any) -> str:
    """Fits this proxy stage, and returns the server's id for the resulting model."""
    from pyspark.sql.connect import proto

    client = rows.sparkSession.client
    command = proto.Command()
    command.ml_command.fit.estimator.name = f"{_PACKAGE}.{proxy}"
    command.ml_command.fit.estimator.type = proto.MlOperator.OPERATOR_TYPE_ESTIMATOR
    command.ml_command.fit.params.CopyFrom(_params(request))
    command.ml_command.fit.dataset.CopyFrom(rows._plan.plan(client))
    with _explain_missing_jar():
        _, results, _ = client.execute_command(command)
    return str(results["ml_command_result"].operator_info.obj_ref.id)


def _drop_unused(session: Any) -> bool:
    """Deletes the server's unused models, and returns whether there were any."""
    from pyspark.sql.connect import proto

    command, refs = proto.Command(), _unused.setdefault(session, [])
    with contextlib.suppress(IndexError):
        while True:
            command.ml_command.delete.obj_refs.add(id=refs.pop())
    if command.ml_command.delete.obj_refs:
        session.client.execute_command(command)
    return bool(command.ml_command.delete.obj_refs)


def _params(request: dict[str, Any]) -> Any:
    """The request as the params of a proxy stage, with the client's version of Firesteel."""
    from pyspark.sql.connect import proto

    text = json.dumps(request | {"version": _jar.VERSION})
    return proto.MlParams(params={"requestText": proto.Expression.Literal(string=text)})


@contextlib.contextmanager
def _explain_missing_jar() -> Iterator[None]:
    """Replaces Spark's error for an unknown class with one that says to add the jar."""
    try:
        yield
    except PySparkException as error:
        if f"Unsupported ML operator, found {_PACKAGE}" not in str(error):
            raise
        raise RuntimeError(
            f"This Spark Connect server lacks the jar of Firesteel {_jar.VERSION}. Start it with "
            f"--jars {_jar.jar_path()}."
        ) from None
