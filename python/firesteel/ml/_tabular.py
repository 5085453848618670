"""The classifier and the regressor that read a DataFrame's columns without preprocessing."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyspark.ml.wrapper import JavaEstimator, JavaModel
from pyspark.sql import DataFrame

from firesteel.ml import _folds, _keywords, _params
from firesteel.ml._estimator import TrainingEstimator
from firesteel.ml._model import FittedModel
from firesteel.ml._summaries import (
    RegressionSummary,
    RegressionTrainingSummary,
)
from firesteel.ml._typed_labels import TypedLabelModel
from firesteel.ml._values import AnyPath, toPath
from firesteel.nn._module import Json

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from typing_extensions import Unpack

# This patches CrossValidator to mark its foldCol, which a tabular stage would take for a feature.
_folds.install()


class TabularModel(FittedModel, JavaModel, _params.TableParams):
    """The base of the models that score raw tables."""

    # The error by which importances are measured, for the axis of a plot.
    _error_name: str

    def featureImportances(self, dataset: DataFrame, maxRows: int = 10000) -> DataFrame:
        """Returns a row for each input ``column``, the most important first.

        Its ``importance`` is by how much the mean log loss or squared error grows when its values
        are shuffled among up to ``maxRows`` random rows. ``standardError`` is the standard
        error of that growth.
        """
        if self._remote is None:
            ranked: DataFrame = self._call_java("featureImportances", dataset, maxRows)
            return ranked
        # The rows are collected, or a Connect server would measure again for each query of them.
        rows = self._remote.frame(self, "featureImportances", dataset, maxRows).collect()
        schema = "column string, importance double, standardError double"
        return dataset.sparkSession.createDataFrame(rows, schema)

    def plotFeatureImportances(
        self, dataset: DataFrame, maxRows: int = 10000, maxColumns: int = 30
    ) -> Figure:
        """Draws the ``maxColumns`` most important columns. It needs ``matplotlib``."""
        from firesteel import _plot

        ranked = self.featureImportances(dataset, maxRows).collect()
        return _plot.importances(ranked[:maxColumns], self._error_name)

    def to_onnx(self, path: AnyPath) -> None:
        """Writes the model and its encoding of columns to a local ONNX file. It needs ``onnx``.

        The graph has an input for each column that the model reads. It gives a classifier's
        ``probability``, or a regressor's ``prediction`` and any ``quantiles``.
        """
        from firesteel._onnx import tables

        tables.export(self, Path(toPath(path)))

    def _layout(self) -> Json:
        """The model's column encodings, label and sizes, as Scala's ``LayoutJson`` writes them."""
        layout: Json = json.loads(self._call_java("layoutJson"))
        return layout


class TabularClassificationModel(TabularModel, TypedLabelModel):
    """A trained :class:`TabularClassifier`."""

    _error_name = "log loss"


class TabularClassifier(
    TrainingEstimator,
    JavaEstimator[TabularClassificationModel],
    _params.TableSetters,
    _params.ClassWeightSetters,
    _params.ClassOutputSetters,
):
    """Learns classes from a table as it is: strings, nulls, dates, ids and unscaled numbers.

    The label is a string, a boolean or a number or, for several labels, an array of 0 and 1.
    ``explainParams()`` describes every keyword.

    >>> model = TabularClassifier(labelCol="income").fit(table)
    """

    def __init__(self, **params: Unpack[_keywords.TabularClassifier]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> TabularClassificationModel:
        return TabularClassificationModel._of(java_model)


class TabularRegressionModel(
    TabularModel, _params.TableRegressionParams, _params.NumberOutputSetters
):
    """A trained :class:`TabularRegressor`."""

    _error_name = "squared error"

    @property
    def numOutputs(self) -> int:
        """The number of values in a prediction."""
        return int(self._call_java("numOutputs"))

    @property
    def summary(self) -> RegressionTrainingSummary:
        """The record of the fit, and the model's errors on its training rows."""
        return self._training_summary(RegressionTrainingSummary)

    def evaluate(self, dataset: DataFrame) -> RegressionSummary:
        """The model's errors on labelled rows."""
        return self._evaluation(RegressionSummary, dataset)


class TabularRegressor(
    TrainingEstimator,
    JavaEstimator[TabularRegressionModel],
    _params.TableSetters,
    _params.TableRegressionSetters,
    _params.NumberOutputSetters,
):
    """Learns a number, or an array of several, from a table as it is.

    ``quantileProbabilities`` adds quantiles. ``explainParams()`` describes every keyword.

    >>> model = TabularRegressor(labelCol="price").fit(table)
    """

    def __init__(self, **params: Unpack[_keywords.TabularRegressor]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> TabularRegressionModel:
        return TabularRegressionModel._of(java_model)
