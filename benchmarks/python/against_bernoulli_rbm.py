"""Sets a machine's features beside scikit-learn's: against_bernoulli_rbm.py FASHION_MNIST.

Both sides learn 256 features in ten epochs, and logistic regression then learns from those.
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

from firesteel.ml import RestrictedBoltzmannMachine
from published_data import idx_values
from sessions import cached, start_session

HIDDEN = 256
PEER_SETTINGS = [
    {"batch_size": 10, "learning_rate": 0.01},
    {"batch_size": 64, "learning_rate": 0.05},
]


def main(folder: str) -> None:
    start_session()
    splits = ("train", "t10k")
    pixels = [
        idx_values(Path(folder), f"{own}-images*", 16).reshape(-1, 784) / np.float32(255)
        for own in splits
    ]
    labels = [idx_values(Path(folder), f"{own}-labels*", 8) for own in splits]

    def report(side: str, seconds: float, features: list[Any]) -> None:
        regression = LogisticRegression(max_iter=200).fit(features[0], labels[0])
        print(
            f"| {side} | {seconds:.1f} s | {regression.score(features[1], labels[1]):.2%} |",
            flush=True,
        )

    print("| Side | Fit | Accuracy |\n|---|---|---|")
    frames = [
        cached(pd.DataFrame({"features": list(own), "row": range(len(own))})) for own in pixels
    ]
    RestrictedBoltzmannMachine(HIDDEN, maxIter=1).fit(frames[1])
    started = time.perf_counter()
    model = RestrictedBoltzmannMachine(HIDDEN).fit(frames[0])
    seconds = time.perf_counter() - started
    hidden = vector_to_array(col("hidden"), "float32").alias("hidden")
    scored: list[Any] = [model.transform(own).select("row", hidden).toPandas() for own in frames]
    report("Firesteel", seconds, [np.stack(own.sort_values("row").hidden) for own in scored])
    for settings in PEER_SETTINGS:
        started = time.perf_counter()
        peer = BernoulliRBM(HIDDEN, random_state=0, **settings).fit(pixels[0])
        report(
            f"BernoulliRBM, {settings}",
            time.perf_counter() - started,
            [peer.transform(own) for own in pixels],
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
