"""Times `transform` against PySpark's predict_batch_udf running PyTorch.

Usage: against_batch_udf.py FASHION_MNIST EXAMPLES_JAR WORK

Both sides read the same float arrays on local[2], from the cache and from Parquet. They have the
same weights, and write their rows and logits to Spark's no-op sink. PyTorch gets the best of three
batch sizes. WORK is a pattern that picks among "mlp" and "lenet", and "cached" and "Parquet".
"""

import itertools
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from pyspark.ml.functions import predict_batch_udf, vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, FloatType

from common.sessions import fashion_mnist_vectors, start_session
from firesteel import models, nn
from firesteel.ml import NetworkClassifier
from stopwatch import timed

TURNS = 5
PEER_BATCHES = (128, 512, 2048)
# The JVM compiles Spark's code during the first dozen jobs, on the cores that are being timed.
WARM_UP_TURNS = 4


def seconds(scored: DataFrame) -> float:
    return timed(scored.write.format("noop").mode("overwrite").save)[0]


def peer(name: str, weights: str, rows: DataFrame, batch: int) -> DataFrame:
    """The rows with the logits that PyTorch computes in Python workers."""

    def start() -> Callable[[Any], Any]:
        import torch
        from safetensors.torch import load_file

        from common import torch_networks

        torch.set_num_threads(1)
        network, shape = torch_networks.named(name)
        network.load_state_dict(load_file(weights))
        network = network.eval().to(memory_format=torch.channels_last)

        def predict(inputs: Any) -> Any:
            with torch.inference_mode():
                return network(torch.from_numpy(inputs).view(-1, *shape)).numpy()

        return predict

    logits = predict_batch_udf(
        start, return_type=ArrayType(FloatType()), batch_size=batch, input_tensor_shapes=[[784]]
    )
    return rows.withColumn("logits", logits("features"))


def compare(name: str, source: str, rows: DataFrame, file: str) -> None:
    """Prints one row of the table. The weights reach PyTorch through `file`."""
    small = nn.Sequential(nn.Linear(300), nn.ReLU(), nn.Linear(100), nn.ReLU(), nn.Linear(10))
    network, shape = (small, [784]) if name == "mlp" else (models.lenet(), [1, 28, 28])
    model = NetworkClassifier(network=network, inputShape=shape, maxIter=0).fit(rows.limit(9))
    model.saveWeights(file)
    ours = model.setProbabilityCol("").setPredictionCol("").transform(rows)
    sides = [ours, *(peer(name, file, rows, batch) for batch in PEER_BATCHES)]
    gap = max(abs(ours.take(1)[0].rawPrediction.toArray() - sides[1].take(1)[0].logits))
    if not gap < 1e-4:
        sys.exit(f"The sides' logits differ by {gap}.")
    # Firesteel runs once beside each batch size, so that both libraries warm up for as many jobs.
    for _, peer_job in itertools.product(range(WARM_UP_TURNS), sides[1:]):
        seconds(ours)
        seconds(peer_job)
    turns = [[seconds(side) for side in sides] for _ in range(TURNS)]
    our_time, *theirs = (statistics.median(side) for side in zip(*turns, strict=True))
    best = min(theirs)
    print(
        f"| {name}, {source} | {best:.2f} s | {our_time:.2f} s | {best / our_time:.2f}x |",
        flush=True,
    )


def main(data: str, examples_jar: str, work: str) -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    spark = start_session("4g", examples_jar)
    vectors = fashion_mnist_vectors(data)
    rows = vectors.withColumn("features", vector_to_array(vectors["features"], "float32")).cache()
    print(f"{rows.count():,} rows, medians of {TURNS} turns\n")
    print("| Network | predict_batch_udf | Firesteel | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rows.write.parquet(f"{folder}/rows")
        sources = {"cached": rows, "Parquet": spark.read.parquet(f"{folder}/rows")}
        for name, source in itertools.product(("mlp", "lenet"), sources):
            if re.search(work, f"{name} {source}"):
                compare(name, source, sources[source], f"{folder}/{name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
