"""Params whose values are dicts, such as ``stepSizeFactors``, work like any other param."""

from functools import partial

import numpy as np
import pytest

from conftest import saved_value
from firesteel import ml, nn

NETWORK = nn.Sequential(nn.Linear(3).named("é"))


def test_a_dict_reaches_the_jvm_through_setters_copies_and_fits(blobs, tmp_path):
    jvm_value = partial(saved_value, folder=tmp_path)
    estimator = ml.NetworkClassifier(network=NETWORK, maxIter=1, stepSizeFactors={"é": 2})
    assert jvm_value(estimator, "stepSizeFactors") == {"é": 2.0}
    shaped = estimator.copy().setInputShapes({"a": (2, 3), "b": np.array([4])})
    assert jvm_value(shaped, "inputShapes") == shaped.getInputShapes() == {"a": [2, 3], "b": [4]}
    model = estimator.fit(blobs, {estimator.stepSizeFactors: {"é.bias": np.float64(0.5)}})
    assert model.getStepSizeFactors() == jvm_value(model, "stepSizeFactors") == {"é.bias": 0.5}
    assert estimator.getStepSizeFactors() == {"é": 2.0}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([("é", 2)], "needs a dict"),
        ({0: 2}, "keys are names"),
        ({"é": "fast"}, "fast"),
        ({"é": float("nan")}, "finite"),
    ],
)
def test_an_invalid_dict_is_refused_with_the_params_name(spark, value, message):
    with pytest.raises(TypeError, match=f"weightDecayFactors.*{message}"):
        ml.MultilayerPerceptronRegressor(weightDecayFactors=value)
