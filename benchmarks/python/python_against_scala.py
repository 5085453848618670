"""Times one fit from PySpark and the same fit from Scala, in turns.

Usage: python_against_scala.py FASHION_MNIST EXAMPLES_JAR

Both sides share a JVM and its cached rows, so they differ only in how `fit` is called.
"""

import statistics
import sys
from functools import partial

from common.sessions import fashion_mnist_vectors, start_session
from firesteel.ml import MultilayerPerceptronClassifier
from stopwatch import timed

TURNS = 7
WARM_UP_TURNS = 2


if __name__ == "__main__":
    start_session("4g", sys.argv[2])
    train = fashion_mnist_vectors(sys.argv[1]).cache()
    in_python = MultilayerPerceptronClassifier(
        layers=[784, 300, 100, 10], activation="relu", solver="adam", maxIter=5
    )
    in_scala = in_python._to_java()
    sides = (partial(in_python.fit, train), partial(in_scala.fit, train._jdf))
    turns = [[timed(side)[0] for side in sides] for _ in range(WARM_UP_TURNS + TURNS)]
    python, scala = (statistics.median(side) for side in zip(*turns[WARM_UP_TURNS:], strict=True))
    print(
        f"Python {python:.2f} s, Scala {scala:.2f} s: {python / scala - 1:+.1%}, medians of {TURNS}"
    )
