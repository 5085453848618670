"""Converts between Firesteel's perceptron model and Spark's own, under Spark Connect.

It implements ``toSpark`` and ``fromSpark``. A model's *description* is JSON with its params and its
weights.
"""

from typing import Any

from pyspark.ml import util
from pyspark.ml.classification import MultilayerPerceptronClassificationModel

from firesteel import _connect
from firesteel.ml import _remote, _values
from firesteel.nn._module import Json


def to_spark(description: Json, session: Any) -> MultilayerPerceptronClassificationModel:
    """Creates a model of Spark's own class in the server."""
    ref = _connect.fit("SparkModelProxy", {"stage": description}, session.range(0))
    # Up to Spark 4.0 a model holds the server's id as a plain string.
    model = MultilayerPerceptronClassificationModel(getattr(util, "RemoteModelRef", str)(ref))
    _remote.apply_description(model, description)
    return model


def from_spark(model: MultilayerPerceptronClassificationModel) -> _remote.RemoteModel:
    """Creates a Firesteel model in the server from one of Spark's."""
    description = _remote.describe_stage(model) | {"weights": _values.to_json(model.weights)}
    return _remote.make({"action": "fromSpark", "stage": description}, _connect.active_session())
