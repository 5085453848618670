"""Every method and param that takes a path accepts any ``os.PathLike``."""

import os

import pytest

from firesteel import ml, nn


class CustomPath:
    """A path that is not a ``pathlib.Path``, and that ``str()`` does not convert."""

    def __init__(self, path, encode=os.fspath):
        self.path = encode(path)

    def __fspath__(self):
        return self.path


@pytest.mark.parametrize(
    "as_path_like",
    [lambda path: path, lambda path: CustomPath(path, os.fsencode)],
    ids=["Path", "bytes"],
)
def test_every_path_argument_takes_a_path_like(blobs, tmp_path, as_path_like):
    def path_to(name):
        return as_path_like(tmp_path / f"é {name}")

    estimator = ml.NetworkClassifier(network=nn.Linear(3), inputShape=[6], maxIter=1)
    model = estimator.copy({estimator.checkpointPath: path_to("checkpoint")}).fit(blobs)
    assert model.getCheckpointPath() == str(tmp_path / "é checkpoint")
    model.save(path_to("model"))
    model.write().overwrite().save(path_to("model"))
    model.saveWeights(path_to("weights"))
    model.to_onnx(path_to("onnx"))
    estimator.setInitialWeightsPath(path_to("weights")).setMaxIter(0).save(path_to("estimator"))
    with pytest.raises(Exception, match="already exists"):
        model.save(path_to("model"))

    names = {"checkpoint", "model", "weights", "onnx", "estimator"}
    assert {path.name for path in tmp_path.iterdir()} == {f"é {name}" for name in names}
    for restored in (
        ml.NetworkClassificationModel.load(path_to("model")),
        estimator.toModel(path_to("weights")),
        ml.NetworkClassifier.read().load(path_to("estimator")).fit(blobs),
    ):
        assert restored.predictRaw(range(6)) == model.predictRaw(range(6))


def test_a_value_that_is_not_a_path_is_refused_with_the_params_name(spark):
    with pytest.raises(TypeError, match=r"checkpointPath.*PathLike"):
        ml.NetworkRegressor(checkpointPath=3)
