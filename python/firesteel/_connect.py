"""Sends requests to the classes of `firesteel.connect` in a Spark Connect server.

A request is JSON in one param. What makes a model goes as a ``fit``, since the server keeps what
that gives, and all else goes as a ``transform``. A client of Spark 3.5 lacks the modules that are
imported here late.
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

# A finalizer may run in the middle of another call, so it only notes what the server may drop.
_unused: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()


class Kept:
    """A model that the server keeps, while a stage, a summary or a plan refers to this."""

    def __init__(self, session: Any, ref: str) -> None:
        self.session = session
        self.ref = ref
        weakref.finalize(self, _unused.setdefault(session, []).append, ref)

    def __deepcopy__(self, memo: object) -> Kept:
        return self


def active_session() -> Any:
    if pyspark.__version__.startswith("3."):
        raise RuntimeError(
            "Spark Connect has machine learning from Spark 4. With this PySpark, "
            f"{pyspark.__version__}, use a classic session."
        )
    return SparkSession.active()


def frame(request: dict[str, Any], rows: Any, model: Kept | None = None) -> DataFrame:
    """The answer as a DataFrame. The server works it out whenever that is analysed or run."""
    from pyspark.ml.connect.proto import TransformerRelation
    from pyspark.sql.connect.dataframe import DataFrame as ConnectDataFrame

    name = f"{_PACKAGE}.Helper" if model is None else model.ref
    plan: Any = TransformerRelation(rows._plan, name, _params(request), "", model is not None)
    plan.firesteel_model = model
    return ConnectDataFrame(plan, rows.sparkSession)


def ask_bytes(request: dict[str, Any], model: Kept | None = None, rows: Any = None) -> bytes:
    if rows is None:
        rows = (active_session() if model is None else model.session).range(0)
    with _naming_a_missing_jar():
        return b"".join(piece for (piece,) in frame(request, rows, model).collect())


def ask(request: dict[str, Any], model: Kept | None = None, rows: Any = None) -> Any:
    return json.loads(ask_bytes(request, model, rows))


def call(method: str, *arguments: object) -> Any:
    """A method of the JVM's PythonApi."""
    return ask({"action": "call", "method": method, "arguments": arguments})


def make_model(request: dict[str, Any], rows: Any) -> Kept:
    session = rows.sparkSession
    if _drop_unused(session):
        request = request | {"droppedIn": session.session_id}
    return Kept(session, fit("ModelMaker", request, rows))


def fit(maker: str, request: dict[str, Any], rows: Any) -> str:
    """The server's name for the model that this class makes."""
    from pyspark.sql.connect import proto

    client = rows.sparkSession.client
    command = proto.Command()
    command.ml_command.fit.estimator.name = f"{_PACKAGE}.{maker}"
    command.ml_command.fit.estimator.type = proto.MlOperator.OPERATOR_TYPE_ESTIMATOR
    command.ml_command.fit.params.CopyFrom(_params(request))
    command.ml_command.fit.dataset.CopyFrom(rows._plan.plan(client))
    with _naming_a_missing_jar():
        _, results, _ = client.execute_command(command)
    return str(results["ml_command_result"].operator_info.obj_ref.id)


def _drop_unused(session: Any) -> bool:
    """Whether there was any model to drop."""
    from pyspark.sql.connect import proto

    command, refs = proto.Command(), _unused.setdefault(session, [])
    with contextlib.suppress(IndexError):
        while True:
            command.ml_command.delete.obj_refs.add(id=refs.pop())
    if command.ml_command.delete.obj_refs:
        session.client.execute_command(command)
    return bool(command.ml_command.delete.obj_refs)


def _params(request: dict[str, Any]) -> Any:
    from pyspark.sql.connect import proto

    text = json.dumps(request | {"version": _jar.VERSION})
    return proto.MlParams(params={"requestText": proto.Expression.Literal(string=text)})


@contextlib.contextmanager
def _naming_a_missing_jar() -> Iterator[None]:
    try:
        yield
    except PySparkException as error:
        if f"Unsupported ML operator, found {_PACKAGE}" not in str(error):
            raise
        raise RuntimeError(
            f"This Spark Connect server lacks the jar of Firesteel {_jar.VERSION}. Start it with "
            f"--jars {_jar.jar_path()}."
        ) from None
