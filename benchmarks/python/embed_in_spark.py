"""One side of job_processes.py's comparison: a Spark application that embeds the same rows again.

Usage: embed_in_spark.py ROWS MODEL SIDE [SETTING]

ROWS is a Parquet folder with the column "text" or "content", and MODEL is a name on the Hub. SIDE
is one of these:
  firesteel              Firesteel, with the precision SETTING, which may be "default"
  openvino               OpenVINO in predict_batch_udf, with the converted model's folder as SETTING
  sentence-transformers  That library in predict_batch_udf

It prints "ready" once it is warm. For each line of its input it then runs one job, and prints the
seconds. Each side imports only what it needs, because the memory of its processes is measured.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, FloatType

from common.sessions import THREADS, start_session
from firesteel.ml import ImageEmbedder, TextEmbedder
from stopwatch import timed
from udf_peers import load_peer

UDF_BATCHES = (16, 128, 1024)


def seconds(scored: DataFrame) -> float:
    return timed(scored.write.format("noop").mode("overwrite").save)[0]


def with_firesteel(rows: DataFrame, name: str, precision: str) -> DataFrame:
    stage = (TextEmbedder if rows.columns == ["text"] else ImageEmbedder).pretrained(name)
    return (stage if precision == "default" else stage.setPrecision(precision)).transform(rows)


def with_udf(rows: DataFrame, load: Callable[[], Any], batch_size: int) -> DataFrame:
    embed = predict_batch_udf(load, return_type=ArrayType(FloatType()), batch_size=batch_size)
    return rows.withColumn("embedding", embed(rows.columns[0]))


def main(folder: str, name: str, side: str, setting: str = "") -> None:
    # Spark's Python workers inherit these.
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    # This is Spark's default heap.
    rows = start_session("1g").read.parquet(folder).repartition(THREADS).cache()
    if side == "firesteel":
        jobs = [with_firesteel(rows, name, setting)]
    else:
        load = partial(load_peer, side, name, setting)
        jobs = [with_udf(rows, load, size) for size in UDF_BATCHES]
    # The first job caches the rows, starts the workers and loads the model.
    seconds(jobs[0])
    fastest = min(jobs, key=seconds)
    print("ready", flush=True)
    for _ in sys.stdin:
        print(seconds(fastest), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
