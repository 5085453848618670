"""A loss from a user's own jar, named with JvmLoss."""

import shutil
import subprocess
from pathlib import Path

import pyspark
import pytest

import firesteel
from conftest import run_python
from firesteel import ml, nn

# Java, because building Firesteel needs a JDK, but puts no Scala compiler on the path.
PINBALL = """
public final class Pinball implements firesteel.nn.Loss {
  private final double level;
  public Pinball(double level) { this.level = level; }
  public double level() { return level; }

  public double value(double[] output, double[] target) {
    return gradient(output, target)[0] * (output[0] - target[0]);
  }

  public double[] gradient(double[] output, double[] target) {
    return new double[] {output[0] > target[0] ? 1 - level : -level};
  }
}
"""

PROGRAM = """
import sys
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit
from pyspark.sql import SparkSession
from firesteel import ml, nn

jars, folder = sys.argv[1:]
settings = {"spark.jars": jars, "spark.ui.enabled": "false"}
spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
rows = spark.range(101).selectExpr("array(1d) features", "id / 100 label")
loss = nn.JvmLoss("Pinball", level=0.9)
regressor = ml.NetworkRegressor(network=nn.Linear(1), customLoss=loss, solver="l-bfgs", maxIter=8)

regressor.fit(rows).save(f"{folder}/model")
model = ml.NetworkRegressionModel.load(f"{folder}/model")
assert abs(model.predict([1.0]) - 0.9) < 0.02, model.predict([1.0])
assert repr(model.getCustomLoss()) == "JvmLoss('Pinball', level=0.9)"

losses = [loss, nn.JvmLoss("Pinball", level=0.5)]
grid = ParamGridBuilder().addGrid(regressor.customLoss, losses).build()
evaluator = RegressionEvaluator()
tuner = TrainValidationSplit(estimator=regressor, estimatorParamMaps=grid, evaluator=evaluator)
tuner.setSeed(1).save(f"{folder}/tuner")
best = TrainValidationSplit.load(f"{folder}/tuner").fit(rows).bestModel
assert best.getCustomLoss() == losses[1]
"""


def test_a_loss_from_a_jar_trains_saves_and_is_tuned(tmp_path):
    (tmp_path / "Pinball.java").write_text(PINBALL)
    class_path = f"{firesteel.jar_path()}:{Path(pyspark.__file__).parent}/jars/*"
    options = ["-parameters", "-proc:none", "-cp", class_path, "-d", tmp_path / "classes"]
    subprocess.run(["javac", *options, tmp_path / "Pinball.java"], check=True)
    jar = Path(shutil.make_archive(tmp_path / "loss", "zip", tmp_path / "classes"))
    run_python(PROGRAM, f"{firesteel.jar_path()},{jar.rename(jar.with_suffix('.jar'))}", tmp_path)


def test_a_missing_class_and_a_python_function_are_refused(spark, blobs):
    classifier = ml.NetworkClassifier(network=nn.Linear(3))
    with pytest.raises(Exception, match=r"loss 'com\.example\.Gone', which is not on the class"):
        classifier.setCustomLoss(nn.JvmLoss("com.example.Gone", gamma=2)).fit(blobs)
    with pytest.raises(TypeError, match="JvmLoss"):
        classifier.setCustomLoss(abs)
