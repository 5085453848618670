"""The sides of against_trees.py. Each fits a split at its defaults, and scores the test rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.ml import Estimator, Pipeline
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.feature import Imputer, StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.regression import GBTRegressor

from common.sessions import THREADS, cached
from firesteel.ml import TabularClassifier, TabularRegressor

TREES = 100


@dataclass(frozen=True)
class Split:
    """The label is in the column ``label``. Two classes are 0 and 1."""

    train: pd.DataFrame
    test: pd.DataFrame
    has_classes: bool

    @property
    def texts(self) -> list[str]:
        return list(self.train.select_dtypes(exclude="number"))

    @property
    def numbers(self) -> list[str]:
        return list(self.train.drop(columns=[*self.texts, "label"]))


@dataclass(frozen=True)
class Outcome:
    predictions: Any
    fit_seconds: float


def firesteel_stage(split: Split) -> Any:
    return TabularClassifier() if split.has_classes else TabularRegressor()


def gbt_stage(split: Split) -> Pipeline:
    """Spark's gradient-boosted trees, after the feature stages that they need."""
    indices = [f"{name} index" for name in split.texts]
    with_nulls = [
        name for name in split.numbers if split.train[name].hasnans or split.test[name].hasnans
    ]
    stages: list[Any] = []
    if split.texts:
        stages.append(
            StringIndexer(inputCols=split.texts, outputCols=indices, handleInvalid="keep")
        )
    if with_nulls:
        stages.append(Imputer(inputCols=with_nulls, outputCols=with_nulls, strategy="median"))
    # Spark's trees refuse a column that has more categories than they have bins.
    bins = max([32, *(split.train[name].nunique() + 1 for name in split.texts)])
    trees = GBTClassifier if split.has_classes else GBTRegressor
    assembler = VectorAssembler(inputCols=split.numbers + indices, outputCol="features")
    return Pipeline(stages=[*stages, assembler, trees(maxIter=TREES, maxBins=bins)])


def in_spark(stage: Estimator[Any], split: Split) -> Outcome:
    """Runs a Spark estimator on cached rows."""
    train, test = cached(split.train), cached(split.test)
    started = time.perf_counter()
    model = stage.fit(train)
    seconds = time.perf_counter() - started
    scored = model.transform(test)
    wanted = vector_to_array(scored.probability)[1] if split.has_classes else scored.prediction
    predictions = [row[0] for row in scored.select(wanted).collect()]
    train.unpersist()
    test.unpersist()
    return Outcome(predictions, seconds)


def in_process(
    model: Any, split: Split, prepare: Callable[[pd.DataFrame], pd.DataFrame]
) -> Outcome:
    """Runs a model with scikit-learn's interface outside Spark, on what `prepare` makes of rows."""
    train, test = (prepare(rows.drop(columns="label")) for rows in (split.train, split.test))
    started = time.perf_counter()
    model.fit(train, split.train["label"].to_numpy())
    seconds = time.perf_counter() - started
    predictions = model.predict_proba(test)[:, 1] if split.has_classes else model.predict(test)
    return Outcome(predictions, seconds)


def categorised(split: Split, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their string columns as pandas categories."""
    both = pd.concat([split.train, split.test])
    kinds = {
        name: pd.CategoricalDtype(sorted(both[name].dropna().unique())) for name in split.texts
    }
    return rows.astype(kinds)


def xgboost(split: Split) -> Outcome:
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBClassifier if split.has_classes else XGBRegressor
    model = kind(enable_categorical=True, n_jobs=THREADS)
    return in_process(model, split, lambda rows: categorised(split, rows))


def catboost(split: Split) -> Outcome:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if split.has_classes else CatBoostRegressor
    model = kind(
        cat_features=split.texts, thread_count=THREADS, verbose=0, allow_writing_files=False
    )
    return in_process(model, split, lambda rows: rows.fillna(dict.fromkeys(split.texts, "missing")))


def realmlp(split: Split) -> Outcome:
    """RealMLP refuses missing numbers, so they are filled with the median."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    kind = RealMLP_TD_Classifier if split.has_classes else RealMLP_TD_Regressor
    medians = split.train[split.numbers].median()
    model = kind(device="cpu", n_threads=THREADS, random_state=0)
    return in_process(model, split, lambda rows: categorised(split, rows.fillna(medians)))


SIDES: dict[str, Callable[[Split], Outcome]] = {
    "Firesteel": lambda split: in_spark(firesteel_stage(split), split),
    "GBT": lambda split: in_spark(gbt_stage(split), split),
    "XGBoost": xgboost,
    "CatBoost": catboost,
    "RealMLP": realmlp,
}
