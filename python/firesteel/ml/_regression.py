"""The perceptron regressor, the network regressor, and their models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from pyspark.ml import regression as spark
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.sql import DataFrame

from firesteel.ml import _keywords, _params
from firesteel.ml._estimator import NetworkEstimator, PerceptronEstimator
from firesteel.ml._model import NetworkModel, NeuralModel, PerceptronModel
from firesteel.ml._summaries import RegressionSummary, RegressionTrainingSummary

if TYPE_CHECKING:
    from typing_extensions import Unpack

M = TypeVar("M", bound="_RegressionModel")


class _RegressionModel(
    NeuralModel,
    spark._JavaRegressionModel[Vector],
    _params.RegressionParams,
    _params.RowErrorSetters,
):
    """What the perceptron and network regression models share."""

    # The name of the output in an exported ONNX graph.
    _output_name = "prediction"

    def setFeaturesCol(self: M, value: str) -> M:
        """Sets ``featuresCol``. For an autoencoder it sets ``labelCol`` too."""
        if self.getLabelCol().lower() == self.getFeaturesCol().lower():
            self._set(labelCol=value)
        return self._set(featuresCol=value)

    @property
    def numOutputs(self) -> int:
        """The number of values in a prediction."""
        return int(self._call_java("numOutputs"))

    @property
    def summary(self) -> RegressionTrainingSummary:
        """The history of the fit, and the model's errors on its training rows."""
        return self._training_summary(RegressionTrainingSummary)

    def predict(self, value: Any) -> float:
        """The only output for one row.

        The row is a vector, a list, a NumPy array, a number, an image's bytes or its struct, or
        a dict or Row of those by column.
        """
        prediction = self._predict("predict", "predictionCol", value)
        outputs = prediction.toArray() if isinstance(prediction, Vector) else [prediction]
        if len(outputs) > 1:
            raise ValueError(f"The model has {len(outputs)} outputs. Use predictVector.")
        return float(outputs[0])

    def predictVector(self, value: Any) -> Vector:
        """All the outputs for one row, in any form that ``predict`` takes."""
        prediction = self._predict("predictVector", "predictionCol", value)
        return prediction if isinstance(prediction, Vector) else DenseVector([prediction])

    def evaluate(self, dataset: DataFrame) -> RegressionSummary:
        """The model's errors on labelled rows."""
        return self._evaluation(RegressionSummary, dataset)


class MultilayerPerceptronRegressionModel(_RegressionModel, PerceptronModel):
    """A trained :class:`MultilayerPerceptronRegressor`."""


class MultilayerPerceptronRegressor(
    PerceptronEstimator,
    spark._JavaRegressor[MultilayerPerceptronRegressionModel],
    _params.RegressionSetters,
    _params.RowErrorSetters,
):
    """A perceptron with a linear output. Its label is a number, a vector or an array.

    ``explainParams()`` describes every keyword.

    >>> model = MultilayerPerceptronRegressor(layers=[8, 32, 1], activation="relu").fit(train)
    """

    def __init__(self, **params: Unpack[_keywords.PerceptronRegressor]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> MultilayerPerceptronRegressionModel:
        return MultilayerPerceptronRegressionModel._of(java_model)


class NetworkRegressionModel(_RegressionModel, NetworkModel):
    """A trained :class:`NetworkRegressor`."""

    # For a network that gives a sequence, predictSteps reads the column that this param names.
    _steps_column = "predictionCol"


class NetworkRegressor(
    NetworkEstimator[NetworkRegressionModel],
    spark._JavaRegressor[NetworkRegressionModel],
    _params.RegressionSetters,
    _params.RowErrorSetters,
):
    """Trains any network of :mod:`firesteel.nn` towards a number, a vector or its own input.

    ``explainParams()`` describes every keyword.

    >>> autoencoder = NetworkRegressor(network=network, labelCol="features").fit(train)
    """

    def __init__(self, **params: Unpack[_keywords.NetworkRegressor]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> NetworkRegressionModel:
        return NetworkRegressionModel._of(java_model)
