"""Measures the CPU's peak speed, and counts a transformer's arithmetic, to relate the two."""

import statistics
from typing import Any

import transformers
from pyspark.sql import SparkSession

from common.sessions import THREADS


def peak_gflops() -> float:
    """The most GFLOP/s that the cores reach right now, in a loop of float multiply-adds."""
    jvm: Any = SparkSession.active()._jvm
    native = jvm.firesteel.bridge.Native.api()
    workspace = native.createWorkspace("float", THREADS)
    try:
        return statistics.median(float(native.peakGflops(workspace, 20_000_000)) for _ in range(9))
    finally:
        native.close(workspace)


def encoder_gflop(name: str, lengths: list[int], first_token_only: bool) -> float:
    """The matrix products of a forward pass over texts of these lengths.

    If only the first token is read, the last layer does almost no work and is not counted.
    """
    config = transformers.AutoConfig.from_pretrained(name)
    width, depth = config.hidden_size, config.num_hidden_layers
    attention = sum(8 * width**2 * length + 4 * width * length**2 for length in lengths)
    feed_forward = 4 * width * config.intermediate_size * sum(lengths)
    return float((depth - first_token_only) * (attention + feed_forward)) / 1e9


def token_counts(name: str, texts: list[str], limit: int) -> list[int]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [len(ids) for ids in tokenizer(texts, truncation=True, max_length=limit).input_ids]
