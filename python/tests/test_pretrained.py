"""Small real models, from the Hub. The expected values are those of their own libraries."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyspark.ml import Pipeline, PipelineModel

from conftest import column
from firesteel import ml

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
FORMAT_2 = Path(__file__).parents[2] / "tests/fixtures/format-2"
TEXT = "Crème brûlée 👍🏽 深度学习"


def gradient(turns):
    file = io.BytesIO()
    Image.linear_gradient("L").rotate(90 * turns).resize((300, 250)).save(file, "PNG")
    return bytearray(file.getvalue())


def test_minilm_embeds_in_each_precision_and_is_saved_whole(spark, tmp_path):
    rows = spark.createDataFrame([(TEXT,), (None,)], "review string")
    embedder = ml.TextEmbedder.pretrained(MINILM).setInputCol("review")
    assert embedder.getPrecision() == "auto"
    by_default = embedder.transform(rows).first().embedding
    exact, absent = (
        row.embedding for row in embedder.setPrecision("float").transform(rows).collect()
    )
    assert np.dot(exact, by_default) > 0.9995
    assert absent is None and len(exact) == embedder.numOutputs == 384
    assert exact[:3] == pytest.approx([0.03218, -0.011934, 0.018907], abs=1e-5)
    Pipeline(stages=[embedder.setPrecision("int8")]).fit(rows).save(str(tmp_path / "saved"))
    rough = PipelineModel.load(str(tmp_path / "saved")).transform(rows).first().embedding
    assert 0.99 < np.dot(exact, rough) < 1 - 1e-5


def test_a_cross_encoder_scores_pairs_and_is_written_as_it_was(spark, tmp_path):
    rows = spark.createDataFrame([("Who wrote Emma?", "Jane Austen wrote Emma.")], ["text", "next"])
    ml.TextClassificationModel.pretrained(RERANKER).savePretrained(tmp_path / "again")
    model = ml.TextClassificationModel.pretrained(tmp_path / "again").setPairCol("next")
    model.setPrecision("float")
    assert column(model.transform(rows), "rawPrediction")[0, 1] == pytest.approx(10.16372, abs=1e-4)
    assert model.labels == ["not LABEL_0", "LABEL_0"] and not model.hasSummary
    assert model.getScoreCol() == "score"
    ranked = model.setScoreCol("relevance").transform(rows)
    assert ranked.first().relevance == pytest.approx(10.16372, abs=1e-4)


def test_a_regression_model_gives_its_value(spark, tmp_path):
    rows = spark.createDataFrame([("Who wrote Emma?", "Jane Austen wrote Emma.")], ["text", "next"])
    ml.TextClassificationModel.pretrained(RERANKER).savePretrained(tmp_path / "model")
    config = tmp_path / "model" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"problem_type": "regression"}))
    model = ml.TextClassificationModel.pretrained(tmp_path / "model").setPairCol("next")
    model.setPrecision("float")
    assert model.transform(rows).first().prediction == pytest.approx(10.16372, abs=1e-4)


def test_timm_gives_the_names_of_imagenet_classes_and_keeps_them(spark, tmp_path):
    ml.ImageClassificationModel.pretrained(MOBILENET).save(str(tmp_path / "saved"))
    model = ml.ImageClassificationModel.load(str(tmp_path / "saved"))
    assert model.labels[457] == "bow tie, bow-tie, bowtie"
    row = model.transform(spark.createDataFrame([(gradient(0),)], "content binary")).first()
    assert row.predictedLabel == model.labels[int(row.prediction)]


def test_mobilenet_embeds_and_gets_a_new_head(spark):
    files = [(gradient(turns), name) for turns, name in enumerate(["down", "right"])]
    rows = spark.createDataFrame(files, "content binary, label string")
    embedder = ml.ImageEmbedder.pretrained(MOBILENET).setPrecision("float")
    embeddings = column(embedder.transform(rows), "embedding")
    assert embeddings[0, :3] == pytest.approx([-0.311, -0.074, 0.412], abs=0.01)
    model = ml.ImageClassifier(baseModel=MOBILENET, frozen=["backbone"], maxIter=5).fit(rows)
    assert (
        list(column(model.transform(rows), "predictedLabel")) == model.labels == ["down", "right"]
    )
    assert model.summary.accuracy == 1 and "backbone.conv_stem" in model.describe()
    assert model.getPrecision() == "float"
    assert (
        list(column(model.setPrecision("auto").transform(rows), "predictedLabel")) == model.labels
    )


def test_a_stage_of_an_earlier_release_still_scores_in_float(spark, tmp_path):
    ml.TextEmbedder.load(FORMAT_2 / "TextEmbedder").copy().save(tmp_path / "again")
    embedder = ml.TextEmbedder.load(tmp_path / "again")
    rows = spark.createDataFrame([("The dress runs small",)], ["text"])
    assert embedder.getPrecision() == "float"
    assert (
        embedder.transform(rows).first() == embedder.setPrecision("float").transform(rows).first()
    )


def test_a_fine_tuner_shows_no_step_size_until_it_has_chosen_one(spark):
    tuner = ml.ImageClassifier(baseModel=MOBILENET, solver="adam", maxIter=0)
    for stage in (tuner, tuner.copy(), ml.TextClassifier.load(FORMAT_2 / "TextClassifier")):
        assert not stage.isDefined("stepSize")
    rows = spark.createDataFrame(
        [(gradient(0), "a"), (gradient(1), "b")], "content binary, label string"
    )
    assert tuner.fit(rows).getStepSize() == 3e-5


def test_an_embedder_is_tuned_in_a_pipeline_and_exported(spark, tmp_path):
    base = tmp_path / "base"
    ml.TextEmbedder.load(FORMAT_2 / "TextEmbedder").savePretrained(base)
    pairs = [(f"{first} {second}", f"{second} and {first}") for first in "abcd" for second in "efg"]
    rows = spark.createDataFrame(pairs, ["text", "answer"]).selectExpr("*", "text > 'd' as held")
    tuner = ml.TextEmbedderTuner(
        baseModel=base, pairCol="answer", validationIndicatorCol="held", outputCol="vector"
    )
    Pipeline(stages=[tuner]).save(str(tmp_path / "pipeline"))
    fitted = Pipeline.load(str(tmp_path / "pipeline")).fit(rows)
    (embedder,) = fitted.stages
    summary = embedder.summary
    assert isinstance(embedder, ml.TextEmbedder) and not embedder.copy().hasSummary
    assert summary.objectiveHistory[-1] < summary.objectiveHistory[0]
    assert summary.totalIterations == 3 and summary.stepSize == 0.025 / 24
    assert list(column(summary.history, "validationMetric")) == [1, 1, 1]
    fitted.save(str(tmp_path / "fitted"))
    embedder.savePretrained(tmp_path / "tuned")
    exported = ml.TextEmbedder.pretrained(tmp_path / "tuned").setPrecision("float")
    expected = column(summary.predictions, "vector")
    assert not exported.hasSummary
    for other in (exported.setOutputCol("vector"), PipelineModel.load(str(tmp_path / "fitted"))):
        assert (column(other.transform(rows), "vector") == expected).all()


def test_a_text_regressor_predicts_in_the_labels_units(spark, tmp_path):
    prices = [("A plain cotton sock", 4e6), ("A silk gown with pearls", 9e6)] * 8
    rows = spark.createDataFrame(prices, ["text", "price"])
    regressor = ml.TextRegressor(baseModel=MINILM, labelCol="price", frozen=["backbone"])
    fitted = Pipeline(stages=[regressor]).fit(rows)
    (model,) = fitted.stages
    predicted = column(model.transform(rows), "prediction")
    assert predicted == pytest.approx(column(rows, "price"), rel=0.05)
    error = abs(predicted - column(rows, "price")).mean()
    assert model.summary.meanAbsoluteError == pytest.approx(error)
    assert model.evaluate(rows).r2 > 0.99 and "head.classifier" in model.describe()
    fitted.save(str(tmp_path / "fitted"))
    model.savePretrained(tmp_path / "tuned")
    exported = ml.TextRegressionModel.pretrained(tmp_path / "tuned")
    for other in (exported, PipelineModel.load(str(tmp_path / "fitted"))):
        assert column(other.transform(rows), "prediction") == pytest.approx(predicted, rel=1e-5)


def test_a_missing_folder_is_named(spark, tmp_path):
    with pytest.raises(Exception, match="is no folder"):
        ml.TextEmbedder.pretrained(tmp_path / "absent")
