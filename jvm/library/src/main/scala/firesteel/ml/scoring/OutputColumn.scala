package firesteel.ml.scoring

import org.apache.spark.ml.attribute.{AttributeGroup, NominalAttribute}
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.types.{DoubleType, StructField}

import firesteel.nn.plan.Names
import firesteel.objective.Classification

/**
 * A column that `transform` adds, and how its value follows from what `layer` gives for a row.
 *
 * @param second another layer, whose values follow the first's
 */
private[firesteel] final case class OutputColumn(
    field: StructField,
    value: Array[Double] => Any,
    layer: String = Names.Whole,
    second: Option[String] = None) {
  def layers: Seq[String] = layer +: second.toSeq
}

/** The functions here travel with each task, so they hold nothing of a model. */
private[firesteel] object OutputColumn {
  def vectorField(name: String, size: Option[Int]): StructField = size match {
    case Some(known) => new AttributeGroup(name, known).toStructField().copy(nullable = true)
    case None => StructField(name, VectorType)
  }

  def predictionField(name: String, isVector: Boolean, size: Option[Int] = None): StructField =
    if (isVector) vectorField(name, size) else StructField(name, DoubleType, nullable = false)

  /** What a layer gives, as a vector or as its one number, whichever `field` holds. */
  def plain(field: StructField, layer: String = Names.Whole): OutputColumn =
    OutputColumn(field, formOf(field), layer)

  def rawScores(name: String, objective: Classification): OutputColumn =
    OutputColumn(
      vectorField(name, Some(objective.classes)),
      own => Vectors.dense(objective.raw(own)))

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
    val form = formOf(field)
    OutputColumn(field, logits => form(objective.decide(logits, thresholds)))
  }

  private def formOf(field: StructField): Array[Double] => Any =
    if (field.dataType == VectorType) values => Vectors.dense(values) else values => values(0)
}
