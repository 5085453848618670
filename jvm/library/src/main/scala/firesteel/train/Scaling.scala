package firesteel.train

import org.apache.spark.rdd.RDD

import firesteel.data.LabelledBlock
import firesteel.nn._
import firesteel.nn.io.Learned
import firesteel.nn.tensors.{Affine, HeapBlock, RowBlock, Values}
import firesteel.objective.{Objective, ScaledRegression}

/**
 * The units in which a fit trains. Rows are mapped to them, and weights and losses back, so a model
 * knows nothing of them.
 *
 * @param folds turn weights for those units into weights for the rows as they are
 * @param ofFirstWeights turn the first weights into those that training starts from
 */
private[firesteel] final class Scaling private[train] (
    val objective: Objective,
    rows: Option[BlockScaler] = None,
    folds: Seq[Fold] = Nil,
    ofFirstWeights: () => Seq[Fold] = () => Nil) {

  def changesRows: Boolean = rows.nonEmpty

  def apply(blocks: RDD[LabelledBlock]): RDD[LabelledBlock] = rows.fold(blocks)(blocks.map(_))

  /** In place. A user's weights then compute what they did, and drawn ones suit these units. */
  def unfold(initial: Learned): Unit = ofFirstWeights().foreach(_.applyTo(initial))

  /** In place. */
  def fold(trained: Learned): Learned = {
    folds.foreach(_.applyTo(trained))
    trained
  }

  def trainingLoss(loss: Double): Double = objective match {
    case scaled: ScaledRegression => loss * scaled.trainingLossFactor
    case _ => loss
  }

  def validation(scores: Scores): Scores = objective match {
    case scaled: ScaledRegression => scores.copy(loss = scores.loss * scaled.lossFactor)
    case _ => scores
  }
}

/** Maps a block's inputs, by their positions, and its targets. */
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
    // An autoencoder's targets are its inputs no longer.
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
