package firesteel.tabular

import org.apache.spark.rdd.RDD

import firesteel.data.Example
import firesteel.nn.io.NetworkWeights
import firesteel.tabular.encoding.Drift
import firesteel.tabular.statistics.{ColumnSurvey, DistinctSample}
import firesteel.task.NetworkSpec

/** A linear correction: an output becomes `scale` times itself, plus `shift`. */
private[firesteel] final case class Adjustment(scale: Double = 1, shift: Double = 0)

/**
 * The corrections that make a regressor's quantiles hold on new rows. A member is one network of
 * the table's ensemble, and a target is one number of the label.
 *
 * @param adjustments one for each of a member's outputs
 * @param drifts for each target, how its intervals widen outside the period of training
 */
private[firesteel] final case class Calibration(
    adjustments: IndexedSeq[Adjustment],
    drifts: IndexedSeq[Option[Drift]])

/**
 * Split conformal calibration: each quantile is moved until its share of the held-out rows lies
 * below it. A network's raw quantiles are too close together, because it has seen the rows it fits.
 *
 * A level is a quantile's probability, such as 0.9, and its normal score is the standard normal
 * quantile there. With forward folds, which [[Folds]] describes, validation uses the latest rows.
 */
private[firesteel] object Calibration {

  /** The most held-out rows that are brought to the driver. */
  private val SampledRows: Int = 1 << 14

  /** An adjustment gets a slope only if a third of the rows has this many beyond the quantile. */
  private val LeastInTail: Double = 15

  /** With fewer held-out rows inside the period of training, the later rows calibrate all. */
  private val LeastInside: Int = 20

  /** An adjustment changes the scale of an output by at most this share. */
  private val MaxSlope: Double = 0.25

  /** A forecast's error stays level, or grows as a random walk's does. See `Drift.power`. */
  private val DriftPowers: Seq[Double] = Seq(0, 0.5)

  /** A level whose normal score is nearer to 0 is about the median, which has no side. */
  private val LeastScore: Double = 0.1

  /**
   * One held-out row at one quantile.
   *
   * @param error by how much its label lies above the `predicted` quantile
   * @param time its place in the period of training, from 0 to 1
   */
  private final case class Miss(
      predicted: Double,
      error: Double,
      weight: Double,
      time: Double,
      isValidation: Boolean)

  /**
   * Calibrates one trained ensemble. The trend input is the network's input that holds the numbers,
   * such as a time, along which a regressor extrapolates.
   *
   * @param heldOut the validation rows and, with forward folds, the others that the first member
   *   has not seen. Each has the trend input as its last input.
   * @param isForward whether the validation rows are the latest ones
   * @param timeInput where the trend input holds the time, if it does
   */
  def of(
      heldOut: RDD[Example],
      spec: NetworkSpec,
      learned: NetworkWeights,
      objective: EnsembleObjective,
      goal: NumberGoal,
      isForward: Boolean,
      timeInput: Option[Int]): Calibration = {
    val parts = ScoredRows.summaries(heldOut, spec, learned) { rows =>
      val sample = new DistinctSample[Array[Double]](SampledRows)
      for ((row, outputs) <- rows) {
        val target = row.target.get.toArray
        val time = timeInput.fold(0.0)(row.inputs.last(_))
        // A row travels as one array: its outputs, the values observed for them, and three facts.
        val values = objective.chosenMean(outputs, 0, target) ++ goal.observed(target) ++
          Array(row.weight, time, if (row.heldOut) 1.0 else 0.0)
        sample.add(ColumnSurvey.hashOf(values))(values)
      }
      sample
    }
    parts.tail.foreach(parts.head.addAll)
    val rows = parts.head.items
    def misses(output: Int): IndexedSeq[Miss] = rows.map { row =>
      val (predicted, observed) = (row.value(output), row.value(goal.outputs + output))
      val facts = row.value.takeRight(3)
      val weight = facts(0) * row.count.toDouble
      Miss(predicted, observed - predicted, weight, time = facts(1), isValidation = facts(2) > 0)
    }
    val byTarget = (0 until goal.targets).map { target =>
      val firstOutput = goal.targets + target * goal.quantilesEach
      val byLevel = goal.target.levels.indices.map(level => misses(firstOutput + level))
      if (isForward) forward(byLevel, goal, timeInput)
      else byLevel.zip(goal.target.levels).map((linearAdjustment _).tupled) -> None
    }
    // The first outputs are the predictions themselves, which stay as they are.
    Calibration(
      Vector.fill(goal.targets)(Adjustment()) ++ byTarget.flatMap(_._1),
      byTarget.map(_._2))
  }

  /**
   * The earlier rows calibrate the period of training. The latest rows then show how much wider a
   * forecast must be, and whether that grows with its horizon.
   */
  private def forward(
      byLevel: IndexedSeq[IndexedSeq[Miss]],
      goal: NumberGoal,
      timeInput: Option[Int]): (IndexedSeq[Adjustment], Option[Drift]) = {
    val (levels, scores) = (goal.target.levels, goal.normalScores)
    val later = byLevel.map(_.filter(_.isValidation))
    val start = later.head.map(_.time).reduce(_ min _)
    val earlier = byLevel.map(_.filter(_.time < start))
    if (earlier.head.length < LeastInside) {
      val width = symmetricWidth(later.zip(levels).map((quantile _).tupled), scores)
      scores.map(score => Adjustment(1, score * width)) -> None
    } else {
      val adjustments = earlier.zip(levels).map((linearAdjustment _).tupled)
      val end = earlier.head.map(_.time).reduce(_ max _)
      // What the latest rows still miss by, once the adjustments are applied.
      val remaining = later.zip(adjustments).map { case (misses, Adjustment(scale, shift)) =>
        misses.map(miss => miss.copy(error = miss.error - (scale - 1) * miss.predicted - shift))
      }
      // Each power gets its best width, and the one with the lower pinball loss is kept.
      val candidates = DriftPowers.map { power =>
        def growth(miss: Miss): Double = math.pow(miss.time - end, power)
        val scaled = remaining.map(_.map(miss => miss.copy(error = miss.error / growth(miss))))
        val width = symmetricWidth(scaled.zip(levels).map((quantile _).tupled), scores)
        val pinballLosses = for (at <- levels.indices; miss <- remaining(at)) yield {
          val error = miss.error - scores(at) * width * growth(miss)
          miss.weight * error * (if (error > 0) levels(at) else levels(at) - 1)
        }
        Drift(timeInput.get, width, power) -> pinballLosses.sum
      }
      adjustments -> Some(candidates.sortWith(_._2 < _._2).head._1)
    }
  }

  /**
   * The adjustment that makes the `level` hold. Weight decay pulls outputs to the middle, so it has
   * a slope, from the shift that the lowest third of them needs to that of the highest third.
   */
  private def linearAdjustment(misses: IndexedSeq[Miss], level: Double): Adjustment = {
    val (sorted, third) = (misses.sortWith(_.predicted < _.predicted), misses.length / 3)
    val slope =
      if (third * level.min(1 - level) < LeastInTail) 0
      else {
        val (low, high) = (sorted.take(third), sorted.takeRight(third))
        val distance = high(third / 2).predicted - low(third / 2).predicted
        val rise = quantile(high, level) - quantile(low, level)
        if (distance > 0) (rise / distance).max(-MaxSlope).min(MaxSlope) else 0
      }
    val remaining = misses.map(miss => miss.copy(error = miss.error - slope * miss.predicted))
    Adjustment(1 + slope, quantile(remaining, level))
  }

  /** The weighted quantile of the errors, which is the shift that makes the `level` hold. */
  private def quantile(misses: IndexedSeq[Miss], level: Double): Double = {
    val sorted = misses.sortWith(_.error < _.error)
    val totals = sorted.scanLeft(0.0)(_ + _.weight).tail
    sorted(totals.indexWhere(_ >= level * totals.last)).error
  }

  /**
   * The multiple of the levels' normal `scores` that gives the `shifts` of the side that needs
   * more. Both sides widen by it, because the next period may drift the other way.
   */
  private def symmetricWidth(shifts: Seq[Double], scores: Seq[Double]): Double = {
    val sides = shifts.zip(scores).filter(_._2.abs > LeastScore).groupBy(_._2 > 0).values
    val widths = sides.map { side =>
      // The least-squares slope of a line through 0.
      val products = side.map { case (shift, score) => shift * score }
      products.sum / side.map { case (_, score) => score * score }.sum
    }
    widths.foldLeft(0.0)(_ max _)
  }
}
