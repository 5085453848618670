"""Tuners such as ``CrossValidator`` save and load a grid over any of Firesteel's params."""

import copy
import math
import pickle

import pytest
from pyspark.ml import Pipeline, Transformer
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

from firesteel import ml, nn

NETWORKS = [
    nn.Sequential(nn.Linear(3).named("é")),
    nn.Graph(nn.Graph.inputNamed("a").into(nn.Embedding(4, 3, paddingIndex=0).on("mkl"))),
]


class PythonOnlyStage(Transformer, DefaultParamsReadable, DefaultParamsWritable):
    """With this in its pipeline, a tuner is saved by Python and not by the JVM."""

    def _transform(self, dataset):
        return dataset


def network_grid(estimator, folder):
    return (
        ParamGridBuilder()
        .addGrid(estimator.network, NETWORKS)
        .addGrid(estimator.weightDecayFactors, [{}, {"é": 0.5}])
        .baseOn(
            {
                estimator.inputShapes: {"a": (2, 3)},
                estimator.inputShape: (6,),
                estimator.frozen: ["é"],
                estimator.thresholds: [0.5, 0.25, 0.25],
                estimator.maxGradNorm: math.inf,
                estimator.seed: 2**40,
                estimator.checkpointPath: folder,
            }
        )
        .build()
    )


def make_tuner(tuner_class, estimator, grid):
    evaluator = MulticlassClassificationEvaluator()
    return tuner_class(estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator)


@pytest.mark.parametrize(
    ("tuner_class", "other_stages"),
    [(CrossValidator, None), (TrainValidationSplit, []), (CrossValidator, [PythonOnlyStage()])],
    ids=["alone", "in a pipeline", "beside a Python stage"],
)
def test_a_saved_grid_loads_unchanged(spark, tmp_path, tuner_class, other_stages):
    network, perceptron = ml.NetworkClassifier(), ml.MultilayerPerceptronRegressor()
    grid, estimator = network_grid(network, tmp_path), network
    if other_stages is not None:
        estimator = Pipeline(stages=[*other_stages, network, perceptron])
        vectors = [Vectors.dense(1, 2), Vectors.sparse(2, {1: 3})]
        grid += [
            {perceptron.initialWeights: vector, perceptron.layers: [1, 1]} for vector in vectors
        ]
    make_tuner(tuner_class, estimator, grid).save(str(tmp_path / "tuner"))

    loaded = tuner_class.load(str(tmp_path / "tuner")).getEstimatorParamMaps()
    assert loaded == grid
    first = loaded[0][network.network]
    assert isinstance(first, nn.Sequential) and repr(first) == repr(NETWORKS[0])
    assert first.describe([6]) == NETWORKS[0].describe([6]) and hash(first) == hash(NETWORKS[0])
    assert type(network.copy(loaded[0]).getNetwork()) is nn.Sequential
    if other_stages is not None:
        assert perceptron.copy(loaded[-1]).getInitialWeights() == Vectors.dense(0, 3)


def test_a_tuner_within_a_pipeline_keeps_its_grid(spark, tmp_path):
    estimator = ml.NetworkClassifier()
    grid = network_grid(estimator, tmp_path)
    Pipeline(stages=[make_tuner(CrossValidator, estimator, grid)]).save(str(tmp_path / "pipeline"))
    (loaded,) = Pipeline.load(str(tmp_path / "pipeline")).getStages()
    assert loaded.getEstimatorParamMaps() == grid


def test_a_network_from_a_grid_can_be_pickled_copied_and_renamed(spark):
    estimator = ml.NetworkClassifier()
    tuner = make_tuner(CrossValidator, estimator, [{estimator.network: NETWORKS[0]}])
    network = tuner.getEstimatorParamMaps()[0][estimator.network]
    assert pickle.loads(pickle.dumps(network)) == copy.deepcopy(network) == NETWORKS[0]
    assert network.named("other") == NETWORKS[0].named("other") != network
    assert estimator.setNetwork(network.named("other")).getNetwork() == NETWORKS[0].named("other")
