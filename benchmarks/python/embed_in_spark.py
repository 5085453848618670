"""Embeds reviews with MiniLM in a Spark job, and prints the rows a second.

Usage: embed_in_spark.py udf|firesteel TABLES ROWS

against_runtimes.py starts it as a new process with Spark's default heap, to measure its memory.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark.ml.functions import predict_batch_udf
from pyspark.sql.types import ArrayType, FloatType

from common.sessions import THREADS, start_session
from firesteel.ml import TextEmbedder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def start_peer() -> Callable[[Any], Any]:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    model = SentenceTransformer(MINILM, device="cpu")
    return lambda texts: model.encode(list(texts), batch_size=16)


def main(side: str, tables: str, count: str) -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    table = start_session("1g").read.parquet(str(Path(tables, "reviews.parquet")))
    texts = table.selectExpr("`Review Text` as text").dropna()
    rows = texts.limit(int(count)).repartition(THREADS).cache()
    if side == "udf":
        embed = predict_batch_udf(start_peer, return_type=ArrayType(FloatType()), batch_size=512)
        scored = rows.withColumn("embedding", embed("text"))
    else:
        scored = TextEmbedder.pretrained(MINILM).setPrecision("int8").transform(rows)
    # The first job starts the workers, and loads the model.
    for _ in range(2):
        started = time.perf_counter()
        scored.write.format("noop").mode("overwrite").save()
        seconds = time.perf_counter() - started
    print(rows.count() / seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
