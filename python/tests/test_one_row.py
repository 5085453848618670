"""``predict`` and the other methods for one row take it in any form, and match ``transform``."""

import array
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pyspark.ml.linalg import Vectors
from pyspark.mllib.linalg import DenseVector as OldVector
from pyspark.sql import Row

from firesteel import ml, nn

NUMBERS = [3, 0, 0, 1, 0, 2]


def assert_predicts(model, row, scored):
    assert model.predict(row) == np.argmax(scored.rawPrediction)
    np.testing.assert_allclose(model.predictRaw(row), scored.rawPrediction, atol=1e-5)
    np.testing.assert_allclose(model.predictProbability(row), scored.probability, atol=1e-5)


@pytest.fixture(scope="module")
def model(blobs):
    network = nn.Sequential(nn.Flatten(), nn.Linear(3))
    return ml.NetworkClassifier(network=network, inputShape=[1, 2, 3], maxIter=0).fit(blobs)


def test_numbers_give_the_same_scores_in_any_container(spark, model):
    given = spark.createDataFrame([(Vectors.dense(NUMBERS),)], ["features"])
    scored = model.transform(given).first()
    assert_predicts(model, NUMBERS, scored)
    for row in (
        tuple(NUMBERS),
        np.float32(NUMBERS),
        np.uint8([NUMBERS]),
        np.reshape(NUMBERS, (1, 2, 3)),
        np.asfortranarray(np.reshape(NUMBERS, (2, 3))),
        array.array("i", NUMBERS),
        pd.Series(NUMBERS),
        Vectors.sparse(6, {0: 3, 3: 1, 5: 2}),
        {"features": NUMBERS},
        pd.Series({"id": "a", "features": NUMBERS}),
        scored,
    ):
        np.testing.assert_allclose(model.predictRaw(row), scored.rawPrediction, atol=1e-5)


def test_predict_on_a_row_ignores_thresholds_and_handle_invalid(model):
    best = int(model.predict(NUMBERS))
    thresholds = [1.0 if index == best else 1e-9 for index in range(3)]
    other = model.copy().setThresholds(thresholds).setPredictionCol("").setHandleInvalid("skip")
    assert other.setFeaturesCol("a.b").predict(Row(a=Row(b=NUMBERS))) == best
    assert other.getThresholds() == thresholds
    with pytest.raises(Exception, match="5"):
        other.predict({"a.b": NUMBERS[:5]})


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        (np.ones((3, 2)), ValueError, r"shape \[3, 2\].*\[1, 2, 3\]"),
        ([NUMBERS, NUMBERS], ValueError, "use transform"),
        ({"feature": NUMBERS}, ValueError, r"reads \['features'\]"),
        ("photo.png", TypeError, "image's bytes"),
        (["3"] * 6, TypeError, "not numbers"),
        (None, TypeError, "NoneType"),
        (Image.new("L", (3, 2)), TypeError, "image's bytes"),
        (OldVector(NUMBERS), TypeError, r"mllib.*vector of pyspark\.ml"),
        (NUMBERS[:5], Exception, "5"),
        ([None, *NUMBERS[1:]], TypeError, "not numbers"),
    ],
)
def test_a_wrong_row_is_refused_with_the_cause(model, row, error, message):
    with pytest.raises(error, match=message):
        model.predict(row)


def test_an_image_can_be_bytes_or_sparks_struct(spark, tmp_path):
    pixels = np.random.default_rng(3).integers(256, size=(2, 4, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    (tmp_path / "a.png").write_bytes(file.getvalue())
    files = spark.read.format("binaryFile").load(str(tmp_path))
    # This network only flattens its input, so its prediction is the pixels that it was given.
    identity = ml.NetworkRegressor(
        network=nn.Flatten(),
        featuresCol="content",
        labelCol="content",
        inputShape=[3, 2, 4],
        maxIter=0,
    ).fit(files)
    struct = spark.read.format("image").load(str(tmp_path)).first().image
    for row in (file.getvalue(), file.getbuffer(), files.first(), struct):
        decoded = 255 * identity.predictVector(row).toArray().reshape(3, 2, 4)
        np.testing.assert_allclose(decoded.transpose(1, 2, 0), pixels, atol=1e-3)
    with pytest.raises(ValueError, match=r"24 outputs\. Use predictVector"):
        identity.predict(file.getvalue())


def test_named_inputs_can_be_a_dict_or_a_row(spark):
    rows = spark.range(4).selectExpr(
        "id as user", "array(id, 2L) as tags", "array(id / 2, 1d) as features", "id % 2 as label"
    )
    user = nn.Graph.inputNamed("user").into(nn.Embedding(4, 2))
    tags = nn.Graph.inputNamed("tags").into(nn.EmbeddingBag(4, 2))
    network = nn.Graph(nn.Graph.sum(user, tags, nn.Graph.input))
    towers = ml.NetworkClassifier(network=network, maxIter=0).fit(rows)
    scored = towers.transform(rows).collect()[3]
    assert_predicts(towers, {"user": np.int64(3), "tags": (3, 2), "features": [1.5, 1]}, scored)
    assert towers.predictRaw(scored) == scored.rawPrediction
    with pytest.raises(Exception, match="'tags' does not exist"):
        towers.predict({"user": 3, "features": [1.5, 1]})

    one_input = nn.Graph(user.into(nn.Linear(1)))
    regressor = ml.NetworkRegressor(network=one_input, maxIter=0).fit(rows)
    expected = regressor.transform(rows).collect()[2].prediction
    assert regressor.predict(2) == regressor.predict({"user": 2}) == pytest.approx(expected)
    assert list(regressor.predictVector({"user": 2})) == pytest.approx([expected])
