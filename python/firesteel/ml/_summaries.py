"""The summaries that a model's ``summary`` and ``evaluate`` return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pyspark.ml.classification import (
    MultilayerPerceptronClassificationSummary,
    MultilayerPerceptronClassificationTrainingSummary,
)
from pyspark.ml.wrapper import JavaWrapper
from pyspark.sql import DataFrame

from firesteel.ml._remote import RemoteSummary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
R = TypeVar("R", bound="Summary")


class _JvmProperty(Generic[T]):
    """A property that calls the JVM's method of the same name."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, summary: JavaWrapper | None, owner: type) -> T:
        value: Any = self if summary is None else summary._call_java(self._name)
        return value  # type: ignore[no-any-return]


class Summary(JavaWrapper):
    """The base of the summaries. It calls the JVM, or a Spark Connect server."""

    # The summary on a Spark Connect server. Without Connect it is None, and `_java_obj` is used.
    _remote: RemoteSummary | None = None

    @classmethod
    def _of(cls: type[R], jvm_summary: Any) -> R:
        if not isinstance(jvm_summary, RemoteSummary):
            return cls(jvm_summary)
        summary = cls()
        summary._remote = jvm_summary
        return summary

    @property
    def predictions(self) -> DataFrame:
        """The DataFrame that the model's ``transform`` returned."""
        scored: DataFrame = self._call_java("predictions")
        return scored

    def _call_java(self, name: str, *args: Any) -> Any:
        if self._remote is not None:
            return self._remote.call(name, *args)
        return super()._call_java(name, *args)


class TrainingRecord(Summary):
    """The history of a fit, which every training summary includes."""

    # The name of the validation metric, for the axis of a plot.
    _metric: str

    history = _JvmProperty[DataFrame](
        "A row for each epoch or iteration: its loss, validation figures, speed and time."
    )
    bestEpoch = _JvmProperty[int]("The epoch whose weights the model has.")
    skippedRows = _JvmProperty[int]("The number of rows that handleInvalid left out.")
    numWorkers = _JvmProperty[int]("The number of workers of sgd or adam, or 0 for another solver.")
    stepsPerRound = _JvmProperty[int](
        "The mini-batch steps between averagings of the workers, or 0 for a full-batch solver."
    )

    def __call__(self: R) -> R:
        """Lets ``summary()`` work as well as ``summary``, as it does on PySpark's perceptron."""
        return self

    def plot(self) -> Figure:
        """Draws the loss and any validation curves. It needs ``matplotlib``."""
        from firesteel import _plot

        unit = "Epoch" if self.numWorkers else "Iteration"
        return _plot.curves(self.history.collect(), self.bestEpoch, unit, self._metric)


class ClassificationSummary(Summary, MultilayerPerceptronClassificationSummary):
    """PySpark's summary of a classifier on labelled rows."""


class ClassificationTrainingSummary(
    TrainingRecord, MultilayerPerceptronClassificationTrainingSummary
):
    """PySpark's summary of a classifier on its training rows, with the history of the fit."""

    _metric = "Accuracy"


class RegressionSummary(Summary):
    """A regressor's errors, weighted by ``weightCol``, and averaged over a vector label."""

    predictionCol = _JvmProperty[str]("The column of the predictions.")
    labelCol = _JvmProperty[str]("The column of the labels.")
    numInstances = _JvmProperty[int]("The number of rows.")
    meanSquaredError = _JvmProperty[float]("The mean squared error.")
    rootMeanSquaredError = _JvmProperty[float]("The root of the mean squared error.")
    meanAbsoluteError = _JvmProperty[float]("The mean absolute error.")
    r2 = _JvmProperty[float]("The share of the labels' variance that the model explains.")


class RegressionTrainingSummary(RegressionSummary, TrainingRecord):
    """A regressor's errors on its training rows, with the history of the fit."""

    _metric = "RMSE"

    objectiveHistory = _JvmProperty[list[float]]("The loss at the start, and after each epoch.")
    totalIterations = _JvmProperty[int]("The epochs or iterations that ran.")


class EmbeddingTrainingSummary(TrainingRecord):
    """The history of a ``TextEmbedderTuner``'s fit."""

    _metric = "Recall at 10"

    objectiveHistory = _JvmProperty[list[float]]("The loss at the start, and after each epoch.")
    totalIterations = _JvmProperty[int]("The epochs that ran.")
    stepSize = _JvmProperty[float]("The learning rate that was set, or that fit chose.")
