"""The stages' writers and readers, for classic sessions and for Spark Connect.

They accept any path-like object, and leave all file access to the JVM.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyspark.ml.util import JavaMLReader, JavaMLWriter, MLReader, MLWriter

from firesteel import _jar
from firesteel.ml._values import AnyPath, toPath

if TYPE_CHECKING:
    from firesteel.ml._stage import Stage


class ClassicWriter(JavaMLWriter):
    def save(self, path: AnyPath) -> None:
        super().save(toPath(path))


class ClassicReader(JavaMLReader[Any]):
    def load(self, path: AnyPath) -> Any:
        return super().load(toPath(path))

    @classmethod
    def _load_java_obj(cls, clazz: Any) -> Any:
        """Finds the JVM class to load with. PySpark would derive it from our module's name."""
        _jar.add_jar_to_mlflow_session()
        return getattr(_jar.jvm().ml, clazz._jvm_class_name())


class RemoteWriter(MLWriter):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: AnyPath) -> None:
        request = {"action": "save", "path": toPath(path), "overwrite": self.shouldOverwrite}
        self._stage._save_remote(request, self.sparkSession)


class RemoteReader(MLReader[Any]):
    def __init__(self, kind: type[Stage]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: AnyPath) -> Any:
        request = {"action": "load", "kind": self._kind._jvm_class_name(), "path": toPath(path)}
        return self._kind._load_remote(request, self.sparkSession)
