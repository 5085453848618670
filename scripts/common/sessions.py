"""The Spark session in which Firesteel is set beside its peers."""

from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

import firesteel

THREADS = 2


def start_session(heap: str = "6g") -> SparkSession:
    settings: dict[str, Any] = {
        "spark.driver.memory": heap,
        "spark.jars": firesteel.jar_path(),
        "spark.log.level": "ERROR",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.shuffle.partitions": str(THREADS),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(f"local[{THREADS}]").config(map=settings).getOrCreate()


def cached(rows: pd.DataFrame) -> DataFrame:
    frame = SparkSession.active().createDataFrame(rows).coalesce(THREADS).cache()
    frame.count()
    return frame
