"""Times one fit from PySpark and from Scala, in turns: python_against_scala.py DATA EXAMPLES_JAR.

Both sides share a JVM and its cached rows, so only the way into `fit` differs.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import firesteel
from firesteel.ml import MultilayerPerceptronClassifier

TURNS = 7


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


if __name__ == "__main__":
    builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", "4g")
    builder = builder.config("spark.ui.enabled", "false").config(
        "spark.ui.showConsoleProgress", "false"
    )
    spark = builder.config("spark.jars", f"{firesteel.jar_path()},{sys.argv[2]}").getOrCreate()
    jvm: Any = spark._jvm
    rows = jvm.firesteel.examples.FashionMnist.load(spark._jsparkSession, sys.argv[1], "train", 2)
    train = DataFrame(rows.cache(), spark)
    ours = MultilayerPerceptronClassifier(
        layers=[784, 300, 100, 10], activation="relu", solver="adam", maxIter=5
    )
    twin = ours._to_java()
    turns = [
        (seconds(lambda: ours.fit(train)), seconds(lambda: twin.fit(rows)))
        for _ in range(TURNS + 2)
    ][2:]
    python, scala = (statistics.median(side) for side in zip(*turns, strict=True))
    print(
        f"Python {python:.2f} s, Scala {scala:.2f} s: {python / scala - 1:+.1%}, medians of {TURNS}"
    )
