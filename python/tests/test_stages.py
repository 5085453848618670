"""The stages behave as PySpark's own do."""

import numpy as np
import pytest
from PIL import Image
from pyspark.errors import IllegalArgumentException
from pyspark.ml import Pipeline, PipelineModel, Transformer
from pyspark.ml import classification as theirs
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import StandardScaler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

from conftest import column, saved_value
from firesteel import ml, nn

NETWORK = nn.Sequential(nn.Linear(8).named("é"), nn.BatchNorm(), nn.ReLU(), nn.Linear(3))


def quick(**params):
    return ml.NetworkClassifier(
        **{"network": NETWORK, "maxIter": 2, "batchSize": 16, "stepSize": 0.02} | params
    )


def test_the_drop_in_gives_sparks_model(blobs, tmp_path):
    params = {"layers": [6, 5, 3], "maxIter": 5, "seed": 2**40, "thresholds": [0.2, 0.3, 0.5]}
    expected = theirs.MultilayerPerceptronClassifier()._set(**params).fit(blobs)
    model = ml.MultilayerPerceptronClassifier(precision="double", **params).fit(blobs)
    np.testing.assert_allclose(model.weights, expected.weights, atol=1e-9)
    assert model.summary().accuracy == model.summary.accuracy == expected.summary().accuracy
    assert model.summary().objectiveHistory == pytest.approx(expected.summary().objectiveHistory)
    assert model.evaluate(blobs).weightedFMeasure() == expected.evaluate(blobs).weightedFMeasure()
    row = Vectors.dense(1, 0, 0, 2, 0, 0)
    np.testing.assert_allclose(model.predictProbability(row), expected.predictProbability(row))
    assert (model.predict(row), model.numClasses, model.getLayers()) == (0, 3, [6, 5, 3])

    expected.save(str(tmp_path / "theirs"))
    kind = ml.MultilayerPerceptronClassificationModel
    for converted in (
        kind.load(str(tmp_path / "theirs")),
        kind.fromSpark(expected),
        model.toSpark(),
    ):
        assert (
            column(converted.transform(blobs), "prediction")
            == column(expected.transform(blobs), "prediction")
        ).all()
        assert converted.getThresholds() == params["thresholds"]
    assert type(model.toSpark()) is theirs.MultilayerPerceptronClassificationModel


def test_params_are_set_copied_explained_and_cleared(blobs, tmp_path):
    estimator = quick().setFrozen(("é",)).setStepSize(1).setParams(inputShape=np.array([6]))
    assert (estimator.getFrozen(), estimator.getStepSize(), estimator.getSolver()) == (
        ["é"],
        1.0,
        "adam",
    )
    assert estimator.explainParam("patience").startswith("patience: Early stopping")
    assert estimator.copy({estimator.maxIter: 7}).getMaxIter() == 7 and estimator.getMaxIter() == 2
    estimator.clear(estimator.stepSize)
    assert estimator.getStepSize() == 0.001 and estimator.setSolver("sgd").getStepSize() == 0.03
    assert estimator.copy({estimator.solver: "adam"}).getStepSize() == 0.001
    model = estimator.setWeightCol(None).fit(blobs, {estimator.regParam: 1})
    assert (model.getRegParam(), model.getNetwork(), model.uid) == (1.0, NETWORK, estimator.uid)
    assert len(column(model.setOutputLayer("é").transform(blobs), "activations")[0]) == 8
    assert quick(inputShape=None).fit(blobs).numFeatures == 6
    assert quick(inputShape=[5]).copy().setInputShape(None).fit(blobs).numFeatures == 6
    assert saved_value(estimator, "stepSize", tmp_path) == model.getStepSize() == 0.03
    assert model.hasSummary and not model.copy().hasSummary


def test_the_params_of_adam_and_of_the_loss_reach_the_fit(blobs):
    plain = column(quick().fit(blobs).transform(blobs), "rawPrediction")
    changes = {
        "beta1": 0.5,
        "beta2": 0.5,
        "epsilon": 0.1,
        "labelSmoothing": 0.3,
        "classWeights": [1.0, 5.0, 1.0],
    }
    for name, value in changes.items():
        model = quick(**{name: value}).fit(blobs)
        assert model.getOrDefault(name) == value
        assert np.abs(column(model.transform(blobs), "rawPrediction") - plain).max() > 1e-3, name


def test_mistakes_are_named(blobs):
    with pytest.raises(TypeError, match="no param 'epochs'"):
        ml.NetworkClassifier(epochs=3)
    with pytest.raises(TypeError, match=r"module of firesteel\.nn"):
        ml.NetworkClassifier(network=[nn.ReLU()])
    assert nn.Conv2d(3.0, np.array([1, 2])) == nn.Conv2d(3, (1, 2))
    with pytest.raises(TypeError, match=r"2\.5"):
        nn.Linear(2.5)
    with pytest.raises(IllegalArgumentException, match="Linear needs outputs above 0"):
        quick(network=nn.Linear(0)).fit(blobs)
    with pytest.raises(IllegalArgumentException, match="adam or sgd"):
        quick(solver="l-bfgs").fit(blobs)
    with pytest.raises(IllegalArgumentException, match="solver given invalid value newton"):
        quick(solver="newton").fit(blobs)
    with pytest.raises(ValueError, match="mode must be one of"):
        nn.EmbeddingBag(5, 2, mode="min")
    with pytest.raises(RuntimeError, match="No training summary"):
        quick().fit(blobs).copy().summary()


