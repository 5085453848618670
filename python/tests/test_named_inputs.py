"""A model that reads several columns can be fitted, saved, tuned and resumed like any other."""

import numpy as np
import pytest
from IPython.lib.pretty import pretty
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.tuning import (
    ParamGridBuilder,
    TrainValidationSplit,
    TrainValidationSplitModel,
)

from conftest import column
from firesteel import ml, nn
from firesteel.nn import Graph


def towers():
    user = Graph.inputNamed("user").into(nn.Embedding(6, 4).named("users"))
    tags = Graph.inputNamed("tags").into(nn.EmbeddingBag(9, 4, paddingIndex=8).named("bag"))
    price = Graph.inputNamed("price").into(nn.Linear(4))
    return Graph(Graph.product(user, Graph.sum(tags, price)).into(nn.Linear(1)))


def classifier(**params):
    defaults = {"network": towers(), "inputShapes": {"price": [2]}, "loss": "binaryCrossEntropy"}
    return ml.NetworkClassifier(
        **defaults | {"maxIter": 8, "batchSize": 8, "stepSize": 0.05} | params
    )


@pytest.fixture(scope="module")
def clicks(spark):
    """A user likes the tags of their own parity, which neither tower can tell alone."""
    return (
        spark.range(144, numPartitions=1)
        .selectExpr("id % 6 as user", "id div 6 % 8 as tag", "id")
        .selectExpr(
            "user",
            "array_repeat(tag, int(id % 5 + 1)) as tags",
            "array(double(id % 7 / 70), double(id % 11 / 110)) as price",
            "double(user % 2 = tag % 2) as label",
        )
        .localCheckpoint()
    )


@pytest.fixture(scope="module")
def model(clicks):
    return classifier().fit(clicks)


def assert_same_scores(actual, expected, data):
    scores = (column(each.transform(data), "rawPrediction") for each in (actual, expected))
    np.testing.assert_array_equal(*scores)


def test_the_model_learns_from_the_columns_that_its_inputs_name(model, clicks):
    assert model.numClasses == 2 and model.evaluate(clicks).accuracy > 0.95
    assert sorted(model.getInputCols()) == ["price", "tags", "user"]


def test_a_model_records_the_input_shapes_that_fit_inferred(spark, clicks, model, tmp_path):
    rows = spark.range(8, numPartitions=1).selectExpr(
        "array(id / 8, 1d) as a", "array(1d, id / 4, 2d) as b", "double(id % 2) as label"
    )
    joined = Graph.concat(Graph.inputNamed("a"), Graph.inputNamed("b"))
    network = Graph(joined.into(nn.Linear(1)))
    inferred, explicit = (
        ml.NetworkRegressor(network=network, inputShapes=shapes, maxIter=1, seed=1).fit(rows)
        for shapes in ({"a": [2]}, {"a": [2], "b": [3]})
    )
    assert inferred.getInputShapes() == {"a": [2], "b": [3]}
    scores = (column(each.transform(rows), "prediction") for each in (inferred, explicit))
    np.testing.assert_array_equal(*scores)

    model.saveWeights(tmp_path / "weights")
    from_weights = classifier().toModel(tmp_path / "weights")
    assert from_weights.getInputShapes() == {"price": [2], "user": [1]}
    assert_same_scores(from_weights, model, clicks)


def test_the_network_comes_back_from_the_jvm_and_displays_as_a_table(model):
    assert model.getNetwork() == towers()
    assert not model.isDefined(model.inputShape)
    assert pretty(model.getNetwork()) == towers().describe({"price": [2]})
    assert towers().describe({"price": [2]}) != towers().describe({})


def test_the_model_is_saved_and_loaded_in_a_pipeline(model, clicks, tmp_path):
    Pipeline(stages=[classifier()]).save(str(tmp_path / "pipeline"))
    Pipeline.load(str(tmp_path / "pipeline")).fit(clicks).save(str(tmp_path / "model"))
    (loaded,) = PipelineModel.load(str(tmp_path / "model")).stages
    assert (loaded.getNetwork(), loaded.getInputShapes()["price"]) == (towers(), [2])
    assert_same_scores(loaded, model, clicks)


def test_weights_become_a_model_without_a_fit(model, clicks, tmp_path):
    model.saveWeights(tmp_path / "weights.safetensors")
    model.save(str(tmp_path / "model"))
    for path in (tmp_path / "weights.safetensors", str(tmp_path / "model")):
        from_weights = classifier(predictionCol="liked").toModel(path)
        assert type(from_weights) is ml.NetworkClassificationModel and not from_weights.hasSummary
        assert from_weights.getPredictionCol() == "liked"
        assert_same_scores(from_weights, model, clicks)


def test_a_tuner_prefers_the_step_size_factors_that_let_the_embeddings_learn(clicks, tmp_path):
    estimator = classifier()
    factors = [{"users": 1e-6, "bag": 1e-6}, {"users": 2}]
    tuner = TrainValidationSplit(
        estimator=estimator,
        estimatorParamMaps=ParamGridBuilder().addGrid(estimator.stepSizeFactors, factors).build(),
        evaluator=BinaryClassificationEvaluator(),
        seed=1,
    )
    tuner.fit(clicks).save(str(tmp_path / "tuned"))
    tuned = TrainValidationSplitModel.load(str(tmp_path / "tuned"))
    assert tuned.bestModel.getStepSizeFactors() == {"users": 2.0}
    assert tuned.validationMetrics[0] < tuned.validationMetrics[1]


def test_a_fit_resumes_from_its_checkpoint(model, clicks, tmp_path):
    estimator = classifier(checkpointPath=str(tmp_path / "checkpoint"), maxIter=3)
    estimator.fit(clicks)
    assert_same_scores(estimator.setMaxIter(8).fit(clicks), model, clicks)
    with pytest.raises(Exception, match="stepSizeFactors"):
        estimator.setStepSizeFactors({"users": 2}).fit(clicks)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("user", "4321", "4321"), ("user", "-4321", "-4321"), ("tags", "array(1, 4321)", "4321")],
)
def test_an_id_out_of_range_names_its_column_and_value(model, clicks, name, value, message):
    others = [other for other in clicks.columns if other != name]
    wrong = clicks.selectExpr(*others, f"{value} as {name}")
    for run in (classifier().fit, lambda data: model.transform(data).collect()):
        with pytest.raises(Exception) as caught:
            run(wrong)
        assert any(name in line and message in line for line in str(caught.value).splitlines())
