"""Firesteel's side of the benchmarks of published models: a whole Spark job."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from common.sessions import cached, start_session
from firesteel.ml import ImageEmbedder, TextEmbedder
from published_models import PublishedModel


def start_embedding_session() -> None:
    # Past this size, Spark would put all the photos in one partition, and so on one core.
    start_session().conf.set("spark.sql.execution.arrow.localRelationThreshold", "1g")


def embedding_job(model: PublishedModel, precision: str, inputs: list[Any]) -> Callable[[], Any]:
    """Caches the inputs in Spark, and returns the job that embeds them and collects the result.

    The precision "default" leaves that param unset.
    """
    stage: Any = (TextEmbedder if model.reads_text else ImageEmbedder).pretrained(model.name)
    if precision != "default":
        stage.setPrecision(precision)
    rows = cached(pd.DataFrame({stage.getInputCol(): inputs}))
    return lambda: np.stack(stage.transform(rows).select("embedding").toPandas().embedding)
