package firesteel.tabular

import java.util.Arrays

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.Dataset

import firesteel.data.{Example, Examples, LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{Loss, NativeTensor, Network, Shape}
import firesteel.objective.Objective
import firesteel.train.CachedRows

/**
 * The training objective of a table's ensemble, in which each member network has its own loss.
 *
 * All members read the same batches, but each trains and validates on its own [[Folds]]. So the
 * last number of a row's target says which members count that row.
 *
 * @param hasNoisyValidation whether the folds are forward, so that only the first member validates,
 *   on the latest rows
 */
private[firesteel] final class EnsembleObjective private (
    goal: Goal,
    ensembleLoss: Loss.OfMembers,
    override val hasNoisyValidation: Boolean)
    extends Objective(ensembleLoss, Shape(ensembleLoss.members * goal.outputs)) {

  def this(goal: Goal, members: Int, folds: Folds) =
    this(goal, Loss.OfMembers(goal.loss, members, goal.metricTargets), folds.isForward)

  override def labels(found: ResolvedColumn): Source = goal.target.source(found)

  override def classWeight(block: LabelledBlock, row: Int): Double = goal match {
    case classes: ClassGoal => classes.classification.classWeight(block, row)
    case _ => 1.0
  }

  override def predictsVectors: Boolean = goal.outputs > 1
  override def metricName: String = goal.metricName
  override def metric(mean: Double): Double = goal.metric(mean)

  /** The weighted sum of the rows' metric. Each is scored by the members that validate on it. */
  override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double = {
    val all = outputs.toDense.values
    val targets = block.targets(targetShape).toDense.values
    var sum = 0.0
    for (row <- weights.indices) {
      val target = Arrays.copyOfRange(targets, row * targetShape.size, (row + 1) * targetShape.size)
      sum += weights(row) * goal.metricPart(chosenMean(all, row, target), target)
    }
    sum
  }

  /** The mean output of the members that the row's `target` selects. */
  def chosenMean(outputs: Array[Double], row: Int, target: Array[Double]): Array[Double] = {
    val members = ensembleLoss.chosenBy(target(target.length - 1))
    val mean = new Array[Double](goal.outputs)
    for (member <- members; at <- mean.indices) {
      mean(at) += outputs((row * ensembleLoss.members + member) * mean.length + at) / members.length
    }
    mean
  }

  /**
   * Reads the table as examples. A row that one member validates on and the others train on gives
   * two examples, one for each use.
   *
   * @param prepared gives an example the ensemble's inputs and the loss's target
   */
  def rows(folds: Folds, table: Dataset[_], examples: Examples)(
      prepared: Example => Example): CachedRows.Rows = {
    // Each example comes with its value of `folds.fold`. Where that is null, it takes a drawn one.
    val read = examples.beside(table, folds.fold) { (row, cells, at) =>
      prepared(row) -> (if (cells.isNullAt(at)) None else Some(cells.getLong(at)))
    }
    val random = folds.atRandom
    read.mapPartitionsWithIndex { (partition, rows) =>
      rows.zip(random.fold(Iterator.continually(0L))(_.of(partition))).flatMap {
        case (Right((example, fold)), drawn) => inFold(example, fold.getOrElse(drawn)).map(Right(_))
        case (Left(cause), _) => Seq(Left(cause))
      }
    }
  }

  /**
   * Selects the `rows` that some member has not trained on, with targets that name that member.
   * They are the validation rows and, with forward folds, the rows that are hidden from the first
   * member.
   */
  def unseen(rows: RDD[Example]): RDD[Example] = rows.flatMap { row =>
    val target = row.target.get.toArray
    if (row.heldOut) Some(row)
    else if (!hasNoisyValidation || target.last != ensembleLoss.allBut(0)) None
    else Some(row.copy(target = Some(Vectors.dense(target.init :+ ensembleLoss.only(0)))))
  }

  /** Appends to the example's target the code for the members that use a row of this fold. */
  private def inFold(example: Example, fold: Long): Seq[Example] = {
    def use(choice: Double, heldOut: Boolean): Example = example.copy(
      target = example.target.map(target => Vectors.dense(target.toArray :+ choice)),
      heldOut = heldOut)
    // A fold beyond the last member's number has no member of its own to validate on it.
    if (fold == Folds.HeldOut) Seq(use(ensembleLoss.together, heldOut = true))
    else if (fold == Folds.Hidden) Seq(use(ensembleLoss.allBut(0), heldOut = false))
    else if (fold >= ensembleLoss.members) Seq(use(ensembleLoss.every, heldOut = false))
    else {
      val validation = use(ensembleLoss.only(fold.toInt), heldOut = true)
      if (ensembleLoss.members == 1) Seq(validation)
      else Seq(use(ensembleLoss.allBut(fold.toInt), heldOut = false), validation)
    }
  }
}
