package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.ml.{Estimator, Model}
import org.apache.spark.sql.Column
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.{StructField, StructType}

import firesteel.data.Columns
import firesteel.nn.Module
import firesteel.pretrained.stages.FineTuningParams

/**
 * The base of the estimators that train a published model further.
 *
 * The fitted model keeps the precision that it was trained in, and does not change to `auto`. A new
 * head scales up small differences between embeddings, and would do the same to rounding errors.
 */
abstract class FineTuner[E <: FineTuner[E, M], M <: Model[M]] private[firesteel] ()
    extends Estimator[M]
    with TrainingEstimator[E]
    with FineTuningParams
    with DefaultParamsWritable {

  def setBaseModel(value: String): E = withParam(baseModel, value)
  def setFrozen(value: Array[String]): E = withParam(frozen, value)

  override def copy(extra: ParamMap): E = copyAs[FineTuner[E, M]](extra).asStage
  override def write: MLWriter = paramWriter

  override def transformSchema(schema: StructType): StructType = {
    require(
      nonEmptyValue(baseModel).nonEmpty,
      "Set baseModel to the id or the folder of the model to start from.")
    checkInputs(schema)
    validationFlag(schema)
    weightOf(schema)
    Columns.appended(schema, outputFields(schema))
  }

  private[firesteel] def checkInputs(schema: StructType): Unit

  /** The columns that the fitted model will add. */
  private[firesteel] def outputFields(schema: StructType): Seq[StructField]

  /** The layer that augments the training rows, if there is one. */
  private[firesteel] def augmentation(isFrozen: Boolean): Option[Module] = None

  private[firesteel] final def frozenNames: Seq[String] = $(frozen).toVector.map(_.stripSuffix("."))

  private[firesteel] final def validates: Boolean = nonEmptyValue(validationIndicatorCol).nonEmpty

  private[firesteel] final def heldOut(schema: StructType): Column =
    validationFlag(schema).getOrElse(lit(false))

  /** Gives a new model this stage's params. */
  private[firesteel] final def configured[T <: Model[T]](model: T): T = copyValues(model)

  /** A copy with these values for the params that the user has left unset. */
  private[firesteel] final def withDefaults(values: ParamMap): FineTuner[E, M] =
    copyAs[FineTuner[E, M]](ParamMap(values.toSeq.filterNot(pair => isSet(pair.param)): _*))

  /** Like `withDefaults`. A step size that is still unset becomes the solver's usual one. */
  private[firesteel] final def resolved(chosen: ParamMap): FineTuner[E, M] = {
    val stage = withDefaults(chosen)
    if (!stage.solverKind.reads(stage).contains(stage.stepSize)) stage
    else stage.withDefaults(ParamMap(stepSize -> stage.chosenStepSize))
  }
}

private[firesteel] object FineTuner {

  /**
   * The default number of epochs is the square root of this divided by the rows: 3 at 32,000 rows,
   * and 1 from 90,000.
   */
  private val EpochScale: Double = 200000
  val MaxEpochs: Int = 3

  def defaultEpochs(rows: Long, most: Int): Int =
    math.round(math.sqrt(EpochScale / rows.toDouble)).toInt.max(1).min(most)
}
