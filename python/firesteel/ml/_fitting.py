"""What every estimator does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql.utils import is_remote

from firesteel import _connect, _jar
from firesteel.ml import _params, _progress, _served
from firesteel.ml._fits import ClassicFit, ServedFit
from firesteel.ml._scoring import NetworkScoring, Scoring
from firesteel.ml._stage import Stage, solver_fact
from firesteel.ml._values import AnyPath, toPath
from firesteel.nn._module import Json

F = TypeVar("F", bound="Fitting")
M = TypeVar("M", bound=NetworkScoring)


@functools.lru_cache(maxsize=32)
def _blank(kind: str, session_id: str) -> Any:
    """The descriptions and defaults of a class in a Spark Connect server."""
    return _connect.ask({"action": "params", "stage": {"class": kind, "uid": kind}})


class Fitting(Stage, _params.TrainingSetters, _params.ScoringSetters):
    _create_model: Callable[[Any], Any]
    _listeners: tuple[Callable[[_progress.EpochReport], object], ...] = ()

    def _start(self, params: Mapping[str, object]) -> None:
        if is_remote():
            blank = _blank(self._twin_name(), _connect.active_session().session_id)
            _served.adopt(self, blank | {"uid": self.uid})
        else:
            self._java_obj = getattr(_jar.jvm().ml, self._twin_name())(self.uid)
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
        """Has ``fit`` call this after each epoch or iteration. An exception from it ends the fit.

        Training does not wait for it. Copies keep their listeners; a saved estimator does not.
        """
        self._listeners = (*self._listeners, listener)
        return self

    def _fit(self, dataset: DataFrame) -> Any:
        unit = "epoch" if solver_fact("countsEpochs", self.getSolver()) else "iteration"
        fit = (
            ServedFit(self._described(), dataset)
            if is_remote()
            else ClassicFit(self._to_java(), dataset)
        )
        twin = _progress.follow(fit, unit, self._listeners)
        model: Scoring = self._model_of(twin)
        if model._served is not None and "record" in twin.facts:
            model._served_summary = _served.ServedSummary(twin, model, dataset, training=True)
        return model

    def _model_of(self, twin: Any) -> Any:
        """The twin's ``inputShapes`` also has the inputs that the user left out."""
        model = self._create_model(twin)
        shaped = model.hasParam("inputShapes") and model.isSet("inputShapes")
        completed = {"inputShapes": model.getInputShapes()} if shaped else {}
        return self._copyValues(model)._set(**completed)

    def _described(self) -> Json:
        return _served.described(self, self._twin_name())

    def _save_served(self, request: Json, session: Any) -> None:
        _connect.ask(request | {"stage": self._described()}, rows=session.range(0))

    @classmethod
    def _load_served(cls: type[F], request: Json, session: Any) -> F:
        stage = cls()
        _served.adopt(stage, _connect.ask(request, rows=session.range(0)))
        return stage


class PerceptronFitting(Fitting, _params.ActivationSetters, _params.PerceptronSetters):
    pass


class NetworkFitting(
    Fitting, _params.ActivationSetters, _params.NetworkSetters, _params.ImageSetters, Generic[M]
):
    def toModel(self, path: AnyPath) -> M:
        """The model that these params describe, with no fit.

        Its weights are those of a safetensors file or a saved model, on any Hadoop path.
        """
        if is_remote():
            request = _served.calling("toModel", toPath(path)) | {"stage": self._described()}
            twin = _served.make(request, _connect.active_session())
        else:
            twin = self._to_java().toModel(toPath(path))
        model: M = self._model_of(twin)
        return model
