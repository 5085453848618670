"""Times published models in Firesteel against PyTorch and ONNX Runtime.

Usage: against_runtimes.py TABLES ROUNDS WORK

Firesteel's side is a whole Spark job that collects the embeddings, and the peers run outside
Spark. WORK is a pattern that picks rows by their titles.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
from huggingface_hub import hf_hub_download

from common.published_data import photos, reviews
from common.published_peers import cosines
from common.sessions import THREADS, cached, start_session
from firesteel.ml import ImageEmbedder, TextClassifier, TextEmbedder
from peak_share import encoder_gflop, peak_gflops, token_counts
from runtime_peers import Peer, fine_tuned, image_peers, sentence_transformers, texts_on_onnx

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
# Each image model, with the number of photos that it embeds in one turn.
IMAGES = {
    "ResNet-50": ("timm/resnet50.a1_in1k", 160),
    "ViT-B": ("google/vit-base-patch16-224", 40),
    "MobileNetV3": ("timm/mobilenetv3_small_100.lamb_in1k", 1600),
}
VIT_TOKENS = 14 * 14 + 1
OURS = "Firesteel"
BATCHES = (1, 4, 16, 64)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def report(work: str, peer: str, theirs: float, ours: float, note: str) -> None:
    print(
        f"| {work} | {peer} | {theirs:,.1f} | {ours:,.1f} | {ours / theirs:.2f}x | {note} |",
        flush=True,
    )


def compare(
    work: str,
    stage: Any,
    inputs: list[Any],
    peers: dict[str, Peer],
    rounds: int,
    float_embeddings: Any = None,
    gflop: float | None = None,
) -> None:
    """Prints one row for each peer, whose batch size is chosen on a fifth of the inputs.

    With `float_embeddings`, the note compares both sides with those instead of with each other.
    With `gflop`, the arithmetic of all inputs, it adds Firesteel's share of the CPU's peak.
    """
    rows = cached(pd.DataFrame({stage.getInputCol(): inputs}))
    sides = {OURS: lambda: np.stack(stage.transform(rows).select("embedding").toPandas().embedding)}
    trial_inputs = inputs[: len(inputs) // 5]
    for name, peer in peers.items():
        peer(trial_inputs[:4], 4)
        batch = min(
            (timed(partial(peer, trial_inputs, size))[0], size)
            for size in BATCHES
            if size <= len(trial_inputs)
        )[1]
        sides[f"{name}, batches of {batch}"] = partial(peer, inputs, batch)
    sides[OURS]()
    turns, peaks = [], []
    for _ in range(rounds):
        peaks.append(peak_gflops())
        turns.append({name: timed(side) for name, side in sides.items()})
    rates = {
        name: len(inputs) / statistics.median(turn[name][0] for turn in turns) for name in sides
    }
    ours = rates.pop(OURS)
    for name, rate in rates.items():
        found = [turns[0][side][1] for side in (name, OURS)]
        if float_embeddings is None:
            note = f"cosine {cosines(*found).min():.5f}"
        else:
            note = "cosines to float " + " and ".join(
                f"{cosines(each, float_embeddings).mean():.4f}" for each in found
            )
        if gflop:
            note += f", {gflop * ours / len(inputs) / statistics.median(peaks):.0%} of the FMA peak"
        report(work, name, rate, ours, note)


def in_a_new_process(side: str, tables: Path, rows: int) -> tuple[float, float]:
    """Runs embed_in_spark.py, and returns its rows a second and all its processes' peak MiB."""
    command = [
        sys.executable,
        str(Path(__file__).with_name("embed_in_spark.py")),
        side,
        str(tables),
        str(rows),
    ]
    child, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak,
                sum(
                    process.memory_full_info().pss
                    for process in [child, *child.children(recursive=True)]
                ),
            )
        time.sleep(1)
    return json.loads(child.stdout.read().splitlines()[-1]), peak / 2**20


def fine_tuning(rows: pd.DataFrame) -> None:
    """Times one epoch of fine-tuning MiniLM on both sides, and compares their accuracy."""
    rows = rows.assign(label=rows.stars - 1)
    train, test, warm_up = rows[:3000], rows[-2000:], rows[3000:3128]
    lengths = token_counts(MINILM, list(train.text), 256)
    tokens, classifier = sum(lengths), TextClassifier(baseModel=MINILM, maxIter=1)
    fine_tuned(MINILM, list(warm_up.text), warm_up.label.to_numpy())
    classifier.fit(cached(warm_up))
    peak = peak_gflops()
    seconds, model = timed(partial(classifier.fit, cached(train)))
    share = 3 * encoder_gflop(MINILM, lengths, first_token_only=True) / seconds / peak
    their_seconds, classify = timed(
        partial(fine_tuned, MINILM, list(train.text), train.label.to_numpy())
    )
    theirs, ours = (
        (classify(list(test.text)) == test.label).mean(),
        model.evaluate(cached(test)).accuracy,
    )
    report(
        "Fine-tuning, in tokens",
        "PyTorch",
        tokens / their_seconds,
        tokens / seconds,
        f"{theirs:.1%} and {ours:.1%} right, {share:.0%} of the FMA peak",
    )


def main(tables: str, count: str, work: str) -> None:
    # Past this size, Spark would put all the photos in one partition, and so on one core.
    start_session().conf.set("spark.sql.execution.arrow.localRelationThreshold", "1g")
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    rows, rounds = reviews(Path(tables)), int(count)
    texts, published = list(rows.text), partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2")
    print("| Work | Peer | Its rows a second | Firesteel's | Ratio | Note |")
    print("|---|---|---|---|---|---|")
    for title, name, size, limit, file in (
        ("MiniLM float", MINILM, 800, 256, "onnx/model.onnx"),
        ("MPNet float", MPNET, 96, 384, None),
    ):
        if re.search(work, title):
            peers = {
                "sentence-transformers": sentence_transformers(name),
                "ONNX Runtime": texts_on_onnx(name, file and published(file)),
            }
            gflop = encoder_gflop(
                name, token_counts(name, texts[:size], limit), first_token_only=False
            )
            compare(title, TextEmbedder.pretrained(name), texts[:size], peers, rounds, gflop=gflop)
    if re.search(work, "MiniLM int8"):
        stage = TextEmbedder.pretrained(MINILM).setPrecision("int8")
        peers = {"ONNX Runtime": texts_on_onnx(MINILM, published("onnx/model_quantized.onnx"))}
        compare(
            "MiniLM int8",
            stage,
            texts[:1000],
            peers,
            rounds,
            sentence_transformers(MINILM)(texts[:1000], 16),
        )
    # A short job has more of Spark's planning in it, and of the JVM's compiling.
    for size in (1000, 5000) if re.search(work, "predict_batch_udf") else ():
        (theirs, their_peak), (ours, peak) = (
            in_a_new_process(side, Path(tables), size) for side in ("udf", "firesteel")
        )
        report(
            f"MiniLM int8, {size:,} rows",
            "predict_batch_udf",
            theirs,
            ours,
            f"{their_peak:,.0f} and {peak:,.0f} MiB",
        )
    for title, (name, size) in IMAGES.items():
        if re.search(work, title):
            is_encoder = title == "ViT-B"
            products = (
                encoder_gflop(name, [VIT_TOKENS] * size, first_token_only=True)
                if is_encoder
                else None
            )
            embedder = ImageEmbedder.pretrained(name)
            compare(title, embedder, photos(size), image_peers(name), rounds, gflop=products)
    if re.search(work, "Fine-tuning"):
        fine_tuning(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
