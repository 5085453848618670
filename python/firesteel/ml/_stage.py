"""What every estimator and model does with its twin in the JVM."""

from __future__ import annotations

import functools
import json
from typing import Any, TypeVar

import pyspark
from pyspark.ml.common import _java2py
from pyspark.ml.param import Param, Params
from pyspark.ml.util import JavaMLReadable, JavaMLWritable
from pyspark.ml.wrapper import JavaParams
from pyspark.sql.utils import is_remote

from firesteel import _connect, _jar
from firesteel.ml import _grids, _persistence
from firesteel.ml._values import AnyPath
from firesteel.nn import Module
from firesteel.nn._module import Json

S = TypeVar("S", bound="Stage")


@functools.cache
def solver_fact(method: str, solver: str) -> Any:
    """Kept, so that copying a stage does not ask the JVM again."""
    if is_remote():
        return _connect.call(method, solver)
    return getattr(_jar.jvm().ml.PythonApi, method)(solver)


class Stage(JavaParams, JavaMLWritable, JavaMLReadable[Any]):
    # None under Spark Connect.
    _java_obj: Any
    _unset: frozenset[str] = frozenset()

    def write(self) -> Any:
        """A writer of what Python and Scala both load."""
        return _persistence.ServedWriter(self) if is_remote() else _persistence.ClassicWriter(self)

    def save(self, path: AnyPath) -> None:
        """Saves the stage to a new folder, on any Hadoop file system."""
        self.write().save(path)

    @classmethod
    def read(cls) -> Any:
        """A reader of what this class saved, from Python or from Scala."""
        return _persistence.ServedReader(cls) if is_remote() else _persistence.ClassicReader(cls)

    @classmethod
    def load(cls: type[S], path: AnyPath) -> S:
        """Reads a saved stage."""
        stage: S = cls.read().load(path)
        return stage

    def clear(self, param: Param[Any]) -> None:
        """Gives a param its default back."""
        self._set(**{self._resolveParam(param).name: None})

    @classmethod
    def _twin_name(cls) -> str:
        """A user's subclass has the twin of its parent."""
        ours = (kind for kind in cls.__mro__ if kind.__module__.startswith("firesteel.ml."))
        return next(ours).__name__

    def _save_served(self, request: Json, session: Any) -> None:
        raise NotImplementedError

    @classmethod
    def _load_served(cls: type[S], request: Json, session: Any) -> S:
        raise NotImplementedError

    def _to_java(self) -> Any:
        if is_remote():
            raise RuntimeError(
                f"The JVM's {self._twin_name()} is reached only from a classic session, not "
                "through Spark Connect. Save the stage, and load it there."
            )
        return super()._to_java()

    def _copy_params(self) -> None:
        Params._copy_params(self)
        for own in vars(self).values():
            if isinstance(own, Param):
                _grids.mark(own)

    def _set(self: S, **params: Any) -> S:
        """None unsets a param."""
        unset = {name for name, value in params.items() if value is None}
        for name in unset:
            self._paramMap.pop(self.getParam(name), None)
        self._unset = self._unset.difference(params) | unset
        super()._set(**{name: params[name] for name in params.keys() - unset})
        return self._show_default_step() if "solver" in params else self

    def _copyValues(self, to: Any, extra: Any = None) -> Any:
        """The default that is copied may be that of another solver."""
        copied = super()._copyValues(to, extra)
        return copied._show_default_step() if isinstance(copied, Stage) else copied

    def _show_default_step(self: S) -> S:
        if not self.hasParam("solver"):
            return self
        step = solver_fact("defaultStepSize", self.getOrDefault("solver"))
        return self._setDefault(stepSize=step)

    def _make_java_param_pair(self, param: Param[Any], value: Any) -> Any:
        # A grid's values have not been converted yet: it may hold tuples, or 1 for 1.0.
        value, twin = param.typeConverter(value), self._java_obj.getParam(param.name)
        if isinstance(value, Module):
            return twin.w(value._to_java())
        if isinstance(value, dict):
            return twin.w(twin.jsonDecode(json.dumps(value)))
        return super()._make_java_param_pair(param, value)

    def _transfer_params_to_java(self) -> None:
        """The other defaults are the JVM's own, so they need not travel."""
        for name in self._unset:
            self._java_obj.clear(self._java_obj.getParam(name))
        for param, value in self._paramMap.items():
            self._java_obj.set(self._make_java_param_pair(param, value))
        if self.hasParam("stepSize"):
            step = self.getParam("stepSize")
            default = self._make_java_param_pair(step, self._defaultParamMap[step])
            self._java_obj.setDefault(default.param(), default.value())

    def _transfer_params_from_java(self) -> None:
        from py4j.java_collections import JavaArray

        context: Any = pyspark.SparkContext._active_spark_context
        for param in self.params:
            twin = self._java_obj.getParam(param.name)
            param.doc = twin.doc()
            for values, option in (
                (self._paramMap, self._java_obj.get(twin)),
                (self._defaultParamMap, self._java_obj.getDefault(twin)),
            ):
                if option.isDefined():
                    value = option.get()
                    plain = (
                        list(value) if isinstance(value, JavaArray) else _java2py(context, value)
                    )
                    values[param] = param.typeConverter(plain)
