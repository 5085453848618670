"""MLflow logs the stages' params, and its models load in a process that knows nothing of them."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pytest
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit

import firesteel
from conftest import column, run_python, samples
from firesteel import ml, nn

pytestmark = pytest.mark.classic("MLflow's own support for Spark ML needs a classic session")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_DFS_TMP", str(tmp_path / "staging"))
    yield
    mlflow.pyspark.ml.autolog(disable=True)


@pytest.mark.slow
def test_a_logged_model_loads_in_a_plain_process(blobs, manual):
    log, load = samples("docs/mlflow.md", "python", manual)
    names = {"train": blobs}
    exec(log, names)
    run = mlflow.get_run(names["run"].info.run_id)
    assert run.info.status == "FINISHED"
    assert run.data.params["network"] == repr(names["network"])
    assert (run.data.params["maxIter"], run.data.params["stepSizeFactors"]) == ("5", "{}")

    uri = names["logged"].model_uri
    folder = Path(mlflow.artifacts.download_artifacts(uri))
    assert (
        f"firesteel=={firesteel.__version__}" in (folder / "requirements.txt").read_text().split()
    )
    rows = column(blobs, "features").tolist()
    start = "import json, sys\nuri, rows = sys.argv[1], json.loads(sys.argv[2])\n"
    printed = run_python(start + load + "print(predictions)", uri, json.dumps(rows))
    expected = column(names["model"].transform(blobs), "prediction")
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(json.loads(printed.splitlines()[-1]), expected)


def test_autolog_follows_a_tuner_over_networks(blobs):
    mlflow.pyspark.ml.autolog(log_models=False, log_datasets=False)
    networks = [nn.Linear(3), nn.Sequential(nn.ReLU(), nn.Linear(3))]
    estimator = ml.NetworkClassifier(maxIter=1, stepSizeFactors={"*": 2})
    grid = ParamGridBuilder().addGrid(estimator.network, networks).build()
    evaluator = MulticlassClassificationEvaluator()
    TrainValidationSplit(estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator).fit(
        blobs
    )
    parent = mlflow.last_active_run()
    runs = mlflow.search_runs(output_format="list")
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert {run.data.params.get("network") for run in runs} == {None, *map(repr, networks)}
    best = mlflow.get_run(parent.info.run_id).data.params["best_NetworkClassifier.network"]
    assert best in map(repr, networks)
