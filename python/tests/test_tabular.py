"""The stages for raw tables."""

import re
from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions as F

from conftest import column
from firesteel.ml import TabularClassifier, TabularRegressor

SMALL = {"ensembleSize": 2, "maxIter": 4}


def noise(stream):
    return f"(pmod(xxhash64(id, {stream}), 1009) / 1009d)"


def table(spark, first, rows):
    return spark.range(first, first + rows, 1, 1).selectExpr(
        f"exp(9 * {noise(1)}) as size",
        f"if({noise(2)} < 0.2, null, {noise(3)}) as `net weight`",
        f"element_at(array('red', 'grün', '', null), int({noise(4)} * 4) + 1) as colour",
        f"int({noise(5)} * if(id < 400, 20, 25)) as shop",
        f"{noise(6)} < 0.5 as prediction_",
        f"timestamp_seconds(1.6e9 + int({noise(7)} * 1e8)) as time",
        f"array({noise(8)}, if(id % 9 = 0, null, {noise(9)}), 1d) as triple",
        "slice(array('x', concat('t', id % 19), null), 1, int(id % 4)) as tags",
        "if(id % 11 = 0, null, slice(array('a', 'b'), 1, int(id % 3))) as marks",
    )


@pytest.fixture(scope="module")
def rows(spark):
    amount = "ln(size) + if(colour <=> 'red', 3, 0)"
    return table(spark, 0, 400).withColumn("label", F.expr(amount)).localCheckpoint()


def test_a_classifier_in_a_pipeline(rows, tmp_path):
    graded = rows.withColumn("label", F.expr("if(label > 5, 'tall', 'short')"))
    Pipeline(stages=[TabularClassifier(**SMALL)]).save(str(tmp_path / "stages"))
    fitted = Pipeline.load(str(tmp_path / "stages")).fit(graded)
    (model,) = fitted.stages
    assert (model.labels, model.numClasses) == (["short", "tall"], 2)
    right = model.transform(graded).filter("predictedLabel = label").count() / 400
    assert model.summary.accuracy == pytest.approx(right) and right > 0.85
    assert model.getInputCols() == rows.columns[:-1] and model.getBatchSize() > 0

    fitted.save(str(tmp_path / "model"))
    scored = PipelineModel.load(str(tmp_path / "model")).transform(graded)
    assert np.array_equal(
        column(scored, "probability"), column(model.transform(graded), "probability")
    )


def test_a_tuned_regressor_ranks_its_columns(rows):
    regressor = TabularRegressor(ensembleSize=2)
    grid = ParamGridBuilder().addGrid(regressor.maxIter, [0, 5]).build()
    tuner = TrainValidationSplit(
        estimator=regressor, estimatorParamMaps=grid, evaluator=RegressionEvaluator()
    )
    tuned = tuner.setCollectSubModels(True).fit(rows)
    assert tuned.subModels[1].getInputCols() == rows.columns[:-1]
    model = tuned.bestModel
    assert model.evaluate(rows).r2 > 0.8
    assert list(column(model.featureImportances(rows), "column")[:2]) == ["size", "colour"]
    (axes,) = model.plotFeatureImportances(rows, maxColumns=2).axes
    assert {label.get_text() for label in axes.get_yticklabels()} == {"size", "colour"}


def test_a_tuners_fold_column_is_no_input(rows):
    regressor = TabularRegressor(ensembleSize=1, maxIter=0)
    tuner = CrossValidator(
        estimator=Pipeline(stages=[regressor]),
        estimatorParamMaps=[{}],
        evaluator=RegressionEvaluator(),
        numFolds=2,
        foldCol="part",
    )
    tuned = tuner.fit(rows.selectExpr("size", "label", "shop % 2 as part"))
    assert tuned.bestModel.stages[0].getInputCols() == ["size"]


def terms(text):
    words = re.findall(r"[^\W_]+", text.lower())
    return list(dict.fromkeys(words + [" ".join(pair) for pair in pairwise(words)]))


def as_onnx_takes_it(rows, source):
    """As the manual says."""
    if source.name == "note":
        bags = [terms(text) for text in column(rows, "note")]
        return np.array([bag + ["␄"] * (9 - len(bag)) for bag in bags], object)
    if source.name == "day":
        return column(rows.selectExpr("double(unix_date(day)) as day"), "day")
    if source.name == "features":
        return column(rows, "features")
    name, is_text = f"`{source.name}`", source.type == "tensor(string)"
    is_list = len(source.shape) == 2
    element = "string" if is_text else "double"
    wanted = f"array<{element}>" if is_list else element
    cells = [row[0] for row in rows.selectExpr(f"cast({name} as {wanted})").collect()]
    if not is_text:
        return np.array(cells, float)
    if not is_list:
        return np.array(["␀" if cell is None else cell for cell in cells], object)
    lists = [
        ["␀" if item is None else item for item in ([None] if cell is None else cell)]
        for cell in cells
    ]
    return np.array([items + ["␄"] * (3 - len(items)) for items in lists], object)


