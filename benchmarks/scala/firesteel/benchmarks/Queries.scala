package firesteel.benchmarks

import java.nio.file.Files

import org.apache.commons.io.FileUtils
import org.apache.spark.ml.Transformer
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, monotonically_increasing_id, rand}

import firesteel.Firesteel
import firesteel.examples.FashionMnist
import firesteel.ml.NetworkClassifier
import firesteel.benchmarks.Contender.median

/**
 * Times queries around a perceptron's `transform`, in turns. The arguments are Fashion-MNIST's
 * folder, the number of turns, and a pattern that picks rows.
 */
object Queries {
  private val ExtraColumns: Seq[String] = (0 until 100).map(at => s"passing$at")
  private val WarmUpTurns: Int = 4

  def main(args: Array[String]): Unit = {
    val spark = LocalCluster.session("local[2]")
    val turns = args(1).toInt
    val images = FashionMnist.load(spark, args(0), "train", 2)
    val model = new NetworkClassifier()
      .setNetwork(new Workload("mlp", 1).module)
      .setMaxIter(0)
      .fit(images.limit(9))
    val wide = widened(images).cache()
    val folder = Files.createTempDirectory("firesteel-queries")
    try {
      wide.write.parquet(s"$folder/rows")
      println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}; medians of $turns turns\n")
      for {
        (source, rows) <- Seq("cached" -> wide, "Parquet" -> spark.read.parquet(s"$folder/rows"))
        (work, measure) <- Seq("filter" -> filtering _, "passing" -> passing _)
        if args(2).r.findFirstIn(s"$work $source").nonEmpty
      } println(s"$work $source: ${measure(model, rows, turns)}")
    } finally FileUtils.deleteDirectory(folder.toFile)
    spark.stop()
  }

  /** Adds an id, and the columns that only pass through. */
  private[benchmarks] def widened(rows: DataFrame): DataFrame = {
    val extras = ExtraColumns.zipWithIndex.map { case (name, seed) => rand(seed.toLong).as(name) }
    rows.select(col("*") +: monotonically_increasing_id().as("id") +: extras: _*)
  }

  private[benchmarks] def filterAfter(model: Transformer, wide: DataFrame): DataFrame =
    onePercent(model.transform(wide.drop(ExtraColumns: _*)))

  /** Computes every column of every row, and throws the result away. */
  private[benchmarks] def run(query: DataFrame): Unit =
    query.write.format("noop").mode("overwrite").save()

  private def onePercent(rows: DataFrame): DataFrame = rows.filter(col("id") % 100 === 0)

  /** Compares a filter before `transform` with the same filter after it. */
  private def filtering(model: Transformer, wide: DataFrame, turns: Int): String = {
    val filterBefore = model.transform(onePercent(wide.drop(ExtraColumns: _*)))
    val queries = Seq(filterBefore, filterAfter(model, wide))
    val times = inTurns(turns, queries).transpose.map(median)
    f"${times(0)}%.0f ms before transform, ${times(1)}%.0f ms after, ${times(1) / times(0)}%.2fx"
  }

  /** Measures what 100 columns that only pass through add to a projection and to `transform`. */
  private def passing(model: Transformer, wide: DataFrame, turns: Int): String = {
    val inputs = Seq(wide.drop(ExtraColumns: _*), wide)
    val projections = inputs.map(_.withColumn("next", col("label") + 1))
    val times = inTurns(turns, projections ++ inputs.map(model.transform(_)))
    def added(narrow: Int): String = {
      val before = median(times.map(_(narrow)))
      f"${median(times.map(turn => turn(narrow + 1) - turn(narrow)))}%.0f ms to $before%.0f"
    }
    s"100 columns add ${added(0)} for a projection, and ${added(2)} for transform"
  }

  /** For each turn, the milliseconds of each query. */
  private def inTurns(turns: Int, queries: Seq[DataFrame]): Seq[Seq[Double]] = {
    def milliseconds(query: DataFrame): Double = 1e3 * Contender.timed(run(query))._2
    Seq.fill(WarmUpTurns + turns)(queries.map(milliseconds)).drop(WarmUpTurns)
  }
}
