package firesteel.ml.operator

import scala.util.Random

import org.apache.spark.ml.functions.array_to_vector
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.functions.col

import firesteel.SparkSuite
import firesteel.ml.MultilayerPerceptronClassifier
import firesteel.nn.{Flatten, Linear, Sequential}
import firesteel.pretrained.TinyModels

class ParquetBatchesSuite extends SparkSuite {
  private val Rows = 700
  private val BatchSetting = "spark.sql.parquet.columnarReaderBatchSize"

  private def randomRows(width: Int): DataFrame = {
    val random = new Random(width.toLong)
    val rows = Seq.tabulate(Rows)(id => (id, Array.fill(width)(random.nextInt(9).toFloat), id % 2))
    spark.createDataFrame(rows).toDF("id", "features", "label")
  }

  private def stored(rows: DataFrame): DataFrame = {
    val path = newPath()
    rows.coalesce(1).write.parquet(path)
    spark.read.parquet(path)
  }

  private def untrained(width: Int) = new MultilayerPerceptronClassifier()
    .setLayers(Array(width, 4, 2))
    .setMaxIter(0)
    .fit(randomRows(width).limit(4))

  private lazy val wide = randomRows(1000)
  private lazy val wideFile = stored(wide)
  private lazy val wideModel = untrained(1000)

  /** The rows of the largest batch that the query's scan reads. */
  private def batchRows(query: DataFrame): Int = {
    val scans = query.queryExecution.executedPlan.collect { case scan: FileSourceScanExec => scan }
    scans.head.executeColumnar().map(_.numRows).max()
  }

  private def withSetting[A](key: String, value: String)(body: => A): A = {
    spark.conf.set(key, value)
    try body
    finally spark.conf.unset(key)
  }

  test("images are read in short batches") {
    val rows =
      spark.createDataFrame(Seq.tabulate(Rows)(id => (TinyModels.pictures(id % 2), id % 2)))
    val file = stored(rows.toDF("features", "label"))
    val model = adam().setNetwork(Sequential(Flatten(), Linear(2))).setResize("crop")
      .setInputShape(Array(3, 64, 64)).setMaxIter(0).fit(file.limit(4))
    assert(batchRows(model.transform(file)) <= 256)
    assert(column(model.transform(file), "prediction").length == Rows)
  }

  test("wide features are read in short batches, and score as they do from memory") {
    def results(scored: DataFrame) = scored.collect().map(_.toString).sorted.toSeq
    val vectors = wide.withColumn("features", array_to_vector(col("features")))
    for ((rows, file) <- Seq(wide -> wideFile, vectors -> stored(vectors))) {
      for (query <- Seq[DataFrame => DataFrame](identity, _.filter("id % 3 > 0").drop("label"))) {
        val scored = wideModel.transform(query(file))
        assert(batchRows(scored) * 1000 <= (1 << 18))
        assert(results(scored) == results(wideModel.transform(query(rows))))
      }
    }
  }

  test("narrow features, other queries and the user's own setting keep their batches") {
    assert(batchRows(untrained(8).transform(stored(randomRows(8)))) == Rows)
    assert(batchRows(wideModel.transform(wideFile)) < Rows)
    assert(batchRows(wideFile.select("features")) == Rows)
    assert(withSetting(BatchSetting, "500")(batchRows(wideModel.transform(wideFile))) == 500)
  }

  test("the session's other settings still reach the reader") {
    val path = newPath()
    wide.withColumn("note", col("id").cast("string")).coalesce(1).write.parquet(path)
    def notes() = {
      val misspelt = spark.read.schema("features array<float>, NOTE string").parquet(path)
      wideModel.transform(misspelt).select("NOTE", "prediction").collect().count(!_.isNullAt(0))
    }
    assert(notes() == Rows)
    assert(withSetting("spark.sql.caseSensitive", "true")(notes()) == 0)
  }
}