@pytest.mark.parametrize(
    ("stage", "label", "outputs"),
    [
        (TabularClassifier, "label > 5", ["probability"]),
        (TabularClassifier, "1 + 2 * int(label / 4)", ["probability"]),
        (TabularClassifier, "array(label > 5, shop > 9)", ["probability"]),
        (TabularRegressor, "label", ["prediction"]),
        (TabularRegressor, "array(label, 2 * size)", ["prediction", "quantiles"]),
    ],
)
def test_onnx_scores_raw_columns_as_transform_does(spark, rows, tmp_path, stage, label, outputs):
    levels = {"quantileProbabilities": [0.2, 0.25, 0.9]} if "quantiles" in outputs else {}
    estimator = stage(categoricalCols=["shop"], ensembleSize=2, maxIter=2, **levels)
    model = estimator.fit(rows.withColumn("label", F.expr(label)))
    new = table(spark, 400, 60).withColumn("size", F.expr("if(shop = 3, double('inf'), size * 2)"))
    assert list(assert_onnx_agrees(model, new, outputs, tmp_path)) == new.columns


def assert_onnx_agrees(model, rows, outputs, folder):
    path = folder / "table.onnx"
    model.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = {source.name: as_onnx_takes_it(rows, source) for source in session.get_inputs()}
    for name, actual in zip(outputs, session.run(outputs, inputs), strict=True):
        expected = column(model.transform(rows), name)
        assert actual.shape == expected.shape
        assert (np.abs(actual - expected).max(axis=0) <= 1e-4 * np.ptp(expected, axis=0)).all()
    return inputs


@pytest.mark.parametrize(
    ("label", "loss"), [("sum", "squaredError"), ("exp(sum)", "absoluteError")]
)
def test_onnx_has_trends_effects_prose_and_indexed_categories(spark, tmp_path, label, loss):
    rows = spark.range(0, 700, 1, 1).selectExpr(
        "id",
        "concat('P', id % 150) as person",
        "date_add(date'2024-01-01', int(id)) as day",
        f"concat('It is ', if({noise(1)} < 0.5, 'good', 'bad'), ', no. ', id) as note",
        "concat('s', id % 23) as shop",
        f"{noise(2)} * (1 + int(id / 600)) as x",
        f"id / 200 + 2 * {noise(2)} + pmod(xxhash64(id % 150), 9) / 9 + {noise(3)} / 5 as sum",
    )
    indexed = StringIndexer(inputCol="shop", outputCol="index").fit(rows).transform(rows)
    rows = VectorAssembler(inputCols=["x", "index"], outputCol="features").transform(indexed)
    model = TabularRegressor(
        inputCols=["person", "day", "note", "features"],
        groupCol="person",
        loss=loss,
        quantileProbabilities=[0.1, 0.9],
        **SMALL,
    ).fit(rows.filter("id < 600").withColumn("label", F.expr(label)))
    layout = model._layout()
    (quantity,) = layout["target"]["quantities"]
    trend = quantity["trend"]
    assert len(trend["slopes"]) == 2 and trend["isRelative"] == (label != "sum")
    assert model.getTextCols() == ["note"] and layout["columns"][0]["isEntity"]
    new = rows.filter("id >= 550").withColumn(
        "person", F.expr("if(id % 5 = 0, 'x', lower(person))")
    )
    assert_onnx_agrees(model, new, ["prediction", "quantiles"], tmp_path)


def test_a_leap_years_first_of_january_is_january_in_onnx_too(spark, tmp_path):
    rows = spark.range(0, 30 * 38, 1, 1).selectExpr(
        "add_months(date'2021-01-01', int(id / 30)) as day",
        f"if(int(id / 30) % 12 = 11, 50, 0) + {noise(1)} as label",
    )
    model = TabularRegressor(ensembleSize=2).fit(rows.filter("day < '2024-01-01'"))
    assert model.evaluate(rows.filter("day = '2024-01-01'")).rootMeanSquaredError < 5
    assert_onnx_agrees(model, rows.filter("day >= '2023-11-01'"), ["prediction"], tmp_path)


@pytest.mark.parametrize(
    "name", ["concat('s', id % 30)", "0.5d + pmod(xxhash64(id % 30), 999)", "id % 30 * 37"]
)
def test_onnx_has_slopes_by_category_drift_and_known_entities(spark, tmp_path, name):
    rows = spark.range(0, 6000, 1, 1).selectExpr(
        "id",
        f"{name} as shop",
        "concat('k', pmod(xxhash64(id % 30, 1), 20)) as chain",
        "date_add(date'2024-01-01', int(id / 30)) as day",
        "pmod(xxhash64(id % 30, 2), 50) + pmod(xxhash64(id % 30, 1), 20) * id / 2000"
        f" + id % 30 * id / 9000 + {noise(1)} as label",
    )
    estimator = TabularRegressor(
        inputCols=["shop", "chain", "day"], quantileProbabilities=[0.1, 0.9], **SMALL
    )
    model = estimator.fit(rows.filter("id < 4500"))
    layout = model._layout()
    (quantity,) = layout["target"]["quantities"]
    assert quantity["drift"] and any(each["byCategory"] for each in quantity["trend"]["slopes"])
    assert any(each.get("isEntity") for each in layout["columns"])
    new = rows.filter("id >= 4400 and id % 7 = 0").replace("k3", "new").replace("s4", "new")
    assert_onnx_agrees(model, new, ["prediction", "quantiles"], tmp_path)
