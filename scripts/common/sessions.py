"""The local Spark session in which Firesteel is compared with other libraries."""

import warnings
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

import firesteel

THREADS = 2


def start_session(heap: str = "6g", *extra_jars: str) -> SparkSession:
    # PySpark repeats this warning for every conversion, in between the rows of a table.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    settings: dict[str, Any] = {
        "spark.driver.memory": heap,
        "spark.jars": ",".join([firesteel.jar_path(), *extra_jars]),
        "spark.log.level": "ERROR",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.shuffle.partitions": str(THREADS),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(f"local[{THREADS}]").config(map=settings).getOrCreate()


def cached(rows: pd.DataFrame) -> DataFrame:
    """The rows as a cached Spark frame with at most one partition for each core."""
    frame = SparkSession.active().createDataFrame(rows).coalesce(THREADS).cache()
    frame.count()
    return frame


def fashion_mnist_vectors(folder: str) -> DataFrame:
    """The 60,000 training rows, read by the examples' jar, which the session must have."""
    spark = SparkSession.active()
    jvm: Any = spark._jvm
    loader = jvm.firesteel.examples.FashionMnist
    return DataFrame(loader.load(spark._jsparkSession, folder, "train", THREADS), spark)
