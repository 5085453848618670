package firesteel.ml

import java.util.concurrent.atomic.AtomicInteger

import org.apache.spark.TaskContext
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, concat, lit, udf}

import firesteel.SparkSuite
import firesteel.pretrained.PublishedSuite

/** Every kind of job stops reading rows soon after it is cancelled. */
class CancellationSuite extends PublishedSuite {
  import CancellationSuite._

  /**
   * Parquet is read in batches of 4,096 rows, and Spark itself checks for cancellation only between
   * them.
   */
  private lazy val table: DataFrame = {
    val path = newPath()
    spark
      .range(0, Rows.toLong, 1, 1)
      .select(
        concat(lit("word "), col("id")).as("text"),
        (col("id") % 2).cast("double").as("label"))
      .write
      .parquet(path)
    spark.read.parquet(path)
  }

  private def tripping(name: String): DataFrame = table.select(
    udf((text: String) => trip(text)).asNondeterministic()(col("text")).as(name),
    col("label"))

  private def texts = tripping("text")
  private def numbers =
    tripping("text").selectExpr("array(double(length(text)), label) as features", "label")

  private val jobs = Seq[(String, () => Any)](
    "a fit on a frozen backbone" ->
      (() =>
        new TextClassifier().setBaseModel(tiny("bert")).setFrozen(Array("backbone")).fit(texts)),
    "fine-tuning" -> (() => new TextClassifier().setBaseModel(tiny("bert")).fit(texts)),
    "embedding" -> (() => TextEmbedder.pretrained(tiny("bert")).transform(texts).collect()),
    "a network's fit" -> (() => adam().setInputShape(Array(2)).fit(numbers)),
    "a table's survey" -> (() => new TabularClassifier().fit(texts)),
    "a belief network's fit" ->
      (() =>
        new RestrictedBoltzmannMachine().setVisibleUnits("gaussian").setHiddenSize(2).fit(numbers)))

  for ((name, run) <- jobs) {
    test(s"$name stops reading rows once it is cancelled") {
      table
      seen.set(0)
      val context = spark.sparkContext
      context.setJobGroup(Group, name, interruptOnCancel = false)
      try assertRefused("cancelled")(run())
      finally context.clearJobGroup()
      eventually(assert(ended.getAndSet(0) == 1))
      // The longest block is one of a sample, from which fine-tuning starts its head.
      assert(seen.get >= TripsAt && seen.get < Rows * 3 / 4)
      assertNothingLive()
    }
  }
}

object CancellationSuite {
  private val Rows = 4000
  private val TripsAt = 20
  private val Group = "doomed"
  private val seen = new AtomicInteger
  private val ended = new AtomicInteger

  /** Cancels its own job at one row, and goes on once the task has been told. */
  private def trip(text: String): String = {
    if (seen.incrementAndGet() == TripsAt) {
      val task = TaskContext.get()
      task.addTaskCompletionListener[Unit](_ => ended.incrementAndGet())
      SparkSuite.session.sparkContext.cancelJobGroup(Group)
      while (!task.isInterrupted()) Thread.sleep(1)
    }
    text
  }
}
