"""The base classes of the estimators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql.utils import is_remote

from firesteel import _connect, _jar
from firesteel.ml import _params, _progress, _remote
from firesteel.ml._background_fit import ClassicFit, RemoteFit
from firesteel.ml._model import NetworkModel, SummarisedModel
from firesteel.ml._stage import Stage, solver_fact
from firesteel.ml._values import AnyPath, toPath
from firesteel.nn._module import Json

F = TypeVar("F", bound="TrainingEstimator")
M = TypeVar("M", bound=NetworkModel)


@functools.lru_cache(maxsize=32)
def _remote_defaults(kind: str, session_id: str) -> Any:
    """The params' descriptions and defaults of a stage's class, from a Spark Connect server.

    `session_id` is only part of the cache's key.
    """
    return _connect.ask({"action": "params", "stage": {"class": kind, "uid": kind}})


class TrainingEstimator(Stage, _params.TrainingSetters, _params.ScoringSetters):
    """The base of every estimator. It runs the JVM's fit, with a progress bar and listeners."""

    _create_model: Callable[[Any], Any]
    _listeners: tuple[Callable[[_progress.EpochReport], object], ...] = ()

    def _start(self, params: Mapping[str, object]) -> None:
        """Finishes a constructor: reads the params' defaults from the JVM, then sets `params`."""
        if is_remote():
            defaults = _remote_defaults(
                self._jvm_class_name(), _connect.active_session().session_id
            )
            _remote.apply_description(self, defaults | {"uid": self.uid})
        else:
            self._java_obj = getattr(_jar.jvm().ml, self._jvm_class_name())(self.uid)
            self._transfer_params_from_java()
        self.setParams(**params)

    def setParams(self: F, **params: Any) -> F:
        """Sets params by their names, as the constructor does."""
        for name in params:
            if not self.hasParam(name):
                raise TypeError(
                    f"{type(self).__name__} has no param {name!r}; see explainParams()."
                )
        return self._set(**params)

    def addListener(self: F, listener: Callable[[_progress.EpochReport], object]) -> F:
        """Adds a function that ``fit`` calls after each epoch or iteration.

        An exception from it ends the fit. Training does not wait for it to return. Copies of the
        estimator keep their listeners, but a saved estimator does not.
        """
        self._listeners = (*self._listeners, listener)
        return self

    def _fit(self, dataset: DataFrame) -> Any:
        unit = "epoch" if solver_fact("countsEpochs", self.getSolver()) else "iteration"
        fit = (
            RemoteFit(self._description(), dataset)
            if is_remote()
            else ClassicFit(self._to_java(), dataset)
        )
        jvm_model = _progress.follow(fit, unit, self._listeners)
        model: SummarisedModel = self._wrap_model(jvm_model)
        # Under Spark Connect, a model has a summary if the server sent a record of its training.
        if model._remote is not None and "record" in jvm_model.facts:
            model._remote_summary = _remote.RemoteSummary(jvm_model, model, dataset, training=True)
        return model

    def _wrap_model(self, jvm_model: Any) -> Any:
        """Wraps the JVM's model, and copies this estimator's params to it.

        ``inputShapes`` keeps the JVM's value, which also has the shapes that were inferred.
        """
        model = self._create_model(jvm_model)
        shaped = model.hasParam("inputShapes") and model.isSet("inputShapes")
        completed = {"inputShapes": model.getInputShapes()} if shaped else {}
        return self._copyValues(model)._set(**completed)

    def _description(self) -> Json:
        """This estimator as the JSON from which a Spark Connect server creates its own copy."""
        return _remote.describe_stage(self, self._jvm_class_name())

    def _save_remote(self, request: Json, session: Any) -> None:
        _connect.ask(request | {"stage": self._description()}, rows=session.range(0))

    @classmethod
    def _load_remote(cls: type[F], request: Json, session: Any) -> F:
        stage = cls()
        _remote.apply_description(stage, _connect.ask(request, rows=session.range(0)))
        return stage


class PerceptronEstimator(TrainingEstimator, _params.ActivationSetters, _params.PerceptronSetters):
    """The base of the two perceptron estimators."""


class NetworkEstimator(
    TrainingEstimator,
    _params.ActivationSetters,
    _params.NetworkSetters,
    _params.ImageSetters,
    Generic[M],
):
    """The base of the two network estimators."""

    def toModel(self, path: AnyPath) -> M:
        """Builds the model that these params describe from existing weights, without training.

        ``path`` is a safetensors file or a saved model, on any Hadoop file system.
        """
        if is_remote():
            request = _remote.call_request("toModel", toPath(path)) | {"stage": self._description()}
            jvm_model = _remote.make(request, _connect.active_session())
        else:
            jvm_model = self._to_java().toModel(toPath(path))
        model: M = self._wrap_model(jvm_model)
        return model