def test_regressors_learn_numbers_and_their_own_input(blobs):
    model = ml.MultilayerPerceptronRegressor(layers=[6, 1], maxIter=20, precision="double").fit(
        blobs
    )
    x = np.c_[column(blobs, "features"), np.ones(120)]
    best, (squares,), *_ = np.linalg.lstsq(x, column(blobs, "label"), rcond=None)
    np.testing.assert_allclose(model.weights, best, atol=1e-4)
    assert model.summary.meanSquaredError == pytest.approx(squares / 120)
    assert model.summary.totalIterations == len(model.summary.objectiveHistory) - 1
    copier = ml.NetworkRegressor(
        network=nn.Linear(6), labelCol="features", solver="l-bfgs", maxIter=25
    ).fit(blobs)
    np.testing.assert_allclose(copier.predictVector(Vectors.dense(x[0, :6])), x[0, :6], atol=0.01)
    assert copier.numOutputs == 6 and copier.evaluate(blobs).r2 > 0.999


@pytest.mark.classic("it calls Scala's Pipeline")
def test_a_pipeline_saved_here_loads_in_scala_and_back(spark, blobs, tmp_path):
    scaler = StandardScaler(inputCol="features", outputCol="scaled")
    pipeline = Pipeline(stages=[scaler, quick(featuresCol="scaled", channelMean=[0.5])])
    pipeline.save(str(tmp_path / "from python"))
    scala = spark._jvm.org.apache.spark.ml.Pipeline.load(str(tmp_path / "from python"))
    scala.fit(blobs._jdf).save(str(tmp_path / "from scala"))
    loaded = PipelineModel.load(str(tmp_path / "from scala"))
    expected = Pipeline.load(str(tmp_path / "from python")).fit(blobs)
    assert (
        column(loaded.transform(blobs), "probability")
        == column(expected.transform(blobs), "probability")
    ).all()
    assert (loaded.stages[1].getNetwork(), loaded.stages[1].getChannelMean()) == (NETWORK, [0.5])


class Unchanged(Transformer, DefaultParamsReadable, DefaultParamsWritable):
    def _transform(self, dataset):
        return dataset


def test_every_stage_is_saved_beside_a_python_one(blobs, tmp_path):
    stages = [
        Unchanged(),
        quick(probabilityCol="", rawPredictionCol=""),
        ml.MultilayerPerceptronClassifier(layers=[6, 3], maxIter=1, predictionCol="b"),
        ml.MultilayerPerceptronRegressor(
            layers=[6, 1], maxIter=1, predictionCol="c", initialWeights=Vectors.dense([0.5] * 7)
        ),
        ml.NetworkRegressor(network=nn.Linear(1), maxIter=1, predictionCol="d"),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "stages"))
    model = Pipeline.load(str(tmp_path / "stages")).fit(blobs)
    model.save(str(tmp_path / "model"))
    assert (
        PipelineModel.load(str(tmp_path / "model")).transform(blobs).collect()
        == model.transform(blobs).collect()
    )


def test_a_cross_validator_tunes_the_network(blobs, tmp_path):
    estimator, useless = quick(), nn.Sequential(nn.Dropout(1.0), nn.Linear(3))
    grid = ParamGridBuilder().addGrid(estimator.network, [useless, NETWORK]).build()
    tuner = CrossValidator(
        estimator=Pipeline(stages=[estimator]),
        estimatorParamMaps=grid,
        evaluator=MulticlassClassificationEvaluator(),
        numFolds=2,
        parallelism=2,
        seed=1,
    )
    tuner.fit(blobs).save(str(tmp_path / "tuned"))
    tuned = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert tuned.bestModel.stages[0].getNetwork() == NETWORK
    candidates = map(tuned.getEstimator().copy, tuned.getEstimatorParamMaps())
    assert [candidate.getStages()[0].getNetwork() for candidate in candidates] == [useless, NETWORK]


def test_one_vs_rest_takes_the_drop_in(blobs):
    binary = ml.MultilayerPerceptronClassifier(layers=[6, 2], maxIter=5)
    scored = theirs.OneVsRest(classifier=binary).fit(blobs).transform(blobs)
    assert MulticlassClassificationEvaluator().evaluate(scored) > 0.9


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("L", "png"),
        ("LA", "png"),
        ("1", "png"),
        ("P", "gif"),
        ("RGBA", "png"),
        ("RGB", "jpg"),
        ("L", "jpg"),
    ],
)
def test_images_have_pillows_pixels(spark, tmp_path, mode, suffix):
    ramp = np.add.outer(np.add.outer(np.arange(20), np.arange(30)), [0, 40, 80, 120]) + 20
    Image.fromarray(ramp.astype(np.uint8)).convert("RGB" if mode == "P" else "RGBA").convert(
        mode
    ).save(tmp_path / f"a.{suffix}")
    expected = Image.open(tmp_path / f"a.{suffix}").convert("RGB").resize((9, 7), Image.BILINEAR)
    files = spark.read.format("binaryFile").load(str(tmp_path))
    mirror = ml.NetworkRegressor(
        network=nn.Flatten(),
        featuresCol="content",
        labelCol="content",
        inputShape=[3, 7, 9],
        resize="stretch",
        maxIter=0,
    )
    seen = column(mirror.fit(files).transform(files), "prediction").reshape(3, 7, 9)
    np.testing.assert_allclose(255 * seen.transpose(1, 2, 0), expected, atol=2)
