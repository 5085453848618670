package firesteel.data

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.DoubleType
import org.apache.spark.sql.{Column, Dataset}

import firesteel.nn.Precision
import firesteel.nn.plan.Input

/** Reads a vector for each input of a network from a row, given the positions of its columns. */
private[firesteel] trait InputsReader extends Serializable {

  /** Returns null for a row whose input is null, so that its outputs are null too. */
  def apply(row: InternalRow, positions: Array[Int]): Array[Vector]

  /** The fast path for dense rows. There is one for every input, or else the result is empty. */
  def denseBlocks(positions: Array[Int]): Seq[DenseBlocks] = Nil

  /**
   * Whether it tokenises texts or decodes images. That is slow enough to share out, so such a
   * reader must allow calls from several threads at once.
   */
  def isCostly: Boolean = false

  /** All that decides the row's vectors, if its inputs are only texts or images, and none is null. */
  def content(row: InternalRow, positions: Array[Int]): Option[Content] = None

  /**
   * A function that counts this valid row as `apply` would, for instance as a truncated text. It is
   * called for each repeat of the row, which `apply` never sees.
   */
  def repeatCounter(row: InternalRow, positions: Array[Int]): () => Unit = () => ()
}

/**
 * Reads each input from a column of its own.
 *
 * @param aligned groups of inputs that the network joins step by step, so that their sequences must
 *   be equally long
 * @param images the form of each input that is an image
 */
private final class ColumnsReader(
    readers: Array[Reader],
    copiers: Array[Option[FloatCopier]],
    images: Seq[Option[ImageColumn]],
    inputs: Seq[Input],
    aligned: Seq[Seq[Int]],
    precision: Precision)
    extends InputsReader {
  private val roles: Array[String] =
    inputs.map(input =>
      if (input.isNamed) s"the column '${input.name}', value" else "feature").toArray

  override def apply(
      row: InternalRow,
      positions: Array[Int]): Array[Vector] = {
    val values = new Array[Vector](readers.length)
    var at = 0
    while (at < values.length) {
      values(at) = readers(at)(row, positions(at))
      InvalidRow.unlessFinite(values(at), roles(at), precision)
      at += 1
    }
    if (aligned.nonEmpty) checkAligned(values)
    values
  }

  private def checkAligned(values: Array[Vector]): Unit =
    for (positions <- aligned) {
      val steps = positions.map(at => values(at).size / inputs(at).shape.size)
      def names: String = positions.map(at =>
        if (inputs(at).isNamed) s"'${inputs(at).name}'" else "featuresCol").mkString(" and ")
      InvalidRow.unless(
        steps.forall(_ == steps.head),
        s"$names are joined step by step, but a row has ${steps.mkString(" and ")} steps in them. Collect them together, or set handleInvalid to skip.")
    }

  override def denseBlocks(positions: Array[Int]): Seq[DenseBlocks] =
    if (copiers.contains(None)) Nil
    else inputs.indices.map(at => new DenseBlocks(copiers(at).get, positions(at), inputs(at).shape))

  override def isCostly: Boolean = images.exists(_.nonEmpty)

  override def content(row: InternalRow, positions: Array[Int]): Option[Content] = {
    val ofInputs = images.indices.map(at => images(at).flatMap(_.content(row, positions(at))))
    if (ofInputs.contains(None)) None else Some(Content(ofInputs.flatten.flatMap(_.parts)))
  }
}

/** The columns that feed a network, and how they are read. */
private[firesteel] final class InputSources(
    val columns: Seq[Column],
    val reader: InputsReader,
    val precision: Precision) {

  def this(
      inputs: Seq[Input],
      sources: Seq[Source],
      precision: Precision,
      aligned: Seq[Seq[Int]]) = this(
    sources.map(_.column),
    new ColumnsReader(
      sources.map(_.reader).toArray,
      sources.map(_.copier).toArray,
      sources.map(_.image).toVector,
      inputs,
      aligned,
      precision),
    precision)
}

/**
 * Reads and checks the labelled rows of a dataset. Without `labels`, the first input is also the
 * target, as for an autoencoder.
 *
 * @param skip whether an invalid row is skipped. Otherwise it fails the job
 */
private[firesteel] final class Examples(
    inputs: InputSources,
    labels: Option[Source],
    weight: Option[ResolvedColumn],
    skip: Boolean) {

  /**
   * Gives each row as an [[Example]], or else the reason why it is skipped. `heldOut` is true for
   * the validation rows.
   */
  def of(dataset: Dataset[_], heldOut: Column): RDD[Either[String, Example]] =
    beside(dataset, heldOut) { (example, row, position) =>
      example.copy(heldOut = row.getBoolean(position))
    }

  /**
   * Like `of`, but also selects the column `extra`. `join` gets each example with its row and the
   * position of `extra` in that row.
   */
  def beside[A](dataset: Dataset[_], extra: Column)(
      join: (Example, InternalRow, Int) => A): RDD[Either[String, A]] = {
    // The closure must not capture this object, whose columns are not serialisable.
    val readInputs = inputs.reader
    val precision = inputs.precision
    val readLabel = labels.map(_.map(InvalidRow.unlessFinite(_, "label value", precision)).reader)
    val skipping = skip
    // The label, the weight and `extra` are selected first, so the inputs start at position 3.
    val positions = Array.range(3, 3 + inputs.columns.length)
    val label = labels.fold(lit(null))(_.column)
    val rowWeight = weight.fold(lit(1.0))(_.column.cast(DoubleType))
    val selected = dataset.select(label +: rowWeight +: extra +: inputs.columns: _*)
    selected.queryExecution.toRdd.map { row =>
      InvalidRow.handled(skipping) {
        val target = readLabel.map(_(row, 0))
        val values = readInputs(row, positions)
        InvalidRow.unless(
          values != null,
          "The input is null in some rows. Drop those rows, or set handleInvalid to skip.")
        join(Example(values, target, Examples.checkedWeight(row, 1)), row, 2)
      }
    }
  }
}

private object Examples {
  private def checkedWeight(row: InternalRow, position: Int): Double = {
    val weight = if (row.isNullAt(position)) Double.NaN else row.getDouble(position)
    InvalidRow.unless(
      !weight.isNaN,
      "Weights MUST NOT be Null or NaN. Drop the rows that have no weight.")
    def cause: String =
      s"Weights MUST NOT be Negative or Infinity, but got $weight. Fix weightCol."
    InvalidRow.unless(!weight.isInfinite, cause)
    require(weight >= 0, cause)
    weight
  }
}
