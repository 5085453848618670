"""Finds the bundled jar, and checks that a Spark session has the matching one."""

import sys
from pathlib import Path
from typing import Any

import pyspark

VERSION = "0.1.0"
# The Scala version of our jar for each supported series of Spark releases.
_SCALA_OF_SPARK = {"3.5": "2.12", "4": "2.13"}


def _spark_line(version: str) -> str:
    """The key of `_SCALA_OF_SPARK` for this version of Spark. It refuses an unsupported one."""
    for line in _SCALA_OF_SPARK:
        if version.startswith(f"{line}.") and not version.startswith("4.0.0"):
            return line
    raise RuntimeError(
        f"Firesteel needs PySpark 3.5, or 4.0.1 or a later 4, but this is {version}."
    )


def jar_path() -> str:
    """The path of the bundled jar for the installed PySpark, to use in ``spark.jars``."""
    scala = _SCALA_OF_SPARK[_spark_line(pyspark.__version__)]
    return str(Path(__file__).resolve().parent / "jars" / f"firesteel_{scala}-{VERSION}.jar")


def jvm() -> Any:
    """The JVM package `firesteel` in a classic session, after checking the jar's version."""
    context: Any = pyspark.SparkContext._active_spark_context
    if context is None:
        raise RuntimeError(f"There is no Spark session yet. {_how_to_add()}")
    if not _has_jar(context):
        raise RuntimeError(f"This Spark session has no Firesteel jar. {_how_to_add(again=True)}")
    package = context._jvm.firesteel
    build = package.bridge.Build
    if (build.version(), build.spark()) != (VERSION, _spark_line(context.version)):
        raise RuntimeError(
            f"This session has the jar of Firesteel {build.version()} for Spark {build.spark()}, "
            f"but needs that of {VERSION} for Spark {context.version}. {_how_to_add(again=True)}"
        )
    scala = context._jvm.scala.util.Properties.versionNumberString()
    if not scala.startswith(_SCALA_OF_SPARK[build.spark()]):
        raise RuntimeError(
            f"This Spark has Scala {scala}, and Firesteel for Spark {build.spark()} needs "
            f"{_SCALA_OF_SPARK[build.spark()]}. Use that build of Spark, or Spark 4."
        )
    return package


def add_jar_to_mlflow_session() -> None:
    """Adds the jar to the local session that MLflow creates in order to load a model.

    MLflow offers no way to configure that session.
    """
    context: Any = pyspark.SparkContext._active_spark_context
    if "mlflow" in sys.modules and context and context._jsc.isLocal() and not _has_jar(context):
        # These are the two things that --jars does.
        url = context._jvm.java.io.File(jar_path()).toURI().toURL()
        context._jvm.Thread.currentThread().getContextClassLoader().addURL(url)
        context._jsc.addJar(url.toString())


def is_java(value: object) -> bool:
    """Whether this is a Py4J object. It avoids importing Py4J, which a Connect client may lack."""
    return type(value).__module__.startswith("py4j.")


def _has_jar(context: Any) -> bool:
    """Whether the JVM has our classes. Py4J takes any unknown name for a package."""
    from py4j.java_gateway import JavaPackage

    return not isinstance(context._jvm.firesteel.bridge.Build, JavaPackage)


def _how_to_add(again: bool = False) -> str:
    """Advice for an error message. `again` says that a session without the jar is running."""
    # Spark cannot add a jar to a running driver's class path, even for a new session.
    start = "restart Python, and make the session" if again else "make the session"
    return (
        f"Under spark-submit or the pyspark shell, pass --jars {jar_path()}. Otherwise, {start} "
        'with SparkSession.builder.config("spark.jars", firesteel.jar_path()).'
    )
