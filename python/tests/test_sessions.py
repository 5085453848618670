"""A session that cannot run the stages says what to add."""

from pathlib import Path

import pytest

import firesteel
from conftest import run_python

ATTEMPTS = """
import sys
from pyspark.sql import SparkSession
from firesteel import ml, models

def attempt():
    for call in (ml.NetworkClassifier, models.lenet, lambda: ml.NetworkRegressionModel.load("x")):
        try:
            call()
        except RuntimeError as error:
            print(error)

attempt()
builder = SparkSession.builder.master("local").config("spark.ui.enabled", "false")
builder.config("spark.jars", sys.argv[1]).getOrCreate()
attempt()
"""


# It starts two more JVMs, and needs the jar for Spark 3.5, which `make test` does not build.
@pytest.mark.slow
@pytest.mark.parametrize("wrong", [False, True])
def test_a_missing_or_wrong_jar(wrong):
    right = Path(firesteel.jar_path())
    (other,) = set(right.parent.glob("*.jar")) - {right}
    lines = run_python(ATTEMPTS, other if wrong else "").splitlines()
    cause = (
        "This session has the jar of Firesteel 0.1.0 for Spark"
        if wrong
        else "This Spark session has no Firesteel jar"
    )
    assert [line.startswith("There is no Spark session") for line in lines[:3]] == [True] * 3
    assert [line.startswith(cause) for line in lines[3:]] == [True] * 3
    assert all(
        'config("spark.jars", firesteel.jar_path())' in line and f"--jars {right}" in line
        for line in lines
    )
