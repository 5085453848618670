package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.StructType

import firesteel.data.Source
import firesteel.ml.params.ScoringSetters
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Node
import firesteel.objective.Objective
import firesteel.task.NetworkSpec
import firesteel.train.{ProgressReporter, TrainingResult, Standardizer}

/**
 * The base of the `MultilayerPerceptron` and `Network` classifiers and regressors. Unlike the
 * tabular and pretrained stages, their params describe the whole network.
 *
 * @tparam E the estimator's own class
 */
private[firesteel] trait NeuralEstimator[E] extends TrainingEstimator[E] with ScoringSetters[E]
    with DefaultParamsWritable {

  override def write: MLWriter = paramWriter

  def transformSchema(schema: StructType): StructType

  /** The weights that training starts from. */
  private[firesteel] def initial(
      network: NetworkSpec,
      dataset: Dataset[_],
      progress: ProgressReporter): NetworkWeights

  /**
   * If the user gave initial weights, a function that finds the layers which those weights cover.
   * It is a function because it may read a file, and only standardization needs the answer.
   */
  private[firesteel] def givenLayers(
      network: NetworkSpec,
      dataset: Dataset[_]): Option[() => Seq[Node]]

  /** The params that the user left unset and that `dataset` decides, such as the input's shape. */
  private[firesteel] def inferred(dataset: Dataset[_]): ParamMap

  /** A copy with `extra` applied, typed so that this trait's methods can be called on it. */
  private[firesteel] final def copied(extra: ParamMap): NeuralEstimator[E] =
    copyAs[NeuralEstimator[E]](extra)

  /**
   * A copy with every param that the data or a checkpoint decides. The schema is checked again,
   * because more can be checked once the network has a shape.
   */
  private[firesteel] final def withInferredParams(dataset: Dataset[_]): E = {
    transformSchema(dataset.schema)
    val other = copied(inferred(dataset) ++ flagsFromCheckpoint(dataset))
    other.transformSchema(dataset.schema)
    other.updateDefaultStepSize()
    other.asStage
  }

  /**
   * Reads a saved model's weights. It first loads the model's params into this estimator, which
   * must be a new one, to find the network that the weights belong to.
   */
  private[firesteel] final def weightsOf(saved: SavedStage): NetworkWeights =
    saved.weights(saved.restoreParams(this).spec.graph)

  /** Throws if an input, weight or validation column is missing or has the wrong type. */
  private[firesteel] final def checkInputs(schema: StructType): Unit = {
    inputColumns(schema)
    weightOf(schema)
    require(
      validationFlag(schema).nonEmpty || !isChanged(patience),
      "patience needs validation rows. Set validationIndicatorCol.")
  }

  /** Trains the network on `dataset`. `labels` is `None` for an autoencoder. */
  private[firesteel] final def solve(
      dataset: Dataset[_],
      objective: Objective,
      labels: Option[Source]): TrainingResult = {
    val network = spec.copy(frozen = frozenNames)
    val rows = examples(dataset.schema, labels)
    val flag = validationFlag(dataset.schema)
    val standardizer =
      if (!standardizes || $(maxIter) == 0) None
      else Some(new Standardizer(network, objective, givenLayers(network, dataset)))
    val session = dataset.sparkSession
    run(session, network, objective, flag.nonEmpty, standardizer = standardizer)(
      rows.of(dataset, flag.getOrElse(lit(false))),
      initial(network, dataset, _))
  }

  /**
   * Some flags, such as `standardization`, are now on by default, but were off in earlier releases.
   * A fit that resumes a checkpoint made without one keeps it off, unless the user has set it.
   */
  private def flagsFromCheckpoint(dataset: Dataset[_]): ParamMap = {
    val off =
      flagsOffInOldCheckpoints.filter(flag =>
        !isSet(flag) && resumesWithout(dataset.sparkSession, flag.name))
    ParamMap(off.map(_ -> false): _*)
  }
}
