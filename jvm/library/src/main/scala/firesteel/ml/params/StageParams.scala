package firesteel.ml.params

import org.apache.spark.ml.param.shared._
import org.apache.spark.ml.param.{IntParam, Param}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.StructType

import firesteel.data.{Columns, ResolvedColumn}

/** The params that every estimator and its model have. */
private[firesteel] trait StageParams
    extends ComputeParams
    with SolverParams
    with HasWeightCol
    with HasValidationIndicatorCol {

  final val patience: IntParam = withDefault(
    10,
    new CountParam(
      this,
      "patience",
      "Early stopping: training ends after this many epochs or iterations without a lower " +
        "validation loss, and the model keeps the weights of the best one. It needs " +
        "validation rows.",
      least = 1))
  final def getPatience: Int = $(patience)

  final val checkpointPath: Param[String] = new Param[String](
    this,
    "checkpointPath",
    "A folder, on any Hadoop file system, where fit saves checkpoints of its whole state. " +
      "Repeating the same call resumes from the latest one. Each fit needs its own folder.")
  final def getCheckpointPath: String = $(checkpointPath)

  /** The column of row weights, if `weightCol` is set. It throws if that is missing or not numeric. */
  private[firesteel] final def weightOf(schema: StructType): Option[ResolvedColumn] =
    nonEmptyValue(weightCol).map { name =>
      val found = Columns.find(schema, name, "weightCol")
      found.expect(found.isNumeric, "numeric")
    }

  /**
   * The column of row weights if `dataset` has it. Rows that are only evaluated need not have
   * weights.
   */
  private[firesteel] final def weightIn(dataset: Dataset[_]): Option[ResolvedColumn] =
    if (nonEmptyValue(weightCol).exists(Columns.exists(dataset.schema, _))) weightOf(dataset.schema)
    else None
}

/** The params of the stages that learn from a label. */
private[firesteel] trait SupervisedParams extends StageParams with HasLabelCol
    with HasPredictionCol {
  private[firesteel] final def labelColumn(dataset: Dataset[_]): ResolvedColumn =
    Columns.find(dataset.schema, $(labelCol), "labelCol")
}

/** The setters that every estimator has. */
private[firesteel] trait FitSetters[E] extends StageParams with ComputeSetters[E]
    with SolverSetters[E] {
  def setWeightCol(value: String): E = withParam(weightCol, value)
  def setValidationIndicatorCol(value: String): E = withParam(validationIndicatorCol, value)
  def setPatience(value: Int): E = withParam(patience, value)
  def setCheckpointPath(value: String): E = withParam(checkpointPath, value)
}
