"""Networks that give a vector for each step, held to the LSTM that PyTorch ran in the fixtures."""

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from conftest import ROOT
from firesteel import ml, nn

LENGTHS = [3, 1, 7, 2, 7]
RECORDED = load_file(ROOT / "tests/fixtures/sequences.safetensors")
INPUTS, EXPECTED = (
    np.split(RECORDED[f"lstm.{name}"].reshape(sum(LENGTHS), -1), np.cumsum(LENGTHS)[:-1])
    for name in "xy"
)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    shapes = {"weight_ih": (36, 3), "weight_hh": (36, 9), "bias_ih": (36,), "bias_hh": (36,)}
    ends = np.cumsum([np.prod(shape) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(RECORDED["lstm.flat"], ends[:-1]))
    path = tmp_path_factory.mktemp("lstm") / "weights.safetensors"
    save_file({f"{name}_l0": part.reshape(shape) for (name, shape), part in parts}, path)
    return path


@pytest.fixture(scope="module")
def model(spark, weights):
    return ml.NetworkRegressor(network=nn.LSTM(9), inputShape=[3]).toModel(weights)


def test_a_loaded_model_writes_a_vector_for_each_step(spark, model, tmp_path):
    model.save(tmp_path / "model")
    rows = [(steps.tolist(),) for steps in INPUTS] + [([],)]
    frame = spark.createDataFrame(rows, "features array<array<double>>")
    scored = ml.NetworkRegressionModel.load(tmp_path / "model").transform(frame)
    assert dict(scored.dtypes)["prediction"] == "array<array<float>>"
    *filled, empty = (row.prediction for row in scored.collect())
    assert [len(steps) for steps in filled] == LENGTHS and empty == []
    np.testing.assert_allclose(np.vstack(filled), np.vstack(EXPECTED), atol=1e-5)


def test_one_row_gives_its_steps(model, weights):
    classifier = ml.NetworkClassifier(network=nn.LSTM(9), inputShape=[3]).toModel(weights)
    softmax = np.exp(EXPECTED[0]) / np.exp(EXPECTED[0]).sum(axis=1, keepdims=True)
    for row in (INPUTS[0], {"features": INPUTS[0]}):
        np.testing.assert_allclose(model.predictSteps(row), EXPECTED[0], atol=1e-5)
        np.testing.assert_allclose(classifier.predictSteps(row), softmax, atol=1e-5)
        with pytest.raises(Exception, match="Use predictSteps"):
            model.predictVector(row)
    assert model.predictSteps([]) == []


def test_onnx_gives_a_padded_batch_with_zeros_past_each_rows_end(model, tmp_path):
    model.to_onnx(tmp_path / "model.onnx")
    steps, expected = np.full((5, 8, 3), np.nan, np.float32), np.zeros((5, 8, 9))
    for row, length in enumerate(LENGTHS):
        steps[row, :length], expected[row, :length] = INPUTS[row], EXPECTED[row]
    feed = {"features": steps, "features_lengths": np.array(LENGTHS)}
    (actual,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
