import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from conftest import column
from firesteel import ml, nn

LENGTHS = [3, 1, 6, 2]


@pytest.fixture(scope="module")
def rows(spark):
    random = np.random.default_rng(0)
    values = [
        (
            random.normal(5, 2, (length, 2)).tolist(),
            random.integers(0, 4, length).tolist(),
            float(length),
        )
        for length in LENGTHS
    ]
    return spark.createDataFrame(
        values, "features array<array<double>>, kind array<int>, label double"
    )


@pytest.fixture(scope="module")
def model(rows):
    kinds = nn.Graph.inputNamed("kind").into(nn.Embedding(4, 3), nn.GRU(2, bias=False))
    numbers = nn.Graph.input.into(
        nn.Conv1d(4, 2), nn.GELU(), nn.Conv1d(3, 3, dilation=2, padding="causal")
    )
    network = nn.Graph(
        nn.Graph.concat(kinds, numbers).into(
            nn.LSTM(3, numLayers=2, bidirectional=True, dropout=0.1),
            nn.LayerNorm(),
            nn.GRU(4, bidirectional=True),
            nn.Concat(nn.LastStep(), nn.MeanOverSteps()),
            nn.Linear(1),
        )
    )
    return ml.NetworkRegressor(
        network=network, channelMean=[5, 4], maxIter=1, errorCol="error"
    ).fit(rows)


def test_onnx_scores_a_padded_batch_alike(rows, model, tmp_path):
    model.to_onnx(tmp_path / "model.onnx")
    steps, kinds = np.full((4, 7, 2), np.nan, np.float32), np.full((4, 7), -1)
    for at, row in enumerate(rows.collect()):
        steps[at, : LENGTHS[at]], kinds[at, : LENGTHS[at]] = row.features, row.kind
    feed = {"features": steps, "features_lengths": np.array(LENGTHS), "kind": kinds}
    (actual,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    np.testing.assert_allclose(actual[:, 0], column(model.transform(rows), "prediction"), atol=1e-5)


@pytest.mark.parametrize("pooling", [nn.MeanOverSteps, nn.LastStep])
def test_onnx_refuses_to_pool_an_empty_sequence_as_transform_does(spark, rows, tmp_path, pooling):
    model = ml.NetworkRegressor(network=nn.Sequential(pooling(), nn.Linear(1)), maxIter=0).fit(rows)
    with pytest.raises(Exception, match="has no steps"):
        model.transform(spark.createDataFrame([([],)], "features array<array<double>>")).collect()
    model.to_onnx(tmp_path / "model.onnx")
    feed = {"features": np.ones((2, 3, 2), np.float32), "features_lengths": np.array([3, 0])}
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)


def test_one_row_predicts_alike_and_has_its_error(rows, model):
    scored = model.transform(rows).first()
    assert model.predict({"features": scored.features, "kind": scored.kind}) == scored.prediction
    assert scored.error == pytest.approx((scored.prediction - scored.label) ** 2)
    with pytest.raises(ValueError, match=r"shape \[4, 1\]"):
        model.predict({"features": [[1], [2], [3], [4]], "kind": [0, 1]})


def test_an_autoencoder_keeps_its_error_on_another_column(spark):
    rows = spark.createDataFrame([([1.0, 2.0],), ([3.0, 7.0],)], "a array<double>")
    model = ml.NetworkRegressor(
        network=nn.Linear(2), featuresCol="a", labelCol="a", errorCol="error", maxIter=0
    ).fit(rows)
    expected = column(model.transform(rows), "error")
    actual = column(model.setFeaturesCol("b").transform(rows.toDF("b")), "error")
    np.testing.assert_array_equal(actual, expected)
