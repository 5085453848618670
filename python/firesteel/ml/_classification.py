"""The perceptron classifier, the network classifier, and their models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyspark.ml import classification as spark
from pyspark.ml.linalg import Vector
from pyspark.ml.wrapper import JavaParams
from pyspark.sql import DataFrame
from pyspark.sql.utils import is_remote

from firesteel import _jar
from firesteel.ml import _keywords, _params, _spark_model
from firesteel.ml._estimator import NetworkEstimator, PerceptronEstimator
from firesteel.ml._model import NetworkModel, NeuralModel, PerceptronModel
from firesteel.ml._summaries import ClassificationSummary, ClassificationTrainingSummary

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _ClassificationModel(
    NeuralModel,
    spark._JavaProbabilisticClassificationModel[Vector],
    _params.ClassificationParams,
):
    """What the perceptron and network classification models share."""

    # The name of the output in an exported ONNX graph.
    _output_name = "logits"

    @property
    def summary(self) -> ClassificationTrainingSummary:
        """The history of the fit, and the model's metrics on its training rows."""
        return self._training_summary(ClassificationTrainingSummary)

    def evaluate(self, dataset: DataFrame) -> spark.MultilayerPerceptronClassificationSummary:
        """The model's metrics on labelled rows."""
        return self._evaluation(ClassificationSummary, dataset)

    def predict(self, value: Any) -> float:
        """The class of one row, without ``thresholds``.

        The row is a vector, a list, a NumPy array, a number, an image's bytes or its struct, or
        a dict or Row of those by column.
        """
        decision = self._predict("predict", "predictionCol", value)
        # A multi-label model gives a vector of zeros and ones.
        if isinstance(decision, Vector):
            raise ValueError(f"The model has {self.numClasses} labels. Use predictProbability.")
        return float(decision)

    def predictRaw(self, value: Any) -> Vector:
        """The logits for one row, in any form that ``predict`` takes."""
        raw: Vector = self._predict("predictRaw", "rawPredictionCol", value)
        return raw

    def predictProbability(self, value: Any) -> Vector:
        """The probabilities for one row, in any form that ``predict`` takes."""
        probabilities: Vector = self._predict("predictProbability", "probabilityCol", value)
        return probabilities


class MultilayerPerceptronClassificationModel(
    _ClassificationModel, PerceptronModel, _params.BlockParams
):
    """A trained :class:`MultilayerPerceptronClassifier`. ``load`` opens Spark's models too."""

    def toSpark(self) -> spark.MultilayerPerceptronClassificationModel:
        """Converts the model to Spark's own class, which needs no Firesteel jar."""
        if self._remote is not None:
            description = self._remote.ask(self, {"action": "toSpark"})
            return _spark_model.to_spark(description, self._remote.model_ref.session)
        return JavaParams._from_java(self._call_java("toSpark"))

    @staticmethod
    def fromSpark(
        model: spark.MultilayerPerceptronClassificationModel,
    ) -> MultilayerPerceptronClassificationModel:
        """Converts Spark's model, with the same weights and params, to a Firesteel model."""
        if is_remote():
            return MultilayerPerceptronClassificationModel._of(_spark_model.from_spark(model))
        java_class = _jar.jvm().ml.MultilayerPerceptronClassificationModel
        return JavaParams._from_java(java_class.fromSpark(model._to_java()))


class MultilayerPerceptronClassifier(
    PerceptronEstimator,
    spark._JavaProbabilisticClassifier[MultilayerPerceptronClassificationModel],
    _params.BlockSetters,
    _params.ClassificationSetters,
):
    """A drop-in for PySpark's classifier of the same name, trained by native kernels.

    The defaults give Spark's network and objective; ``activation``, ``dropout``, ``batchNorm``
    and ``solver="adam"`` go beyond it. ``explainParams()`` describes every keyword.

    >>> model = MultilayerPerceptronClassifier(layers=[784, 300, 100, 10]).fit(train)
    """

    def __init__(self, **params: Unpack[_keywords.PerceptronClassifier]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> MultilayerPerceptronClassificationModel:
        return MultilayerPerceptronClassificationModel._of(java_model)


class NetworkClassificationModel(_ClassificationModel, NetworkModel):
    """A trained :class:`NetworkClassifier`."""

    # For a network that gives a sequence, predictSteps reads the column that this param names.
    _steps_column = "probabilityCol"


class NetworkClassifier(
    NetworkEstimator[NetworkClassificationModel],
    spark._JavaProbabilisticClassifier[NetworkClassificationModel],
    _params.ClassificationSetters,
):
    """Trains any network of :mod:`firesteel.nn` that ends in a logit for each class.

    Features are vectors, arrays or images, and each named input of the network is a column.
    ``explainParams()`` describes every keyword.

    >>> model = NetworkClassifier(network=models.lenet(), inputShape=[1, 28, 28]).fit(train)
    """

    def __init__(self, **params: Unpack[_keywords.NetworkClassifier]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> NetworkClassificationModel:
        return NetworkClassificationModel._of(java_model)
