package firesteel.train

import org.apache.spark.rdd.RDD

import firesteel.data.LabelledBlock
import firesteel.nn._
import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.{Affine, HeapBlock, RowBlock, Values}
import firesteel.objective.{Objective, ScaledRegression}

/**
 * The standardisation that a fit trains under, which [[Standardizer]] chooses. Rows are scaled as
 * they are read. When training ends the scales are folded into the weights of the first and last
 * layers, so the model works in the original units and knows nothing of this.
 *
 * @param folds turn weights for standardised rows into weights for the original rows
 * @param initialFolds turn the initial weights into those that training starts from
 */
private[firesteel] final class Scaling private[train] (
    val objective: Objective,
    rows: Option[BlockScaler] = None,
    folds: Seq[Fold] = Nil,
    initialFolds: () => Seq[Fold] = () => Nil) {

  def changesRows: Boolean = rows.nonEmpty

  def apply(blocks: RDD[LabelledBlock]): RDD[LabelledBlock] = rows.fold(blocks)(blocks.map(_))

  /**
   * Converts the initial weights in place. Weights that the user gave then compute the same
   * function on standardised rows, and random ones are already suited to those.
   */
  def unfold(initial: NetworkWeights): Unit = initialFolds().foreach(_.applyTo(initial))

  /** Converts trained weights, in place, so that they take and give the original units. */
  def fold(trained: NetworkWeights): NetworkWeights = {
    folds.foreach(_.applyTo(trained))
    trained
  }

  /** Converts a training loss to the labels' original units. */
  def trainingLoss(loss: Double): Double = objective match {
    case scaled: ScaledRegression => loss * scaled.trainingLossFactor
    case _ => loss
  }

  /** Converts a validation loss to the labels' original units. */
  def validation(scores: LossAndMetric): LossAndMetric = objective match {
    case scaled: ScaledRegression => scores.copy(loss = scores.loss * scaled.lossFactor)
    case _ => scores
  }
}

/**
 * Standardises one block of rows. `inputs` has a map for each network input that changes, by its
 * position.
 */
private[train] final class BlockScaler(
    inputs: Map[Int, Affine],
    targets: Option[Affine],
    targetShape: Shape)
    extends (LabelledBlock => LabelledBlock)
    with Serializable {

  override def apply(block: LabelledBlock): LabelledBlock = {
    val mappedInputs = block.inputs.indices.map { position =>
      inputs.get(position).fold(block.inputs(position))(mappedInput(block.inputs(position), _))
    }
    // An autoencoder's targets get their own copy here, because their scale may differ from the
    // inputs'.
    val plainTargets = block.targets(targetShape)
    val mappedTargets = targets.fold(plainTargets)(mapped(plainTargets, _))
    new LabelledBlock(mappedInputs, Some(mappedTargets), block.weights)
  }

  private def mappedInput(input: HeapBlock, map: Affine): HeapBlock = {
    val numbers = mapped(RowBlock.ofNumbers(input), map)
    input match {
      case steps: SequenceTensor => new SequenceTensor(steps.shape, steps.starts, numbers.values)
      case _ => numbers
    }
  }

  private def mapped(block: RowBlock, map: Affine): RowBlock = {
    val source = if (map.isShifted) block.densified else block
    val columns = source.sparse.map(_.columns).orNull
    val values = Values.zeros(source.values.length, source.values.precision)
    var at = 0
    var column = 0
    while (at < values.length) {
      if (columns != null) column = columns(at) else if (column == map.size) column = 0
      values(at) = map(column, source.values(at))
      column += 1
      at += 1
    }
    new RowBlock(source.rows, source.shape, values, source.sparse)
  }
}
