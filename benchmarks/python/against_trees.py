"""Compares the tabular estimators with boosted trees, RealMLP and ALS.

Usage: against_trees.py TABLES MOVIELENS SPLITS WORK

SPLITS is the number of random train/test splits. WORK is a pattern that picks among "TABLE SIDE",
such as "adult CatBoost", and "ratings", "scoring", "scaling" and "workers".
"""

import itertools
import re
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from common.sessions import THREADS, cached, start_session
from firesteel.ml import TabularClassifier, TabularRegressor
from table_peers import SIDES, Split, firesteel_stage, gbt_stage

# Each table, with its label column.
LABELS = {
    "penguins": "body_mass_g",
    "txhousing": "median",
    "california_housing": "MedHouseVal",
    "adult": "income",
    "diamonds": "price",
    "bio_train": "target",
}
# These columns number bio_train's rows and queries. Its task does not count them as features.
ROW_IDS = ["EXAMPLE_ID", "BLOCK_ID"]
SCORED_ROWS = 1_000_000


def splits(rows: pd.DataFrame, label: str, seeds: range) -> Iterator[Split]:
    """One random 80/20 split for each seed."""
    rows = rows.drop(columns=ROW_IDS, errors="ignore").dropna(subset=label)
    rows = rows.rename(columns={label: "label"})
    has_classes = rows["label"].nunique() == 2
    rows["label"] = pd.factorize(rows["label"], sort=True)[0] if has_classes else rows["label"]
    for seed in seeds:
        order, cut = np.random.default_rng(seed).permutation(len(rows)), len(rows) * 4 // 5
        yield Split(rows.iloc[order[:cut]], rows.iloc[order[cut:]], has_classes)


def error(split: Split, predictions: Any) -> float:
    """One minus the AUC for two classes, and else the RMSE."""
    if split.has_classes:
        return float(1 - roc_auc_score(split.test["label"], predictions))
    return float(root_mean_squared_error(split.test["label"], predictions))


def compare(folder: Path, count: int, work: str) -> None:
    print("| Table | Side | RMSE or 1 - AUC | Fit | First split |\n|---|---|---|---|---|")
    for (table, label), side in itertools.product(LABELS.items(), SIDES):
        if re.search(work, f"{table} {side}"):
            table_splits = list(
                splits(pd.read_parquet(folder / f"{table}.parquet"), label, range(count))
            )
            outcomes = [SIDES[side](split) for split in table_splits]
            errors = [
                error(split, found.predictions)
                for split, found in zip(table_splits, outcomes, strict=True)
            ]
            seconds = statistics.mean(found.fit_seconds for found in outcomes)
            figures = f"{statistics.mean(errors):.5g} | {seconds:.1f} s | {errors[0]:.5g}"
            print(f"| {table} | {side} | {figures} |", flush=True)


def rmse(scored: DataFrame) -> float:
    return RegressionEvaluator().evaluate(scored)


def tuned_als(train: DataFrame, test: DataFrame) -> float:
    """The test RMSE of ALS, tuned on a fifth of the training rows. A new film gets the mean."""
    mean = train.selectExpr("avg(label)").collect()[0][0]

    # The settings are the rank and regParam.
    def als_rmse(settings: tuple[int, float], fitted: DataFrame, scored: DataFrame) -> float:
        als = ALS(
            userCol="user", itemCol="movie", ratingCol="label", numUserBlocks=2, numItemBlocks=2
        )
        model = als.setRank(settings[0]).setRegParam(settings[1]).setSeed(0).fit(fitted)
        return rmse(model.transform(scored).fillna({"prediction": mean}))

    parts = train.randomSplit([4.0, 1.0], seed=0)
    grid = itertools.product((5, 20, 60), (0.05, 0.1, 0.15, 0.2))
    return als_rmse(min(grid, key=lambda settings: als_rmse(settings, *parts)), train, test)


