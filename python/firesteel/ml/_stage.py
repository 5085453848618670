"""The base of every stage. It keeps the Python params and those of the JVM's stage the same."""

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
    """Calls a method of the JVM's `PythonApi` on a solver's name, such as ``defaultStepSize``.

    It is cached, so that copying a stage makes no JVM call.
    """
    if is_remote():
        return _connect.call(method, solver)
    return getattr(_jar.jvm().ml.PythonApi, method)(solver)


class Stage(JavaParams, JavaMLWritable, JavaMLReadable[Any]):
    """A Python wrapper of the class with the same name in the JVM's `firesteel.ml`."""

    # None under Spark Connect.
    _java_obj: Any
    # The params that were cleared in Python, which the JVM's stage must then clear too.
    _unset: frozenset[str] = frozenset()

    def write(self) -> Any:
        """A writer whose output both Python and Scala can load."""
        return _persistence.RemoteWriter(self) if is_remote() else _persistence.ClassicWriter(self)

    def save(self, path: AnyPath) -> None:
        """Saves the stage to a new folder, on any Hadoop file system."""
        self.write().save(path)

    @classmethod
    def read(cls) -> Any:
        """A reader of the stages that this class saved, from Python or from Scala."""
        return _persistence.RemoteReader(cls) if is_remote() else _persistence.ClassicReader(cls)

    @classmethod
    def load(cls: type[S], path: AnyPath) -> S:
        """Reads a saved stage."""
        stage: S = cls.read().load(path)
        return stage

    def clear(self, param: Param[Any]) -> None:
        """Resets a param to its default."""
        self._set(**{self._resolveParam(param).name: None})

    @classmethod
    def _jvm_class_name(cls) -> str:
        """The name of the JVM class. A user's subclass wraps the same class as its parent."""
        ours = (kind for kind in cls.__mro__ if kind.__module__.startswith("firesteel.ml."))
        return next(ours).__name__

    def _save_remote(self, request: Json, session: Any) -> None:
        """Sends a "save" request under Spark Connect. Estimators and models do it differently."""
        raise NotImplementedError

    @classmethod
    def _load_remote(cls: type[S], request: Json, session: Any) -> S:
        """Sends a "load" request under Spark Connect, and wraps the stage that it gives."""
        raise NotImplementedError

    def _to_java(self) -> Any:
        if is_remote():
            raise RuntimeError(
                f"The JVM's {self._jvm_class_name()} is reached only from a classic session, not "
                "through Spark Connect. Save the stage, and load it there."
            )
        return super()._to_java()

    def _copy_params(self) -> None:
        """Also marks this stage's params, so that `_grids` recognises them in a tuner's grid."""
        Params._copy_params(self)
        for attribute in vars(self).values():
            if isinstance(attribute, Param):
                _grids.mark(attribute)

    def _set(self: S, **params: Any) -> S:
        """Sets params. A value of None clears its param."""
        unset = {name for name, value in params.items() if value is None}
        for name in unset:
            self._paramMap.pop(self.getParam(name), None)
        self._unset = self._unset.difference(params) | unset
        super()._set(**{name: params[name] for name in params.keys() - unset})
        return self._update_default_step_size() if "solver" in params else self

    def _copyValues(self, to: Any, extra: Any = None) -> Any:
        """Also updates the default ``stepSize``, since the copy may have another solver."""
        copied = super()._copyValues(to, extra)
        return copied._update_default_step_size() if isinstance(copied, Stage) else copied

    def _has_default_step_size(self) -> bool:
        """A fine-tuner has none, because its ``fit`` chooses the step size."""
        return self.hasParam("stepSize") and self.hasDefault("stepSize")

    def _update_default_step_size(self: S) -> S:
        """Sets the default of ``stepSize``, the learning rate, which depends on the solver."""
        if not self._has_default_step_size():
            return self
        step_size = solver_fact("defaultStepSize", self.getOrDefault("solver"))
        return self._setDefault(stepSize=step_size)

    def _make_java_param_pair(self, param: Param[Any], value: Any) -> Any:
        # A value from a param grid has not been converted yet: it may be a tuple, or 1 for 1.0.
        value, java_param = param.typeConverter(value), self._java_obj.getParam(param.name)
        if isinstance(value, Module):
            return java_param.w(value._to_java())
        if isinstance(value, dict):
            return java_param.w(java_param.jsonDecode(json.dumps(value)))
        return super()._make_java_param_pair(param, value)

    def _transfer_params_to_java(self) -> None:
        """Sends the params that were set or cleared to the JVM's stage.

        Of the defaults, only that of ``stepSize`` is sent. The others came from the JVM.
        """
        for name in self._unset:
            self._java_obj.clear(self._java_obj.getParam(name))
        for param, value in self._paramMap.items():
            self._java_obj.set(self._make_java_param_pair(param, value))
        if self._has_default_step_size():
            step_size = self.getParam("stepSize")
            default = self._make_java_param_pair(step_size, self._defaultParamMap[step_size])
            self._java_obj.setDefault(default.param(), default.value())

    def _transfer_params_from_java(self) -> None:
        """Reads each param's description, value and default from the JVM's stage."""
        from py4j.java_collections import JavaArray

        context: Any = pyspark.SparkContext._active_spark_context
        for param in self.params:
            java_param = self._java_obj.getParam(param.name)
            param.doc = java_param.doc()
            for values, option in (
                (self._paramMap, self._java_obj.get(java_param)),
                (self._defaultParamMap, self._java_obj.getDefault(java_param)),
            ):
                if option.isDefined():
                    value = option.get()
                    plain = (
                        list(value) if isinstance(value, JavaArray) else _java2py(context, value)
                    )
                    values[param] = param.typeConverter(plain)
