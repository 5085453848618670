"""How near a published transformer comes to the multiply-add limit of the cores."""

import statistics
from typing import Any

import transformers
from pyspark.sql import SparkSession

from sessions import THREADS


def peak_gflops() -> float:
    """As it is at this moment, in float."""
    jvm: Any = SparkSession.active()._jvm
    native = jvm.firesteel.bridge.Native.api()
    workspace = native.createWorkspace("float", THREADS)
    try:
        return statistics.median(float(native.peakGflops(workspace, 20_000_000)) for _ in range(9))
    finally:
        native.close(workspace)


def encoder_gflop(name: str, lengths: list[int], keeps_first: bool) -> float:
    """A forward pass's products. Where only the first token is kept, the last layer has few."""
    config = transformers.AutoConfig.from_pretrained(name)
    width, depth = config.hidden_size, config.num_hidden_layers
    attention = sum(8 * width**2 * own + 4 * width * own**2 for own in lengths)
    feed_forward = 4 * width * config.intermediate_size * sum(lengths)
    return float((depth - keeps_first) * (attention + feed_forward)) / 1e9


def token_counts(name: str, texts: list[str], limit: int) -> list[int]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [len(ids) for ids in tokenizer(texts, truncation=True, max_length=limit).input_ids]
