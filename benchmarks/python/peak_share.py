"""Measures the CPU's peak speed, and counts a transformer's arithmetic, to relate the two."""

import json
import statistics
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from pyspark.sql import SparkSession

from common.sessions import THREADS

# How many products one instruction adds to a 32-bit lane, and the CPU flags that promise it.
DOT_PRODUCTS = {"bfloat16": (2, {"avx512_bf16"}), "int8": (4, {"avx512_vnni", "avx_vnni"})}


def peak_gflops() -> float:
    """The most GFLOP/s that the cores reach right now, in a loop of float multiply-adds."""
    jvm: Any = SparkSession.active()._jvm
    native = jvm.firesteel.bridge.Native.api()
    workspace = native.createWorkspace("float", THREADS)
    try:
        return statistics.median(float(native.peakGflops(workspace, 20_000_000)) for _ in range(9))
    finally:
        native.close(workspace)


def products_per_lane(precision: str) -> int:
    """The factor from the peak in float to the peak in this precision.

    It assumes that the CPU runs a dot product as often as a multiply-add, as Zen 4 and Zen 5 do.
    """
    products, flags = DOT_PRODUCTS.get(precision, (1, set()))
    return products if flags & set(Path("/proc/cpuinfo").read_text().split()) else 1


def encoder_gflop(name: str, lengths: list[int], first_token_only: bool) -> float:
    """The GFLOP of the matrix products in a forward pass over rows of these lengths.

    If only the first token is read, the last layer does almost no work and is not counted.
    """
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    width, depth = config["hidden_size"], config["num_hidden_layers"]
    attention = sum(8 * width**2 * length + 4 * width * length**2 for length in lengths)
    feed_forward = 4 * width * config["intermediate_size"] * sum(lengths)
    return float((depth - first_token_only) * (attention + feed_forward)) / 1e9
