"""Times one fit from PySpark and the same fit from Scala, in turns.

Usage: python_against_scala.py FASHION_MNIST EXAMPLES_JAR

Both sides share a JVM and its cached rows, so they differ only in how `fit` is called.
"""

import statistics
import sys
import time
from collections.abc import Callable

from common.sessions import fashion_mnist_vectors, start_session
from firesteel.ml import MultilayerPerceptronClassifier

TURNS = 7


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


if __name__ == "__main__":
    start_session("4g", sys.argv[2])
    train = fashion_mnist_vectors(sys.argv[1]).cache()
    in_python = MultilayerPerceptronClassifier(
        layers=[784, 300, 100, 10], activation="relu", solver="adam", maxIter=5
    )
    in_scala = in_python._to_java()
    turns = [
        (seconds(lambda: in_python.fit(train)), seconds(lambda: in_scala.fit(train._jdf)))
        for _ in range(TURNS + 2)
    ][2:]
    python, scala = (statistics.median(side) for side in zip(*turns, strict=True))
    print(
        f"Python {python:.2f} s, Scala {scala:.2f} s: {python / scala - 1:+.1%}, medians of {TURNS}"
    )
