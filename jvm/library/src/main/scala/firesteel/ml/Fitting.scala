package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.StructType

import firesteel.data.Source
import firesteel.ml.params.TrainingSetters
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Precision
import firesteel.nn.io.Learned
import firesteel.nn.plan.Node
import firesteel.objective.Objective
import firesteel.task.NetworkSpec
import firesteel.train.{Progress, Solution, Standardizer}

/** An estimator whose params describe its network. */
private[firesteel] trait Fitting[E] extends Solving[E] with TrainingSetters[E]
    with DefaultParamsWritable {

  override def write: MLWriter = paramWriter

  def transformSchema(schema: StructType): StructType

  private[firesteel] def initial(
      network: NetworkSpec,
      dataset: Dataset[_],
      progress: Progress): Learned

  /** If the user gave first weights, it finds the layers that `initial` takes them for. */
  private[firesteel] def givenLayers(
      network: NetworkSpec,
      dataset: Dataset[_]): Option[() => Seq[Node]]

  /** Of the dense weights that `initial` gives. */
  private[firesteel] def initialPrecision: Precision = spec.precision

  /** The params that `dataset` decides, where the user has not. */
  private[firesteel] def inferred(dataset: Dataset[_]): ParamMap

  private[firesteel] final def copied(extra: ParamMap): Fitting[E] = copyAs[Fitting[E]](extra)

  /** A copy that has all that `dataset` decides, checked again now that its network has a shape. */
  private[firesteel] final def completed(dataset: Dataset[_]): E = {
    transformSchema(dataset.schema)
    val other = copied(inferred(dataset) ++ ofCheckpoint(dataset))
    other.transformSchema(dataset.schema)
    other.showDefaultStepSize()
    other.asStage
  }

  /** The weights of a saved model, which this blank estimator takes its params from. */
  private[firesteel] final def weightsOf(saved: SavedStage): Learned =
    saved.weights(saved.restoreParams(this).spec.graph)

  private[firesteel] final def checkInputs(schema: StructType): Unit = {
    inputColumns(schema)
    weightOf(schema)
    require(
      heldOut(schema).nonEmpty || !isChanged(patience),
      "patience needs validation rows. Set validationIndicatorCol.")
  }

  private[firesteel] final def solve(
      dataset: Dataset[_],
      objective: Objective,
      labels: Option[Source]): Solution = {
    val network = spec.copy(frozen = frozenNames)
    val rows = examples(dataset.schema, labels)
    val flag = heldOut(dataset.schema)
    val standardizer =
      if (!standardizes || $(maxIter) == 0) None
      else Some(new Standardizer(network, objective, givenLayers(network, dataset)))
    val session = dataset.sparkSession
    run(session, network, objective, flag.nonEmpty, initialPrecision, standardizer = standardizer)(
      rows.of(dataset, flag.getOrElse(lit(false))),
      initial(network, dataset, _))
  }

  /** A fit that began with a flag off goes on so, unless the user has set that flag. */
  private def ofCheckpoint(dataset: Dataset[_]): ParamMap = {
    val off =
      formerlyOff.filter(flag => !isSet(flag) && resumesWithout(dataset.sparkSession, flag.name))
    ParamMap(off.map(_ -> false): _*)
  }
}
