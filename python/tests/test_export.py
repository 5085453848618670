"""Models leave for ONNX Runtime and PyTorch."""

import json
import os
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from conftest import ROOT, column, frame, run_python
from firesteel import _onnx, ml, models, nn
from firesteel._onnx.layers import CONVERTERS

OF_TOWERS = {"Embedding", "EmbeddingBag", "Product"}


def noise(spark, shape, rows=4):
    x = np.random.default_rng(2).normal(size=(rows, *shape)).astype(np.float32)
    return x, frame(spark, x, np.arange(rows) % 3)


def assert_exports(model, x, data, output, path):
    model.to_onnx(path / "model.onnx")
    onnx.checker.check_model(path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(path / "model.onnx")
    expected = column(model.transform(data), output)
    for rows in (len(x), 1):
        (actual,) = session.run(None, {"features": x[:rows]})
        assert (
            np.abs(actual.reshape(rows, -1) - expected[:rows]).max()
            <= 1e-4 * np.abs(expected).max()
        )
    assert np.ptp(expected, axis=0).max() > 1e-3 * np.abs(expected).max(), "the rows must matter"


def test_a_regressor_that_trained_on_standardised_values(spark, tmp_path):
    x = np.random.default_rng(2).normal([2000, 50], [600, 9], (200, 2)).astype(np.float32)
    data = frame(spark, x, x @ [150, 2000])
    model = ml.MultilayerPerceptronRegressor(layers=[2, 4, 1], maxIter=20).fit(data)
    assert model.getStandardization() and model.summary.r2 > 0.99
    model.to_onnx(tmp_path / "model.onnx")
    (actual,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": x})
    np.testing.assert_allclose(actual[:, 0], column(model.transform(data), "prediction"), rtol=1e-5)


def test_a_perceptron(spark, tmp_path):
    x, data = noise(spark, [20])
    estimator = ml.MultilayerPerceptronClassifier(
        layers=[20, 9, 7, 3], maxIter=2, precision="double"
    )
    assert_exports(estimator.fit(data), x, data, "rawPrediction", tmp_path)


def with_batch_moments(network):
    """One step then gives moments that suit the rows, as long training would."""
    text = json.dumps(network._json()).replace('"exponential"', '"batches"')
    return nn._json.from_json(json.loads(text))


@pytest.mark.parametrize(
    ("make", "shape", "params"),
    [
        (lambda: models.lenet(batchNorm=True), [1, 28, 28], {}),
        (lambda: with_batch_moments(models.googlenetV2(10)), [3, 224, 224], {"stepSize": 1e-5}),
        (
            models.resnet18,
            [3, 224, 224],
            {
                "initialWeightsPath": str(ROOT / "target/resnet18.safetensors"),
                "maxIter": 0,
                "channelMean": [0.1, 0.2, 0.3],
                "channelStd": [2.0],
            },
        ),
    ],
    ids=["lenet", "googlenetV2", "resnet18"],
)
@pytest.mark.heavy
def test_a_reference_network(spark, tmp_path, make, shape, params):
    x, data = noise(spark, shape)
    model = ml.NetworkClassifier(network=make(), inputShape=shape, **{"maxIter": 1} | params).fit(
        data
    )
    assert_exports(model, x, data, "rawPrediction", tmp_path)


def test_every_layer_with_odd_options(spark, tmp_path):
    choose = random.Random(3)

    def pool(kind, **options):
        kernel = [choose.randint(1, 4), choose.randint(1, 4)]
        stride, padding = (
            [choose.randint(1, 3), choose.randint(1, 3)],
            [choose.randint(0, side // 2) for side in kernel],
        )
        return kind(
            kernel, stride=stride, padding=padding, ceilMode=choose.random() < 0.7, **options
        )

    branches = [
        *(pool(nn.MaxPool2d) for _ in range(15)),
        *(pool(nn.AvgPool2d, countIncludePad=index % 2 == 0) for index in range(30)),
        nn.MaxPool2d(2),
        nn.GlobalAvgPool2d(),
        nn.Conv2d(6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2, bias=False),
        nn.LocalResponseNorm(4, alpha=0.8, beta=0.6, k=2),
        nn.Sum(nn.SiLU(), nn.Mish(), nn.SELU(), nn.Hardswish(), nn.Hardsigmoid()),
        nn.Sum(nn.Identity(), nn.GELU(), nn.Softmax(), nn.LeakyReLU(negativeSlope=-0.5)),
        nn.Graph(
            nn.Graph.concat(
                nn.Graph.input.into(nn.Sigmoid()), nn.Graph.input.into(nn.Tanh(), nn.ReLU())
            )
        ),
        nn.Sequential(
            nn.Flatten(),
            nn.Linear(5, bias=False),
            nn.BatchNorm(eps=0.1),
            nn.LayerNorm(eps=0.2),
            nn.Dropout(),
            nn.LocalResponseNorm(3, alpha=1),
            nn.Softmax(),
        ),
    ]
    network = nn.Concat(*(nn.Sequential(branch, nn.Flatten()) for branch in branches))
    x, data = noise(spark, [4, 7, 6])
    outputs = int(network.describe([4, 7, 6]).splitlines()[-3].split("[")[1].split("]")[0])
    data = data.selectExpr("features", f"array_repeat(label, {outputs}) as label")
    model = ml.NetworkRegressor(network=network, inputShape=[4, 7, 6], maxIter=1).fit(data)
    assert_exports(model, x, data, "prediction", tmp_path)

    layout = json.loads(_onnx.layout_of(model))
    wired_away = {"Graph", "Identity", "Sequential", "JvmLayer", "JvmLoss", "Module"}
    of_sequences = {"MultiheadAttention", "PositionEmbedding", *_onnx.sequences.CONVERTERS}
    exported = set(nn.__all__) - wired_away - of_sequences
    assert CONVERTERS.keys() == exported | {"Ensemble", "Product"}
    elsewhere = OF_TOWERS | {"Ensemble"}
    assert {node["layer"]["type"] for node in layout["nodes"]} == CONVERTERS.keys() - elsewhere


def test_attention_is_refused(spark, tmp_path):
    rows = spark.createDataFrame([([1, 2], 1.0)], "features array<int>, label double")
    network = nn.Sequential(
        nn.Embedding(3, 2), nn.MultiheadAttention(1), nn.LastStep(), nn.Linear(1)
    )
    model = ml.NetworkRegressor(network=network, maxIter=0).fit(rows)
    with pytest.raises(ValueError, match="MultiheadAttention, which has no ONNX form"):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_every_table_mode_and_padding_with_named_inputs(spark, tmp_path):
    one, pair, bag, numbers = map(nn.Graph.inputNamed, ["one", "pair", "bag", "scale"])
    bags = [
        source.into(nn.EmbeddingBag(5, 2, mode=mode, paddingIndex=padding))
        for source in (bag, pair)
        for mode in ("sum", "mean", "max")
        for padding in (None, 0, 3)
    ]
    network = nn.Graph(
        nn.Graph.concat(
            *bags,
            pair.into(nn.Embedding(5, 2, paddingIndex=3), nn.Flatten()),
            nn.Graph.product(one.into(nn.Embedding(5, 2)), nn.Graph.input, numbers),
        )
    )
    ragged = [[1, 2, 2, 4], [0, 3], [3], []]
    feed = {
        "one": np.array([4, 0, 3, 1]),
        "pair": np.array([[1, 2], [0, 3], [3, 3], [0, 0]]),
        "bag": np.array([row + [-1] * (4 - len(row)) for row in ragged]),
        "scale": np.float32([[1, 2], [3, 4], [-1, 0.5], [2, 2]]),
        "features": np.float32([[0.5, 1], [2, -1], [1, 1], [3, 0]]),
    }
    columns = {name: values.tolist() for name, values in feed.items()} | {"bag": ragged}
    data = spark.createDataFrame(list(zip(*columns.values())), list(columns))
    data = data.selectExpr("*", "array_repeat(1d, 42) as label").localCheckpoint()
    model = ml.NetworkRegressor(
        network=network,
        inputShape=[2],
        inputShapes={"pair": [2], "scale": [2]},
        channelMean=[0.5, -1],
        channelStd=[2],
        maxIter=1,
    ).fit(data)

    model.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    (actual,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], feed)
    np.testing.assert_allclose(actual, column(model.transform(data), "prediction"), atol=1e-5)
    layout = json.loads(_onnx.layout_of(model))
    assert {node["layer"]["type"] for node in layout["nodes"]} >= OF_TOWERS


@pytest.mark.parametrize("labels", [1, 3])
def test_a_binary_classifier_gives_its_networks_logits(spark, tmp_path, labels):
    x, data = noise(spark, [5], rows=12)
    flags = [f"double(label = {index})" for index in range(labels)]
    label = flags[0] if labels == 1 else f"array({', '.join(flags)})"
    data = data.selectExpr("features", f"{label} as label")
    estimator = ml.NetworkClassifier(network=nn.Linear(labels), loss="binaryCrossEntropy")
    model = estimator.fit(data)
    model.to_onnx(tmp_path / "model.onnx")
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": x})
    scored = model.transform(data)
    assert logits.shape == (12, labels)
    probabilities = column(scored, "probability")[:, -labels:]
    np.testing.assert_allclose(probabilities, 1 / (1 + np.exp(-logits)), atol=1e-5)
    np.testing.assert_array_equal(column(scored, "prediction").reshape(12, labels), logits > 0)


def test_weights_leave_and_arrive_as_safetensors(blobs, tmp_path):
    file = str(tmp_path / "wéights 1%.safetensors")
    estimator = ml.NetworkClassifier(network=nn.Sequential(nn.Linear(3).named("fc")), maxIter=1)
    estimator.fit(blobs).saveWeights(file)
    doubled = {name: 2 * values for name, values in load_file(file).items()}
    save_file(doubled, file)
    model = estimator.setInitialWeightsPath(file).setMaxIter(0).fit(blobs)
    expected = column(blobs, "features") @ doubled["fc.weight"].T + doubled["fc.bias"]
    np.testing.assert_allclose(column(model.transform(blobs), "rawPrediction"), expected, atol=1e-5)


@pytest.mark.torch
def test_pytorch_loads_a_lenet_and_predicts_the_same(spark, tmp_path):
    x, data = noise(spark, [1, 28, 28], rows=64)
    estimator = ml.NetworkClassifier(
        network=models.lenet(batchNorm=True), inputShape=[1, 28, 28], maxIter=5, batchSize=8
    )
    model = estimator.fit(data)
    model.saveWeights(tmp_path / "lenet.safetensors")
    np.save(tmp_path / "x.npy", x)
    code = """
import sys, numpy, torch
from safetensors.torch import load_file
sys.path.append(sys.argv[1])
from common import torch_networks
network = torch_networks.lenet(batch_norm=True).eval()
network.load_state_dict(load_file(sys.argv[2] + "/lenet.safetensors"))
print(network(torch.from_numpy(numpy.load(sys.argv[2] + "/x.npy"))).tolist())
"""
    actual = np.array(
        json.loads(run_python(code, ROOT / "scripts", tmp_path, python=os.environ["TORCH_PYTHON"]))
    )
    scored = model.transform(data)
    np.testing.assert_allclose(actual, column(scored, "rawPrediction"), atol=1e-4)
    assert (actual.argmax(1) == column(scored, "prediction")).all()