def ratings(folder: Path, count: int) -> None:
    """Compares TabularRegressor with Spark's ALS on MovieLens."""
    rows = pd.read_csv(folder / "ratings.csv", usecols=["user", "movie", "rating"])
    errors = []
    for split in splits(rows, "rating", range(count)):
        train, test = cached(split.train), cached(split.test)
        model = TabularRegressor(categoricalCols=["user", "movie"]).fit(train)
        errors.append((rmse(model.transform(test)), tuned_als(train, test)))
    ours, theirs = np.mean(errors, axis=0)
    print(f"\nMovieLens 100k, RMSE: Firesteel {ours:.4f}, ALS {theirs:.4f}", flush=True)


def repeated(rows: DataFrame, count: int) -> DataFrame:
    """Repeats the rows until there are `count`, and caches them."""
    copies = rows.selectExpr("*", f"explode(sequence(0, {count // rows.count()})) as copy")
    many = copies.drop("copy").limit(count).repartition(THREADS).cache()
    many.count()
    return many


def scoring(split: Split) -> None:
    """Times `transform` on a million rows, against Spark's boosted trees."""
    train, many = cached(split.train), repeated(cached(split.test), SCORED_ROWS)
    stages = {
        "1 member": TabularClassifier(ensembleSize=1),
        "the default members": firesteel_stage(split),
        "GBT": gbt_stage(split),
    }
    models = [stage.fit(train) for stage in stages.values()]

    def seconds(model: Any) -> float:
        scored = model.transform(many).select("probability", "prediction")
        started = time.perf_counter()
        scored.write.format("noop").mode("overwrite").save()
        return time.perf_counter() - started

    turns = [list(map(seconds, models)) for _ in range(4)][1:]
    for name, times in zip(stages, zip(*turns, strict=True), strict=True):
        print(f"Scoring {SCORED_ROWS:,} rows of Adult, {name}: {statistics.median(times):.2f} s")
    many.unpersist()


def scaling(split: Split) -> None:
    """Measures how an epoch's time and native memory grow with the rows."""
    jvm: Any = SparkSession.active()._jvm
    for count, params in ((60_000, {}), (600_000, {}), (600_000, {"numWorkers": 1})):
        rows = repeated(cached(split.train), count)
        done, sizes = threading.Event(), [0]

        def watch(done: threading.Event = done, sizes: list[int] = sizes) -> None:
            while not done.wait(0.2):
                sizes.append(jvm.firesteel.Firesteel.liveBytes())

        threading.Thread(target=watch, daemon=True).start()
        summary = TabularClassifier(maxIter=3).setParams(**params).fit(rows).summary
        done.set()
        seconds = statistics.median(epoch.seconds for epoch in summary.history.collect())
        figures = f"{seconds:.2f} s an epoch, {max(sizes) / 2**20:.1f} native MiB"
        print(f"{count:,} rows, numWorkers {summary.numWorkers}: {figures}")
        rows.unpersist()


def workers(split: Split) -> None:
    """Measures how the test AUC depends on the number of workers."""
    train, test = cached(split.train), cached(split.test)
    for count in (1, 8, 32):
        model = TabularClassifier(numWorkers=count).fit(train)
        scored = model.transform(test).select("label", "probability").collect()
        auc = roc_auc_score([row.label for row in scored], [row.probability[1] for row in scored])
        print(f"Adult, numWorkers {count}: AUC {auc:.4f}", flush=True)


def main(tables: str, movielens: str, count: str, work: str) -> None:
    start_session()
    compare(Path(tables), int(count), work)
    if re.search(work, "ratings"):
        ratings(Path(movielens), int(count))
    adult = next(splits(pd.read_parquet(Path(tables, "adult.parquet")), LABELS["adult"], range(1)))
    if re.search(work, "scoring"):
        scoring(adult)
    if re.search(work, "scaling"):
        scaling(adult)
    if re.search(work, "workers"):
        workers(adult)


if __name__ == "__main__":
    main(*sys.argv[1:])
