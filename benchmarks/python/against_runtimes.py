"""Times published models in Firesteel against PyTorch and ONNX Runtime.

Usage: against_runtimes.py TABLES ROUNDS WORK

Firesteel's side is a whole Spark job that collects the embeddings, and the peers run outside
Spark. WORK is a pattern that picks rows by their titles.
"""

import re
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from huggingface_hub import hf_hub_download

from common.embeddings import cosines
from common.published_data import reviews
from common.sessions import THREADS, cached
from firesteel.ml import TextClassifier
from job_processes import compare_jobs
from peak_share import encoder_gflop, peak_gflops
from published_models import MINILM, MODELS, PublishedModel
from runtime_peers import Peer, fine_tuned, image_peers, sentence_transformers, texts_on_onnx
from spark_embeddings import embedding_job, start_embedding_session
from stopwatch import timed

OURS = "Firesteel"
BATCHES = (1, 4, 16, 64)
# The Hub's ONNX files of MiniLM, in float and in int8.
minilm_onnx = partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2")


def report(work: str, peer: str, theirs: float, ours: float, note: str) -> None:
    print(
        f"| {work} | {peer} | {theirs:,.1f} | {ours:,.1f} | {ours / theirs:.2f}x | {note} |",
        flush=True,
    )


def compare(
    model: PublishedModel,
    precision: str,
    inputs: list[Any],
    peers: dict[str, Peer],
    rounds: int,
    float_embeddings: Any = None,
) -> None:
    """Prints one row for each peer, whose batch size is chosen on a fifth of the inputs.

    With `float_embeddings`, the note compares both sides with those instead of with each other.
    """
    sides = {OURS: embedding_job(model, precision, inputs)}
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
            share = model.gflop(inputs) * ours / len(inputs) / statistics.median(peaks)
            note = f"cosine {cosines(*found).min():.5f}, {share:.0%} of the FMA peak"
        else:
            note = "cosines to float " + " and ".join(
                f"{cosines(each, float_embeddings).mean():.4f}" for each in found
            )
        report(f"{model.title} {precision}", name, rate, ours, note)


def fine_tuning(rows: pd.DataFrame, precision: str) -> None:
    """Times one epoch of fine-tuning MiniLM on both sides, and compares their accuracy."""
    rows = rows.assign(label=rows.stars - 1)
    train, test, warm_up = rows[:3000], rows[-2000:], rows[3000:3128]
    lengths = MINILM.token_counts(list(train.text))
    tokens = sum(lengths)
    classifier = TextClassifier(baseModel=MINILM.name, maxIter=1, precision=precision)
    fine_tuned(MINILM.name, list(warm_up.text), warm_up.label.to_numpy(), precision)
    classifier.fit(cached(warm_up))
    peak = peak_gflops()
    seconds, model = timed(partial(classifier.fit, cached(train)))
    # The backward pass has twice the forward pass's arithmetic.
    share = 3 * encoder_gflop(MINILM.name, lengths, first_token_only=True) / seconds / peak
    their_seconds, classify = timed(
        partial(fine_tuned, MINILM.name, list(train.text), train.label.to_numpy(), precision)
    )
    theirs, ours = (
        (classify(list(test.text)) == test.label).mean(),
        model.evaluate(cached(test)).accuracy,
    )
    report(
        f"Fine-tuning {precision}, in tokens",
        "PyTorch",
        tokens / their_seconds,
        tokens / seconds,
        f"{theirs:.1%} and {ours:.1%} right, {share:.0%} of the FMA peak",
    )


def float_peers(model: PublishedModel) -> dict[str, Peer]:
    if not model.reads_text:
        return image_peers(model.name)
    file = minilm_onnx("onnx/model.onnx") if model == MINILM else None
    return {
        "sentence-transformers": sentence_transformers(model.name),
        "ONNX Runtime": texts_on_onnx(model.name, file),
    }


def main(tables: Path, rounds: int, work: str) -> None:
    start_embedding_session()
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    print("| Work | Peer | Its rows a second | Firesteel's | Ratio | Note |")
    print("|---|---|---|---|---|---|")
    for model in MODELS:
        if re.search(work, f"{model.title} float"):
            compare(model, "float", model.inputs(tables, model.rows), float_peers(model), rounds)
    if re.search(work, f"{MINILM.title} int8"):
        texts = MINILM.inputs(tables, 1000)
        peer = texts_on_onnx(MINILM.name, minilm_onnx("onnx/model_quantized.onnx"))
        in_float = sentence_transformers(MINILM.name)(texts, 16)
        compare(MINILM, "int8", texts, {"ONNX Runtime": peer}, rounds, in_float)
    if re.search(work, "predict_batch_udf"):
        texts = MINILM.inputs(tables, 1000)
        ours, theirs = compare_jobs(MINILM, texts, "int8", ["sentence-transformers"], rounds)
        memory = f"{theirs.mebibytes:,.0f} and {ours.mebibytes:,.0f} MiB"
        report(f"{MINILM.title} int8", "predict_batch_udf", theirs.rate, ours.rate, memory)
    for precision in ("float", "bfloat16"):
        if re.search(work, f"Fine-tuning {precision}"):
            fine_tuning(reviews(tables), precision)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
