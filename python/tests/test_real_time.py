"""Streams in Spark's real-time mode, from the source and to the sink of Spark's own tests."""

import time

import pytest

from conftest import column
from firesteel import ml, nn

pytestmark = pytest.mark.classic("its source and its sink are objects in the JVM")

COLUMNS = (
    "value as id",
    "array(value % 3, if(value = 5, double('NaN'), 1)) as features",
    "concat('Parcel ', value, ' came late') as text",
    "value % 3 as size",
)


def labelled(spark):
    rows = spark.range(10, 70).withColumnRenamed("id", "value")
    return rows.selectExpr(*COLUMNS, "int(value % 3 = 0) as label")


def perceptron(spark):
    return ml.MultilayerPerceptronClassifier(layers=[2, 3, 2], maxIter=3).fit(labelled(spark))


def regressor(spark):
    return ml.NetworkRegressor(network=nn.Linear(1), maxIter=1).fit(labelled(spark))


def tabular(spark):
    return ml.TabularClassifier(inputCols=["size"], maxIter=1).fit(labelled(spark))


def embedder(spark):
    return ml.TextEmbedder.pretrained("sentence-transformers/all-MiniLM-L6-v2")


def start(spark, stream, sink, folder):
    """No writer takes this sink. The first batch lasts for an hour."""
    jvm, none = spark._jvm, spark._jvm.scala.Option.empty()
    streaming = jvm.org.apache.spark.sql.streaming
    return spark._jsparkSession.streams().startQuery(
        *(none, none, jvm.scala.Some(str(folder))),
        stream._jdf,
        jvm.PythonUtils.toScalaMap({}),
        sink,
        streaming.OutputMode.Update(),
        *(False, True),
        streaming.Trigger.RealTime("1 hour"),
        jvm.org.apache.spark.util.SystemClock(),
        *(none, none),
    )


@pytest.mark.parametrize(
    ("make", "output"),
    [
        (perceptron, "probability"),
        (regressor, "prediction"),
        (tabular, "probability"),
        (embedder, "embedding"),
    ],
)
def test_each_row_is_answered_before_the_next_arrives(spark, tmp_path, make, output):
    model = make(spark).setHandleInvalid("skip")
    sql = spark._jvm.org.apache.spark.sql
    sources = sql.execution.streaming.sources
    source = sources.LowLatencyMemoryStream.singlePartition(
        spark._jsparkSession, sql.Encoders.INT()
    )
    sink = sources.ContinuousMemorySink()

    def scored(rows):
        return model.transform(rows.selectExpr(*COLUMNS)).selectExpr(
            "id", f"string({output}) as answer"
        )

    batch = scored(spark.range(4, 8).withColumnRenamed("id", "value")).localCheckpoint()
    kept = list(column(batch, "id"))
    query = start(spark, scored(type(batch)(source.toDF(), spark)), sink, tmp_path)
    try:
        for value in range(4, 8):
            source.addData(spark._jvm.PythonUtils.toSeq([value]))
            deadline = time.monotonic() + 60
            while sink.allData().size() < sum(each <= value for each in kept):
                assert query.isActive() and time.monotonic() < deadline, query.exception()
                time.sleep(0.01)
    finally:
        query.stop()
    answers = spark._jvm.scala.jdk.javaapi.CollectionConverters.asJava(sink.allData())
    assert [row.mkString(" ") for row in answers] == [
        f"{id} {text}" for id, text in batch.collect()
    ]
