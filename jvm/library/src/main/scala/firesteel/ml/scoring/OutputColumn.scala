package firesteel.ml.scoring

import java.util.Arrays

import org.apache.spark.ml.attribute.{AttributeGroup, NominalAttribute}
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.types.{ArrayType, DoubleType, FloatType, StructField}

import firesteel.nn.Precision
import firesteel.nn.plan.Names
import firesteel.objective.Classification

/**
 * A column that `transform` adds.
 *
 * @param value computes a row's value from the outputs of `layer`. If those are a sequence, it gets
 *   the vectors of all of the row's steps, such as tokens, end to end
 * @param layer the name of the module whose outputs it reads. The default is the whole network
 * @param second another layer, whose outputs `value` gets after those of `layer`. An autoencoder's
 *   error reads the network's input this way
 */
private[firesteel] final case class OutputColumn(
    field: StructField,
    value: Array[Double] => Any,
    layer: String = Names.Whole,
    second: Option[String] = None) {
  def layers: Seq[String] = layer +: second.toSeq

  /**
   * This column for a layer that gives a sequence: an array that holds, for each step, what the
   * column would hold for a row.
   *
   * @param width the layer's outputs for one step
   */
  def forEachStep(width: Int, precision: Precision): OutputColumn = {
    val ofStep = value.andThen {
      case vector: Vector if precision == Precision.Double => vector.toArray
      case vector: Vector => OutputColumn.toFloats(vector.toArray)
      case other => other
    }
    val ofSteps: Array[Double] => Any = values =>
      Array.tabulate[Any](values.length / width) { step =>
        ofStep(Arrays.copyOfRange(values, step * width, (step + 1) * width))
      }
    OutputColumn(OutputColumn.stepsField(field, precision), ofSteps, layer)
  }
}

/** The usual columns. Their functions are sent to every task, so they must not capture a model. */
private[firesteel] object OutputColumn {
  def vectorField(name: String, size: Option[Int]): StructField = size match {
    case Some(known) => new AttributeGroup(name, known).toStructField().copy(nullable = true)
    case None => StructField(name, VectorType)
  }

  /**
   * An array of `field`'s values. Vectors become arrays of the numbers that the network computes
   * in, as embeddings are, because SQL's functions cannot read a vector inside an array.
   */
  def stepsField(field: StructField, precision: Precision): StructField = {
    val number = if (precision == Precision.Double) DoubleType else FloatType
    val step =
      if (field.dataType == VectorType) ArrayType(number, containsNull = false) else field.dataType
    StructField(field.name, ArrayType(step, containsNull = false))
  }

  def toFloats(values: Array[Double]): Array[Float] = {
    val floats = new Array[Float](values.length)
    for (index <- floats.indices) floats(index) = values(index).toFloat
    floats
  }

  def predictionField(name: String, isVector: Boolean, size: Option[Int] = None): StructField =
    if (isVector) vectorField(name, size) else StructField(name, DoubleType, nullable = false)

  /** A layer's outputs unchanged: as a vector, or as one number if `field` is numeric. */
  def plain(field: StructField, layer: String = Names.Whole): OutputColumn =
    OutputColumn(field, converterFor(field), layer)

  def rawScores(name: String, objective: Classification): OutputColumn =
    OutputColumn(
      vectorField(name, Some(objective.classes)),
      logits => Vectors.dense(objective.raw(logits)))

  def probabilities(name: String, objective: Classification): OutputColumn = {
    val field = vectorField(name, Some(objective.classes))
    OutputColumn(field, logits => Vectors.dense(objective.probabilities(logits)))
  }

  def decisions(
      name: String,
      objective: Classification,
      thresholds: Option[Array[Double]]): OutputColumn = {
    val field =
      if (objective.predictsVectors) vectorField(name, Some(objective.classes))
      else
        NominalAttribute.defaultAttr.withName(name).withNumValues(objective.classes).toStructField()
    val convert = converterFor(field)
    OutputColumn(field, logits => convert(objective.decide(logits, thresholds)))
  }

  private def converterFor(field: StructField): Array[Double] => Any =
    if (field.dataType == VectorType) values => Vectors.dense(values) else values => values(0)
}
