package firesteel.tabular

import org.apache.spark.SparkContext
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.functions.{lit, rand}

import firesteel.data.{Example, Examples}
import firesteel.nn.Network
import firesteel.nn.io.NetworkWeights
import firesteel.tabular.encoding.TableEncoding
import firesteel.task.{KryoSafe, NetworkSpec, KryoSafeBroadcast}

/** By how much the mean error grows when a column's values are shuffled among the rows. */
private[firesteel] final case class Importance(mean: Double, standardError: Double)

/**
 * Measures the permutation importances for a tabular model's `featureImportances`. The tasks divide
 * the columns among them, and all score the same sample of rows.
 */
private[firesteel] final class Importances(spec: NetworkSpec, learned: NetworkWeights, goal: Goal) {
  import Importances._

  /** The importance of each of the `encoding`'s columns, by name. */
  def of(
      encoding: TableEncoding,
      table: Dataset[_],
      examples: Examples,
      maxRows: Int,
      seed: Long): Map[String, Importance] = {
    val limit = (MaxSampleValues / (encoding.places + encoding.plain).max(1)).min(maxRows)
    // The order is random, so that a row's neighbour is any other row, however the table is sorted.
    val chosen = table.toDF().orderBy(rand(seed)).limit(limit)
    val valid = examples.of(chosen, lit(false)).flatMap(_.toOption).filter(_.weight > 0)
    val sample = KryoSafe.collect(valid)
    require(
      sample.length > 1,
      "featureImportances needs two or more rows with labels. Check the source and its filters.")
    // A column may have several encodings, which must be shuffled together.
    val byName = encoding.columns.indices.groupBy(encoding.columns(_).name).toVector
    val parts = byName.map(_._2.flatMap(encoding.spansOf).map { case (input, span) =>
      Part(spec.graph.inputPosition(input), span.toArray)
    })
    byName.map(_._1).zip(measured(table.sparkSession.sparkContext, sample, parts)).toMap
  }

  /** Runs the Spark job that shuffles each column's `parts` in turn and scores the `sample`. */
  private def measured(
      context: SparkContext,
      sample: IndexedSeq[Example],
      parts: IndexedSeq[Seq[Part]]): IndexedSeq[Importance] = {
    val shipped = KryoSafeBroadcast.from(context, ShuffleJob(spec, learned, goal, sample, parts))
    val tasks = context.parallelize(parts.indices, context.defaultParallelism.min(parts.length))
    try KryoSafe.collect(tasks.mapPartitions(shipped.value.importances(_)))
    finally shipped.destroy()
  }
}

private object Importances {

  /** The limit on the sample's values, which the driver holds. */
  private val MaxSampleValues: Int = 1 << 24

  /** Where a column's values lie: at the `span` of an input or, if that is empty, in all of it. */
  private final case class Part(input: Int, span: Array[Int]) {

    /** The `row` with this part taken from the `other`. */
    def swapped(row: Example, other: Example): Example = {
      val theirs = other.inputs(input)
      val values = if (span.isEmpty) theirs.toArray else row.inputs(input).toArray.clone()
      for (at <- span) values(at) = theirs(at)
      row.copy(inputs = row.inputs.updated(input, Vectors.dense(values)))
    }
  }

  /** Everything that a task needs. `parts` says for each column where its values lie. */
  private final case class ShuffleJob(
      spec: NetworkSpec,
      learned: NetworkWeights,
      goal: Goal,
      sample: IndexedSeq[Example],
      parts: IndexedSeq[Seq[Part]]) {

    /** The importance of each of these columns. Each row takes the column's value from the next row. */
    def importances(columns: Iterator[Int]): Iterator[Importance] = {
      val network = spec.startInTask()
      network.loadValues(learned.in(spec.precision))
      val usual = errors(network, sample.iterator)
      columns.map { column =>
        val shuffled = sample.indices.iterator.map { row =>
          val other = sample((row + 1) % sample.length)
          parts(column).foldLeft(sample(row))((changed, part) => part.swapped(changed, other))
        }
        summary(errors(network, shuffled).zip(usual).map { case (error, base) => error - base })
      }
    }

    /** Each row's log loss or squared error. */
    private def errors(network: Network, rows: Iterator[Example]): IndexedSeq[Double] =
      ScoredRows(network, spec, rows).map { case (row, output) =>
        goal.error(output, row.target.get)
      }.toVector

    /** The weighted mean of the growth in each row's error, and its standard error. */
    private def summary(growths: IndexedSeq[Double]): Importance = {
      val total = sample.map(_.weight).sum
      val shares = sample.map(_.weight / total)
      val mean = growths.indices.map(row => shares(row) * growths(row)).sum
      val variance = growths.indices.map(row => math.pow(shares(row) * (growths(row) - mean), 2))
      Importance(mean, math.sqrt(variance.sum))
    }
  }
}
