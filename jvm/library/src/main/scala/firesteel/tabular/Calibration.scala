package firesteel.tabular

import org.apache.spark.rdd.RDD

import firesteel.data.Example
import firesteel.nn.io.NetworkWeights
import firesteel.tabular.statistics.{ColumnSurvey, DistinctSample}
import firesteel.task.NetworkSpec

/** An output becomes `scale` times itself, plus `shift`. */
private[firesteel] final case class Adjustment(scale: Double = 1, shift: Double = 0)

/**
 * Split conformal calibration: each quantile moves until its share of the validation rows lies
 * below it. A network's own are too close together, since it has seen the rows that it fits.
 */
private[firesteel] object Calibration {
  private val SampledRows: Int = 1 << 14

  /** The rows that a third must have beyond its quantile, to be calibrated by itself. */
  private val LeastInTail: Double = 15

  /** A validation row's predicted quantile, and by how much its label lies above that. */
  private final case class Miss(predicted: Double, error: Double, weight: Double)

  /**
   * One for each of a member's outputs.
   *
   * @param isForward whether the `validation` rows are later ones. Their drift then widens the
   *   intervals on both sides, since the next period's may go the other way.
   */
  def adjustments(
      validation: RDD[Example],
      spec: NetworkSpec,
      learned: NetworkWeights,
      objective: EnsembleObjective,
      goal: NumberGoal,
      isForward: Boolean): IndexedSeq[Adjustment] = {
    val parts = ScoredRows.summaries(validation, spec, learned) { rows =>
      val sample = new DistinctSample[Array[Double]](SampledRows)
      for ((row, outputs) <- rows) {
        val target = row.target.get.toArray
        val values = objective.chosenMean(outputs, 0, target) ++ goal.observed(target) :+ row.weight
        sample.add(ColumnSurvey.hashOf(values))(values)
      }
      sample
    }
    parts.tail.foreach(parts.head.addAll)
    val rows = parts.head.items
    def misses(output: Int): IndexedSeq[Miss] = rows.map { row =>
      val (predicted, observed) = (row.value(output), row.value(goal.outputs + output))
      Miss(predicted, observed - predicted, row.value.last * row.count.toDouble)
    }
    val ofQuantiles = (0 until goal.targets).flatMap { target =>
      val each = goal.target.levels.zipWithIndex.map { case (level, at) =>
        misses(goal.targets + target * goal.quantilesEach + at) -> level
      }
      if (!isForward) each.map((straightened _).tupled)
      else symmetric(each.map((quantile _).tupled), goal.normalScores).map(Adjustment(1, _))
    }
    Vector.fill(goal.targets)(Adjustment()) ++ ofQuantiles
  }

  /** Weight decay pulls outputs to the middle, so the lowest and the highest third may differ. */
  private def straightened(misses: IndexedSeq[Miss], level: Double): Adjustment = {
    val (sorted, third) = (misses.sortWith(_.predicted < _.predicted), misses.length / 3)
    val slope =
      if (third * level.min(1 - level) < LeastInTail) 0
      else {
        val (low, high) = (sorted.take(third), sorted.takeRight(third))
        val distance = high(third / 2).predicted - low(third / 2).predicted
        val rise = quantile(high, level) - quantile(low, level)
        if (distance > 0) (rise / distance).max(-0.25).min(0.25) else 0
      }
    val left = misses.map(miss => miss.copy(error = miss.error - slope * miss.predicted))
    Adjustment(1 + slope, quantile(left, level))
  }

  private def quantile(misses: IndexedSeq[Miss], level: Double): Double = {
    val sorted = misses.sortWith(_.error < _.error)
    val totals = sorted.scanLeft(0.0)(_ + _.weight).tail
    sorted(totals.indexWhere(_ >= level * totals.last)).error
  }

  /** Shifts in proportion to the levels' normal `scores`, as large as the worse side needs. */
  private def symmetric(shifts: Seq[Double], scores: Seq[Double]): Seq[Double] = {
    val sides = shifts.zip(scores).filter(_._2.abs > 0.1).groupBy(_._2 > 0).values
    val widths = sides.map { side =>
      side.map { case (shift, score) => shift * score }.sum / side.map(pair =>
        pair._2 * pair._2).sum
    }
    val width = widths.foldLeft(0.0)(_ max _)
    scores.map(_ * width)
  }
}
