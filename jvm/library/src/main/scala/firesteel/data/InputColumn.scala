package firesteel.data

import org.apache.spark.ml.attribute.AttributeGroup
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.{Dataset, functions}
import org.apache.spark.sql.types._

import firesteel.nn.plan.InputUse

/**
 * The column that feeds one input of a network. The constructor finds it and checks its type. A
 * named input reads the column of its name, and the unnamed one reads `featuresCol`.
 *
 * @param use the input's name, and whether the network reads it as ids or as a sequence
 */
private[firesteel] final class InputColumn(schema: StructType, use: InputUse, featuresCol: String) {
  private val found: ResolvedColumn =
    if (use.isNamed) Columns.find(schema, use.name, "input column")
    else Columns.find(schema, featuresCol, "featuresCol")

  private val isScalar: Boolean =
    if (use.isIds) found.isNumeric
    else use.isNamed && (found.isNumeric || found.dataType == BooleanType)
  private val isArrayOrVector: Boolean = Source.numbers(found).nonEmpty

  if (use.isIds) {
    // A vector is refused for a bag of ids, because it could mean its values or, as a one-hot code
    // does, its positions.
    val isSuitable =
      isScalar || (isArrayOrVector && !(use.sequence && found.dataType == VectorType))
    val fix = "An embedding reads it. Number its values from 0, as StringIndexer does."
    found.expect(isSuitable, "integer or array of integers", fix)
  } else if (use.sequence) {
    found.expect(
      isArrayOrVector || SequenceColumn.isNested(found),
      SequenceColumn.Types,
      "The network reads a sequence from it.")
  } else {
    val wanted = s"${if (use.isNamed) "number, " else ""}${Source.Numbers}, image or binary"
    found.expect(
      isScalar || isArrayOrVector || Source.isImage(found),
      wanted,
      if (SequenceColumn.isNested(found)) sequenceFix else "")
  }

  private def sequenceFix: String = "For sequences, the network needs MeanOverSteps or LastStep."

  /** Reads the column as numbers or images, and applies the `preparation`. */
  def numbers(preparation: Preparation): Source = {
    val raw =
      if (Source.isImage(found)) Source.images(schema, found, preparation)
      else if (SequenceColumn.isNested(found)) SequenceColumn.source(found, preparation.shape.size)
      else Source.numberOrNumbers(found)
    val copier =
      if (preparation.keepsValues && !use.sequence) FloatCopier.of(found.dataType) else None
    val prepared = raw.map(preparation.apply).copy(copier = copier)
    if (use.isNamed || use.sequence) InputColumn.withColumnInErrors(found.name, prepared)
    else prepared
  }

  /** Reads the column as ids. They pass through doubles, which hold every 32-bit integer exactly. */
  def ids(check: IdCheck): Source = {
    val fromFloats = found.dataType match {
      case FloatType | ArrayType(FloatType, _) => true
      case _ => false
    }
    InputColumn.withColumnInErrors(
      found.name,
      Source.numberOrNumbers(found).map(check(_, fromFloats)))
  }

  /**
   * The number of values in a row, or in one step of a sequence. It comes from the schema if that
   * says, and otherwise it is the most common size among the first few rows.
   */
  def flatSize(dataset: Dataset[_]): Int = {
    require(
      !Source.isImage(found),
      if (use.isNamed)
        s"The column '${found.name}' has images. Give its channels, height and width in inputShapes."
      else
        "The features are images. Set inputShape to the channels, height and width that the network takes.")
    val declared =
      if (found.dataType == VectorType) AttributeGroup.fromStructField(found.field).size else -1
    if (isScalar || (use.sequence && isArrayOrVector)) 1
    else if (declared > 0) declared else commonSize(dataset)
  }

  private def commonSize(dataset: Dataset[_]): Int = {
    // Several rows are read, because the first one may be invalid.
    val isFilled = if (use.sequence) functions.size(found.column) > 0 else found.column.isNotNull
    val rows = dataset.filter(isFilled).select(found.column).head(15)
    val items = if (use.sequence) rows.flatMap(_.getSeq[Any](0).take(15)) else rows.map(_.get(0))
    val sizes = items.collect {
      case vector: Vector => vector.size
      case array: Iterable[_] => array.size
    }
    require(
      rows.nonEmpty,
      if (use.sequence)
        s"No row has steps in the column '${found.name}'. Check the source and its filters."
      else s"The training data has no rows with a value in the column '${found.name}'. Check the " +
        "source and its filters.")
    require(
      sizes.exists(_ > 0),
      s"The first rows of the column '${found.name}' are empty. Only EmbeddingBag takes such rows.")
    sizes.filter(_ > 0).maxBy(size => sizes.count(_ == size))
  }
}

private object InputColumn {

  /** Adds the column's name to the error for an invalid row, since a network may read several. */
  private def withColumnInErrors(column: String, source: Source): Source = {
    val read = source.reader
    source.copy(reader = (row, position) =>
      try read(row, position)
      catch { case invalid: InvalidRow => throw invalid.inColumn(column) })
  }
}
