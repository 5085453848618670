"""Compares TextEmbedderTuner with the trainer of sentence-transformers.

Usage: against_sentence_trainer.py TABLES

Both sides train MiniLM for one epoch, with the same settings, to find a review by its title. The
time includes loading the model. The score is the share of held-out titles whose own review is
among the 10 nearest of all held-out reviews.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sentence_transformers as peer
import torch
from datasets import Dataset
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

from common.published_data import titled_reviews
from common.sessions import THREADS, cached, start_session
from firesteel.ml import TextEmbedder, TextEmbedderTuner
from published_models import MINILM
from stopwatch import timed

TRAINED, HELD_OUT, WARM_UP = 3000, 3000, 96


def recall_at_10(embedder: TextEmbedder, pairs: pd.DataFrame) -> float:
    """MiniLM's embeddings have length 1, so their dot product is their cosine."""
    rows = cached(pairs)
    titles, texts = (
        np.array([row.embedding for row in embedder.setInputCol(name).transform(rows).collect()])
        for name in ("title", "text")
    )
    cosines = titles @ texts.T
    return float(((cosines >= cosines.diagonal()[:, None]).sum(1) <= 10).mean())


def trained_by_peer(pairs: pd.DataFrame, tuner: TextEmbedderTuner, step_size: float) -> Any:
    model = peer.SentenceTransformer(MINILM.name, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        settings = peer.SentenceTransformerTrainingArguments(
            folder,
            num_train_epochs=tuner.getMaxIter(),
            per_device_train_batch_size=tuner.getBatchSize(),
            learning_rate=step_size,
            lr_scheduler_type=tuner.getSchedule(),
            warmup_steps=tuner.getWarmupFraction(),
            weight_decay=tuner.getWeightDecay(),
            batch_sampler="no_duplicates",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        rows = Dataset.from_dict({"anchor": list(pairs.title), "positive": list(pairs.text)})
        loss = MultipleNegativesRankingLoss(model)
        peer.SentenceTransformerTrainer(model, settings, rows, loss=loss).train()
    return model


def main(tables: Path) -> None:
    start_session()
    torch.set_num_threads(THREADS)
    pairs = titled_reviews(tables)
    train, test = pairs[:TRAINED], pairs[TRAINED:].drop_duplicates("title")[:HELD_OUT]
    tuner = TextEmbedderTuner(baseModel=MINILM.name, inputCol="title", pairCol="text", maxIter=1)
    step_size = tuner.fit(cached(train[:WARM_UP])).summary.stepSize
    trained_by_peer(train[:WARM_UP], tuner, step_size)

    our_seconds, ours = timed(partial(tuner.fit, cached(train)))
    their_seconds, model = timed(partial(trained_by_peer, train, tuner, step_size))
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder, create_model_card=False)
        theirs = TextEmbedder.pretrained(folder)
    print("| Side | Fit | Recall at 10 |\n|---|---|---|")
    for side, time, embedder in (
        ("The published model", "", TextEmbedder.pretrained(MINILM.name)),
        ("TextEmbedderTuner", f"{our_seconds:.1f} s", ours),
        ("SentenceTransformerTrainer", f"{their_seconds:.1f} s", theirs),
    ):
        recall = recall_at_10(embedder.setPrecision("float"), test)
        print(f"| {side} | {time} | {recall:.1%} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
