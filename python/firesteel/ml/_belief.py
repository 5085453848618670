"""Restricted Boltzmann machines and deep belief networks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.wrapper import JavaEstimator, JavaModel

from firesteel.ml import _keywords, _params
from firesteel.ml._classification import MultilayerPerceptronClassifier
from firesteel.ml._estimator import TrainingEstimator
from firesteel.ml._model import FittedModel

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _vector(row: Any) -> Vector:
    return row if isinstance(row, Vector) else DenseVector(row)


class _BeliefModel(FittedModel, JavaModel, _params.BeliefParams, _params.BeliefColumnSetters):
    @property
    def hasSummary(self) -> bool:
        """Always false. To follow the reconstruction error of each epoch, use a listener."""
        return False

    @property
    def numFeatures(self) -> int:
        """The number of visible units."""
        return int(self._call_java("numFeatures"))

    @property
    def numOutputs(self) -> int:
        """The number of hidden units of the top machine."""
        return int(self._call_java("numOutputs"))

    def reconstruct(self, features: Any) -> Vector:
        """Maps a row to its hidden probabilities and back, and returns the visible means."""
        means: Vector = self._call_java("reconstruct", _vector(features))
        return means

    def sample(self, steps: int, seed: int) -> Vector:
        """Generates a row by Gibbs sampling in the top machine, from a random start."""
        means: Vector = self._call_java("sample", steps, seed)
        return means

    def sampleFrom(self, features: Any, steps: int, seed: int) -> Vector:
        """Like ``sample``, but starts the Gibbs chain from this row."""
        means: Vector = self._call_java("sampleFrom", _vector(features), steps, seed)
        return means


class _BeliefEstimator(TrainingEstimator, _params.BeliefSetters, _params.BeliefColumnSetters):
    """What the two estimators share."""


class RestrictedBoltzmannMachineModel(_BeliefModel, _params.OneMachineParams):
    """A trained machine. ``transform`` adds the hidden probabilities and the free energy."""


class RestrictedBoltzmannMachine(
    _BeliefEstimator, JavaEstimator[RestrictedBoltzmannMachineModel], _params.OneMachineSetters
):
    """A restricted Boltzmann machine, which learns features without labels.

    ``explainParams()`` describes every keyword.

    >>> model = RestrictedBoltzmannMachine(256).fit(pixels)
    """

    def __init__(self, hiddenSize: int | None = None, **params: Unpack[_keywords.Belief]) -> None:
        super().__init__()
        self._start(params if hiddenSize is None else {**params, "hiddenSize": hiddenSize})

    def _create_model(self, java_model: Any) -> RestrictedBoltzmannMachineModel:
        return RestrictedBoltzmannMachineModel._of(java_model)


class DeepBeliefNetworkModel(_BeliefModel, _params.StackParams):
    """A trained stack. ``transform`` adds the top machine's probabilities and free energy."""

    def perceptronWeights(self, numOutputs: int) -> Vector:
        """The ``initialWeights`` of a sigmoid perceptron with these hidden layers."""
        weights: Vector = self._call_java("perceptronWeights", numOutputs)
        return weights

    def toClassifier(self, numClasses: int) -> MultilayerPerceptronClassifier:
        """An unfitted classifier whose hidden layers start from these machines' weights."""
        return MultilayerPerceptronClassifier(
            featuresCol=self.getFeaturesCol(),
            layers=[self.numFeatures, *self.getHiddenSizes(), numClasses],
            initialWeights=self.perceptronWeights(numClasses),
        )


class DeepBeliefNetwork(
    _BeliefEstimator, JavaEstimator[DeepBeliefNetworkModel], _params.StackSetters
):
    """A stack of restricted Boltzmann machines, which are trained one after another.

    ``explainParams()`` describes every keyword.

    >>> DeepBeliefNetwork(hiddenSizes=[500, 200]).fit(pixels).toClassifier(10).fit(labelled)
    """

    def __init__(self, **params: Unpack[_keywords.DeepBeliefNetwork]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> DeepBeliefNetworkModel:
        return DeepBeliefNetworkModel._of(java_model)
