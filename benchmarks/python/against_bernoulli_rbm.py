"""Compares RestrictedBoltzmannMachine with scikit-learn's BernoulliRBM.

Usage: against_bernoulli_rbm.py FASHION_MNIST

Both sides learn 256 features in ten epochs. A logistic regression then learns the classes from
those features, and its test accuracy is the score.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.functions import vector_to_array
from pyspark.sql.functions import col
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM

from common.published_data import idx_values
from common.sessions import cached, start_session
from firesteel.ml import RestrictedBoltzmannMachine

HIDDEN = 256
PEER_SETTINGS = [
    {"batch_size": 10, "learning_rate": 0.01},
    {"batch_size": 64, "learning_rate": 0.05},
]


def main(folder: str) -> None:
    start_session()
    splits = ("train", "t10k")
    pixels = [
        idx_values(Path(folder), f"{split}-images*", 16).reshape(-1, 784) / np.float32(255)
        for split in splits
    ]
    labels = [idx_values(Path(folder), f"{split}-labels*", 8) for split in splits]

    def report(side: str, seconds: float, features: list[Any]) -> None:
        regression = LogisticRegression(max_iter=200).fit(features[0], labels[0])
        print(
            f"| {side} | {seconds:.1f} s | {regression.score(features[1], labels[1]):.2%} |",
            flush=True,
        )

    print("| Side | Fit | Accuracy |\n|---|---|---|")
    frames = [
        cached(pd.DataFrame({"features": list(part), "row": range(len(part))})) for part in pixels
    ]
    RestrictedBoltzmannMachine(HIDDEN, maxIter=1).fit(frames[1])
    started = time.perf_counter()
    model = RestrictedBoltzmannMachine(HIDDEN).fit(frames[0])
    seconds = time.perf_counter() - started
    hidden = vector_to_array(col("hidden"), "float32").alias("hidden")
    scored: list[Any] = [model.transform(part).select("row", hidden).toPandas() for part in frames]
    report("Firesteel", seconds, [np.stack(part.sort_values("row").hidden) for part in scored])
    for settings in PEER_SETTINGS:
        started = time.perf_counter()
        peer = BernoulliRBM(HIDDEN, random_state=0, **settings).fit(pixels[0])
        report(
            f"BernoulliRBM, {settings}",
            time.perf_counter() - started,
            [peer.transform(part) for part in pixels],
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
