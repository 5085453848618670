"""Times published models in Firesteel against OpenVINO.

Usage: against_openvino.py TABLES MODELS ROUNDS WORK

MODELS is the folder that openvino_models.py wrote. Firesteel's side is a whole Spark job that
collects the embeddings. OpenVINO runs outside Spark, except in the rows of predict_batch_udf. WORK
is a pattern that picks rows by their titles, such as "ViT-B int8" or "ResNet-50 predict_batch_udf".
"""

import re
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.errors import IllegalArgumentException
from pyspark.sql import SparkSession

from common.embeddings import cosines
from common.sessions import THREADS
from job_processes import compare_jobs
from openvino_peer import OpenVinoPeer
from peak_share import peak_gflops, products_per_lane
from published_models import MINILM, MODELS, RESNET, PublishedModel
from spark_embeddings import embedding_job, start_embedding_session
from stopwatch import timed

# A faster precision gets so many times the model's rows, so that its turns are about as long.
ROW_FACTORS = {"float": 1, "default": 2, "int8": 3}
# The JVM compiles Spark's planner and scheduler during its first jobs, on the cores that are timed.
WARM_UP_JOBS = 8
# In float, the sides differ only by rounding and by their JPEG decoders.
LEAST_AGREEMENT = 0.999


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


class ModelComparison:
    """Compares the sides on one model, in one precision at a time."""

    def __init__(self, model: PublishedModel, tables: Path, converted: Path, rounds: int) -> None:
        self.model, self.folder, self.rounds = model, converted / model.title, rounds
        self.inputs = model.inputs(tables, model.rows * max(ROW_FACTORS.values()))
        # Each side's embeddings of the first inputs in float, once they are known.
        self.in_float: list[Any] = []
        tiny_job = embedding_job(model, "float", self.inputs[:THREADS])
        for _ in range(WARM_UP_JOBS):
            tiny_job()

    def sides(self, precision: str) -> list[Callable[[], Any]]:
        """OpenVINO's turn and Firesteel's, which both give the embeddings."""
        inputs = self.inputs_for(precision)
        peer = OpenVinoPeer(self.folder, precision, THREADS)
        return [partial(peer, inputs), embedding_job(self.model, precision, inputs)]

    def inputs_for(self, precision: str) -> list[Any]:
        return self.inputs[: self.model.rows * ROW_FACTORS[precision]]

    def print_row(self, precision: str) -> None:
        inputs, sides = self.inputs_for(precision), self.sides(precision)
        if precision != "float" and not self.in_float:
            self.in_float = [side() for side in self.sides("float")]
        # The turns that give the embeddings are also the warm-up.
        embeddings = [sides[0]()]
        try:
            embeddings.append(sides[1]())
        except IllegalArgumentException:
            sides.pop()
        if precision == "float":
            self.in_float = embeddings
        agreement = cosines(*self.in_float).mean()
        if not agreement > LEAST_AGREEMENT:
            print(f"One side is wrong: in float, their mean cosine is {agreement:.4f}.")
        turns, peaks = [], []
        for _ in range(self.rounds):
            peaks.append(peak_gflops())
            turns.append([timed(side)[0] for side in sides])
        seconds = [statistics.median(times) for times in zip(*turns, strict=True)]

        title, rates = f"{self.model.title} {precision}", [len(inputs) / time for time in seconds]
        similarity = self.similarity(precision, embeddings)
        if len(sides) == 1:
            print_row(title, f"{rates[0]:,.1f}", "Refused", "", similarity, "")
        else:
            used = self.precision_used(precision, embeddings[1])
            peak = statistics.median(peaks) * products_per_lane(used)
            share = f"{self.model.gflop(inputs) / seconds[1] / peak:.0%} of {used}'s"
            ratio = f"{rates[1] / rates[0]:.2f}x"
            print_row(title, f"{rates[0]:,.1f}", f"{rates[1]:,.1f}", ratio, similarity, share)

    def similarity(self, precision: str, embeddings: list[Any]) -> str:
        """The mean cosine of each side to its own float, or in float to the other side."""
        if precision == "float":
            return f"{cosines(*embeddings).mean():.5f} to each other"
        pairs = zip(embeddings, self.in_float, strict=False)
        return " and ".join(
            f"{cosines(found[: len(exact)], exact).mean():.5f}" for found, exact in pairs
        )

    def precision_used(self, precision: str, ours: Any) -> str:
        """Firesteel's default is float or bfloat16, and only float gives float's very bits."""
        if precision != "default":
            return precision
        exact = self.in_float[1]
        return "float" if np.array_equal(ours[: len(exact)], exact) else "bfloat16"


def against_bare(tables: Path, converted: Path, rounds: int, work: str) -> None:
    picked = {
        model: [name for name in ROW_FACTORS if re.search(work, f"{model.title} {name}")]
        for model in MODELS
    }
    if not any(picked.values()):
        return
    start_embedding_session()
    print_heading(
        "Work",
        "OpenVINO's rows a second",
        "Firesteel's",
        "Ratio",
        "Their mean cosines to float",
        "Firesteel's share of the peak",
    )
    for model, precisions in picked.items():
        if precisions:
            comparison = ModelComparison(model, tables, converted, rounds)
            for precision in precisions:
                comparison.print_row(precision)
            SparkSession.active().catalog.clearCache()


def against_udf(tables: Path, converted: Path, rounds: int, work: str) -> None:
    picked = [
        model for model in (MINILM, RESNET) if re.search(work, f"{model.title} predict_batch_udf")
    ]
    if picked:
        print_heading(
            "Work",
            "OpenVINO's rows a second",
            "Firesteel's",
            "Ratio",
            "OpenVINO's peak memory",
            "Firesteel's",
        )
    for model in picked:
        inputs = model.inputs(tables, model.rows * ROW_FACTORS["default"])
        peer = ["openvino", str((converted / model.title).resolve())]
        ours, theirs = compare_jobs(model, inputs, "default", peer, rounds)
        print_row(
            f"{model.title} predict_batch_udf",
            f"{theirs.rate:,.1f}",
            f"{ours.rate:,.1f}",
            f"{ours.rate / theirs.rate:.2f}x",
            f"{theirs.mebibytes:,.0f} MiB",
            f"{ours.mebibytes:,.0f} MiB, or {ours.mebibytes / theirs.mebibytes:.0%}",
        )


if __name__ == "__main__":
    arguments = (Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
    # These go first, while no other JVM shares its pages with theirs.
    against_udf(*arguments)
    against_bare(*arguments)
