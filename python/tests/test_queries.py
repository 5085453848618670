"""Queries that mix `transform` with Python's UDFs."""

from pyspark.sql import functions

from firesteel import ml, nn


def test_rows_that_a_python_filter_drops_are_not_scored(spark):
    """Spark pushes a filter on the prediction below the UDF, where the null row would fail."""
    features = "if(id = 7, null, array(id % 3, 1)) as features"
    rows = spark.range(20).selectExpr("id", features, "id % 2 as label")
    model = ml.NetworkClassifier(network=nn.Linear(2), maxIter=0).fit(rows.filter("id != 7"))
    is_present = functions.udf(lambda values: values is not None, "boolean", useArrow=False)
    doubled = functions.udf(lambda value: 2 * value, "double", useArrow=False)
    expected = model.transform(rows.filter("id != 7")).selectExpr("id", "2 * prediction").collect()
    # With this off, Spark 4.2 and later push filters as the earlier releases do.
    setting = "spark.sql.optimizer.avoidDoubleFilterEval"
    spark.conf.set(setting, "false")
    try:
        scored = model.transform(rows.filter(is_present("features"))).filter("prediction < 2")
        assert scored.select("id", doubled("prediction")).collect() == expected
    finally:
        spark.conf.unset(setting)
