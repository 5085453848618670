"""Marks a tuner's ``foldCol``, so that the tabular stages do not learn from it.

``CrossValidator`` leaves that column in the rows that it hands to its estimator. The mark is a
key in the column's metadata, which other estimators ignore.
"""

import functools
from typing import Any

from pyspark.ml.tuning import CrossValidator
from pyspark.sql import DataFrame

_MARK = "firesteel.foldCol"
_fit = CrossValidator._fit


@functools.wraps(_fit)
def _fit_marked(self: CrossValidator, dataset: DataFrame) -> Any:
    name = self.getFoldCol()
    if name and name in dataset.columns:
        dataset = dataset.withMetadata(name, {**dataset.schema[name].metadata, _MARK: True})
    return _fit(self, dataset)


def install() -> None:
    """Patches PySpark's ``CrossValidator`` for the whole process."""
    CrossValidator._fit = _fit_marked  # type: ignore[method-assign]
