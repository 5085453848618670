"""The base of the tabular and pretrained classification models, whose labels have any type."""

from __future__ import annotations

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pyspark.ml.classification import MultilayerPerceptronClassificationSummary
from pyspark.sql import DataFrame

from firesteel.ml import _params
from firesteel.ml._model import FittedModel
from firesteel.ml._summaries import ClassificationSummary, ClassificationTrainingSummary

# Parsers of a class's name, by the prefix of the label's SQL type. Any other type is an integer.
_LABEL_READERS: dict[str, Callable[[str], Any]] = {
    "string": str,
    "boolean": lambda text: text == "true",
    "decimal": Decimal,
    "double": float,
    "float": float,
}


class TypedLabelModel(FittedModel, _params.ClassWeightParams, _params.ClassOutputSetters):
    """A classification model that predicts classes in the label's own type."""

    @property
    def numClasses(self) -> int:
        """The length of ``probability``: the number of classes, or of multi-label outputs."""
        return int(self._call_java("numClasses"))

    @property
    def labels(self) -> list[Any]:
        """The classes in the label's own type, in the order of ``probability``.

        Whole numbers from 0 to 1,999 are their own positions, so numbers that never occurred in
        training are listed too. In multi-label classification this has the labels' names, or else
        their positions.
        """
        target = json.loads(self._call_java("targetJson"))
        # A multi-label target has no classes. Its "shares" have one entry for each label.
        if "classes" not in target:
            return list(target.get("names", range(len(target["shares"]))))
        kind = json.loads(target["type"])
        read = next((parse for name, parse in _LABEL_READERS.items() if kind.startswith(name)), int)
        return [read(name) for name in target["listed"]]

    @property
    def summary(self) -> ClassificationTrainingSummary:
        """The history of the fit, and the model's metrics on its training rows."""
        return self._training_summary(ClassificationTrainingSummary)

    def evaluate(self, dataset: DataFrame) -> MultilayerPerceptronClassificationSummary:
        """The model's metrics on labelled rows. Those by label are in the order of ``labels``."""
        return self._evaluation(ClassificationSummary, dataset)
