package firesteel.ml.operator

import java.util.concurrent.ConcurrentLinkedQueue

import org.apache.spark.sql.streaming.Trigger
import org.apache.spark.sql.{ForeachWriter, Row}

import firesteel.SparkSuite
import firesteel.ml.NetworkRegressor

/** Real-time mode, which takes the same path, needs Spark 4.1 and is tested from Python. */
class ContinuousSuite extends SparkSuite {
  test("a continuous stream's rows are scored once each, as they arrive") {
    val model = new NetworkRegressor().setNetwork(Counting).setMaxIter(0).setHandleInvalid("skip")
      .fit(blobs(2).selectExpr("array(label) as features", "label"))
    val rows = spark.readStream.format("rate").option("rowsPerSecond", 4).option("numPartitions", 1)
      .load().selectExpr("array(if(value = 1, double('NaN'), value)) as features")
    Counting.batches.clear()
    // No epoch ends, and no block fills, while the test waits.
    val query = model.transform(rows).filter("prediction >= 0").select("prediction").writeStream
      .foreach(new ContinuousSuite.Sink).trigger(Trigger.Continuous("1 hour"))
      .option("checkpointLocation", scratch.resolve("stream").toString).start()
    try eventually(assert(ContinuousSuite.seen.toArray.take(3) === Array(0.0, 2.0, 3.0)))
    finally query.stop()
    assert(Counting.batches.toArray.toSet == Set(1))
    assert(Counting.batches.size <= ContinuousSuite.seen.size + 1)
  }
}

private object ContinuousSuite {
  val seen = new ConcurrentLinkedQueue[Double]

  final class Sink extends ForeachWriter[Row] {
    override def open(partition: Long, epoch: Long): Boolean = true
    override def process(row: Row): Unit = seen.add(row.getDouble(0))
    override def close(failure: Throwable): Unit = ()
  }
}
