"""What is particular to Spark Connect. Under --connect, the other tests use it too."""

import gc
import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from pyspark.errors import IllegalArgumentException
from pyspark.ml import classification as theirs

from conftest import column, run_python, samples
from firesteel import _connect, _jar, ml, nn

pytestmark = pytest.mark.connect

START = """
import json, shutil, sys
# What the package pyspark-client lacks.
sys.modules["py4j"] = sys.modules["pyspark.core"] = None
assert shutil.which("java") is None
from pyspark.sql import SparkSession
url, folder = sys.argv[1:]
spark = SparkSession.builder.remote(url).getOrCreate()
train = spark.read.parquet(f"file:{folder}/train")
"""

# From Spark 4.1, no model then stays in memory between two requests.
OFFLOAD = """
spark.conf.set("spark.connect.session.connectML.mlCache.memoryControl.maxInMemorySize", "1024")
spark.conf.set("fs.defaultFS", "absent:///")
folder = "file:" + folder
"""

AFTER_OURS = """
import pyspark
loaded = PipelineModel.load(folder + "/pipeline")
print(json.dumps({
    "accuracy": model.summary.accuracy,
    "losses": [row.loss for row in model.summary.history.collect()],
    "raw": [list(row.rawPrediction) for row in loaded.transform(train).collect()],
    "held": [] if pyspark.__version__ < "4.1" else spark.client._get_ml_cache_info(),
}))
"""

AFTER_SPARKS = """
from pyspark.ml.classification import MultilayerPerceptronClassificationModel as Model
assert type(model) is Model and "firesteel" not in sys.modules
model.save(folder + "/model")
classifier.save(folder + "/classifier")
loaded, summary = Model.load(folder + "/model"), model.summary()
results = {
    "weights": list(model.weights),
    "loaded": list(loaded.weights),
    "layers": MultilayerPerceptronClassifier.load(folder + "/classifier").getLayers(),
    "predictions": [row.prediction for row in loaded.transform(train).collect()],
    "summary": [summary.accuracy, model.evaluate(train).accuracy, *summary.objectiveHistory],
}
spark.conf.set("spark.firesteel.precision", "double")
results["double"] = list(classifier.fit(train).weights)
print(json.dumps(results))
"""


@pytest.fixture
def train(spark, blobs, tmp_path):
    blobs.coalesce(1).write.parquet(str(tmp_path / "train"))
    return spark.read.parquet(str(tmp_path / "train"))


def in_a_client_without_java(code, server, folder):
    printed = run_python(START + code, server, folder, PATH="", JAVA_HOME="/absent")
    return json.loads(printed.splitlines()[-1])


def test_a_client_needs_no_jvm_and_a_model_outlives_offloading(server, train, tmp_path, manual):
    sample, _ = samples("docs/spark-connect.md", "python", manual)
    remote = in_a_client_without_java(OFFLOAD + sample + AFTER_OURS, server, tmp_path)
    network = nn.Sequential(nn.Linear(8), nn.ReLU(), nn.Linear(3))
    model = ml.NetworkClassifier(network=network, maxIter=5).fit(train)
    assert remote["held"] == []
    assert remote["accuracy"] == model.summary.accuracy
    assert remote["losses"] == model.summary.objectiveHistory[1:]
    np.testing.assert_array_equal(remote["raw"], column(model.transform(train), "rawPrediction"))


def test_sparks_own_class_trains_on_our_kernels(server, train, tmp_path, manual):
    _, sample = samples("docs/spark-connect.md", "python", manual)
    remote = in_a_client_without_java(sample + AFTER_SPARKS, server, tmp_path)
    saved = theirs.MultilayerPerceptronClassifier.load(str(tmp_path / "classifier"))
    params = {"layers": remote["layers"], "seed": saved.getSeed(), "maxIter": saved.getMaxIter()}
    ours, sparks = ml.MultilayerPerceptronClassifier(**params).fit(train), saved.fit(train)
    # Only our kernels give these very bits, which Spark's arithmetic in double does not.
    assert remote["weights"] == remote["loaded"] == list(ours.weights) != list(sparks.weights)
    np.testing.assert_allclose(remote["double"], sparks.weights, atol=1e-7)
    assert remote["predictions"] == list(column(ours.transform(train), "prediction"))
    assert remote["summary"] == [ours.summary.accuracy] * 2 + ours.summary.objectiveHistory
    loaded = theirs.MultilayerPerceptronClassificationModel.load(str(tmp_path / "model"))
    assert list(loaded.weights) == remote["weights"]


def test_the_server_keeps_a_model_while_anything_refers_to_it(blobs):
    estimator = ml.MultilayerPerceptronClassifier(layers=[6, 3], maxIter=1)
    model = estimator.fit(blobs)
    name, scored = model._remote.model_ref.ref, model.copy().transform(blobs).select("prediction")
    del model
    gc.collect()
    estimator.fit(blobs)
    assert len(scored.collect()) == 120
    del scored
    gc.collect()
    estimator.fit(blobs)
    with pytest.raises(Exception, match="CACHE_INVALID"):
        _connect.ask({"action": "facts"}, _connect.ModelRef(blobs.sparkSession, name))


def test_an_interrupt_ends_the_fit_in_the_server(spark, blobs, monkeypatch):
    fits, make_model = [], _connect.make_model

    def noting(request, rows):
        fits.append(request["fit"])
        return make_model(request, rows)

    def is_running():
        return fits and _connect.ask({"action": "progress", "fit": fits[0], "reportsSeen": 0})

    def interrupt_once_running():
        while not is_running():
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(_connect, "make_model", noting)
    threading.Thread(target=interrupt_once_running, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        ml.NetworkClassifier(network=nn.Linear(3), maxIter=10**6).fit(blobs)
    for _ in range(200):
        if not is_running():
            return
        time.sleep(0.1)
    pytest.fail("The fit is still running.")


def test_a_reply_of_many_pieces_arrives_whole(blobs):
    weights = np.random.default_rng(1).normal(size=7 * 20000 + 20001 * 3)
    estimator = ml.MultilayerPerceptronClassifier(
        layers=[6, 20000, 3], initialWeights=weights, precision="double", solver="gd", maxIter=0
    )
    np.testing.assert_array_equal(estimator.fit(blobs.limit(1)).weights.toArray(), weights)


def test_what_the_server_cannot_do_is_refused_with_the_cause(blobs, monkeypatch):
    estimator = ml.NetworkClassifier(network=nn.Linear(3), maxIter=0)
    with pytest.raises(IllegalArgumentException, match="does not offer getClass"):
        estimator.fit(blobs)._call_java("getClass")
    with pytest.raises(IllegalArgumentException, match=f"maxIter cannot be as large as {2**32}"):
        estimator.setMaxIter(2**32).fit(blobs)
    with pytest.raises(RuntimeError, match="classic session"):
        estimator._to_java()
    with monkeypatch.context() as patch:
        patch.setattr(_jar, "VERSION", "9.9")
        with pytest.raises(IllegalArgumentException, match=r"client has 9\.9"):
            nn.ReLU().describe([1])
    monkeypatch.setattr(_connect, "_PACKAGE", "absent")
    for call in (lambda: nn.ReLU().describe([1]), lambda: estimator.fit(blobs)):
        with pytest.raises(RuntimeError, match=r"lacks the jar.*--jars"):
            call()
