"""Runs large fits in small heaps, each in a process of its own, and finds their least heaps.

Usage: small_heaps.py TABLES WORK

WORK is a pattern that picks among "FIT PLACE", such as "DistilBERT local", and "FIT least".
"""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.classification import MultilayerPerceptronClassifier as SparkClassifier
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession

import firesteel
from common.published_data import photos, reviews
from firesteel.ml import ImageClassifier, MultilayerPerceptronClassifier, TextClassifier

# A cluster is two executors on this machine, each with one core and the driver's heap.
MASTERS = {"local": "local[2]", "cluster": "local-cluster[2,1,{heap}]"}
DEFAULT_HEAP = 1024
# Spark refuses to start with less.
LEAST_HEAP = 512
HEAP_STEP = 64


def frame(rows: pd.DataFrame) -> DataFrame:
    return SparkSession.active().createDataFrame(rows).coalesce(2)


def tune_text(name: str, workers: int, tables: Path) -> str:
    """Fine-tunes a whole text model with validation, and scores with it."""
    texts = reviews(tables)[:48]
    rows = frame(pd.DataFrame({"text": texts.text, "label": texts.stars > 4}))
    flagged = rows.selectExpr("*", "length(text) % 5 = 0 as held")
    stage = TextClassifier(baseModel=name, maxIter=2, batchSize=8, maxLength=64)
    model = stage.setNumWorkers(workers).setValidationIndicatorCol("held").fit(flagged)
    return f"{len(model.transform(rows).select('prediction').collect())} rows scored"


def tune_images(name: str, _tables: Path) -> str:
    rows = frame(pd.DataFrame({"content": photos(32), "label": np.arange(32) % 2}))
    model = ImageClassifier(baseModel=name, maxIter=1).fit(rows)
    return f"{len(model.transform(rows).select('prediction').collect())} rows scored"


def points(width: int) -> DataFrame:
    values = np.random.default_rng(0).normal(size=(32, width))
    rows = frame(pd.DataFrame({"features": list(values), "label": (values[:, 0] > 0) * 1.0}))
    return rows.withColumn("features", array_to_vector(rows["features"]))


def adam(width: int, workers: int, _tables: Path) -> str:
    stage = MultilayerPerceptronClassifier(layers=[100, width, width, 2], solver="adam", maxIter=2)
    model = stage.setBatchSize(4).setNumWorkers(workers).setStepsPerRound(2).fit(points(100))
    return f"loss {model.summary().objectiveHistory[-1]:.4g}"


def lbfgs(width: int, _tables: Path) -> str:
    """Twelve iterations fill the history. `against_spark` gives Spark's losses for the same fit."""
    stage = MultilayerPerceptronClassifier(layers=[100, width, width, 2], maxIter=12, tol=1e-30)
    model = stage.setSeed(1).setPrecision("double").fit(points(100))
    return repr(model.summary().objectiveHistory)


def against_spark(width: int, _tables: Path) -> str:
    stage = SparkClassifier(layers=[100, width, width, 2], maxIter=12, tol=1e-30)
    return repr(stage.setSeed(1).fit(points(100)).summary().objectiveHistory)


@dataclass(frozen=True)
class Fit:
    run: Callable[[Path], str]
    # The heap in MiB.
    heap: int = DEFAULT_HEAP


DISTILBERT = "distilbert/distilbert-base-uncased"
FITS = {
    "MiniLM-L6": Fit(partial(tune_text, "sentence-transformers/all-MiniLM-L6-v2", 1)),
    "DistilBERT": Fit(partial(tune_text, DISTILBERT, 1)),
    "DistilBERT on two workers": Fit(partial(tune_text, DISTILBERT, 2)),
    "ResNet-50": Fit(partial(tune_images, "timm/resnet50.a1_in1k")),
    "BERT-base": Fit(partial(tune_text, "google-bert/bert-base-uncased", 1), 2048),
    "adam, 20 million": Fit(partial(adam, 4430, 1)),
    "adam, 250 million on four workers": Fit(partial(adam, 15770, 4), 2048),
    "l-bfgs, 12 million": Fit(partial(lbfgs, 3420)),
    "Spark's l-bfgs, 12 million": Fit(partial(against_spark, 3420), 10240),
}


def run_here(tables: Path, name: str, place: str, heap: int) -> None:
    settings: dict[str, Any] = {
        "spark.driver.memory": f"{heap}m",
        "spark.executor.memory": f"{heap}m",
        "spark.jars": firesteel.jar_path(),
        "spark.log.level": "ERROR",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = (
        SparkSession.builder.master(MASTERS[place].format(heap=heap))
        .config(map=settings)
        .getOrCreate()
    )
    print(FITS[name].run(tables))
    spark.stop()


def run_apart(tables: Path, name: str, place: str, heap: int) -> tuple[bool, str]:
    """Whether the fit works with this heap, and its result or its errors."""
    command = [sys.executable, __file__, str(tables), name, place, str(heap)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    works = done.returncode == 0 and "OutOfMemoryError" not in done.stderr
    return works, done.stdout.strip() if works else done.stderr


def least_heap(tables: Path, name: str) -> str:
    """Raises the heap until the fit works. A refusal takes seconds."""
    failures = 0
    for heap in range(LEAST_HEAP, 4 * FITS[name].heap, HEAP_STEP):
        works, output = run_apart(tables, name, "local", heap)
        if works:
            return f"{heap} MiB, after {failures} failures that were no refusals"
        failures += "spark.driver.memory" not in output
    return "none works"


def main(tables: Path, work: str) -> None:
    print("| Fit | Place | Heap | Result |\n|---|---|---|---|")
    for name, fit in FITS.items():
        for place in filter(lambda place: re.search(work, f"{name} {place}"), MASTERS):
            started = time.perf_counter()
            works, output = run_apart(tables, name, place, fit.heap)
            result = f"{output}, {time.perf_counter() - started:.0f} s" if works else output[-3000:]
            print(f"| {name} | {place} | {fit.heap} MiB | {result} |", flush=True)
        if re.search(work, f"{name} least"):
            print(f"| {name} | local | The least | {least_heap(tables, name)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        main(Path(sys.argv[1]), sys.argv[2])
    else:
        run_here(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))
