package firesteel.ml

import scala.util.Try

import org.apache.commons.codec.digest.DigestUtils
import org.apache.spark.ml.param.{Param, ParamMap}
import org.apache.spark.ml.util.MLWriter
import org.apache.spark.sql.functions.{lit, not, raise_error, when}
import org.apache.spark.sql.types.{BooleanType, StructType}
import org.apache.spark.sql.{Column, DataFrame, Dataset, SparkSession}

import firesteel.data.Columns
import firesteel.ml.params.{FitSetters, LossParam, ModuleParam}
import firesteel.ml.persistence.{StageWriter, WeightFiles}
import firesteel.nn.LossJson
import firesteel.nn.io.{NetworkWeights, ModuleJson}
import firesteel.objective.Objective
import firesteel.task.NetworkSpec
import firesteel.train._
import firesteel.train.checkpoint.{Checkpoints, CheckpointSettings}
import firesteel.train.fullbatch.LossAveraging

/**
 * The base of every estimator. It turns the params into a run of the [[Trainer]], and keeps the
 * listeners.
 *
 * @tparam E the estimator's own class, which its setters return
 */
private[firesteel] trait TrainingEstimator[E] extends FitSetters[E] {

  /** Null in a deserialised estimator. */
  @transient
  private var listeners: Vector[TrainingListener] = _

  /**
   * Adds a listener that `fit` calls after each epoch. Copies of this estimator keep their
   * listeners, but a saved estimator does not.
   */
  def addListener(listener: TrainingListener): E = {
    listeners = currentListeners :+ listener
    asStage
  }

  private[firesteel] final def removeListeners(): Unit = listeners = null

  /** How the full-batch solvers average the rows' losses. */
  private[firesteel] def averaging: LossAveraging = LossAveraging.ByRow

  /** Saves the estimator, which consists of its params alone. */
  private[firesteel] final def paramWriter: MLWriter =
    new StageWriter(this, (param, value) => Some(param.jsonEncode(value)))

  /** Spark's `defaultCopy`, with the listeners carried over. */
  private[firesteel] final def copyAs[C <: TrainingEstimator[E]](extra: ParamMap): C = {
    val other = defaultCopy[C](extra)
    (other: TrainingEstimator[E]).listeners = listeners
    other
  }

  /** The rows that are not flagged for validation. */
  private[firesteel] final def trainingRows(dataset: Dataset[_]): DataFrame =
    validationFlag(dataset.schema).fold(dataset.toDF())(flag => dataset.toDF().filter(not(flag)))

  /** Leaves out the rows of weight 0, so that they do not contribute a class or a category either. */
  private[firesteel] final def withoutZeroWeights(dataset: Dataset[_]): DataFrame =
    weightOf(dataset.schema).fold(dataset.toDF()) { weight =>
      dataset.toDF().filter(!(weight.column <=> 0))
    }

  /**
   * Whether there is a checkpoint to resume from that lacks this setting, for instance because an
   * earlier release wrote it. The fit must then go on as it began, without the setting.
   */
  private[firesteel] final def resumesWithout(session: SparkSession, setting: String): Boolean =
    nonEmptyValue(checkpointPath).exists { path =>
      Checkpoints.latestSettings(path, WeightFiles.fileSystem(session, path)).exists(!_(setting))
    }

  /**
   * Trains a network with this estimator's solver params.
   *
   * @param validates whether `rows` has validation rows
   * @param moreSettings settings, beside the params, that a checkpoint must match to be resumed
   * @param rows the training and validation rows
   * @param initial creates the weights that training starts from
   */
  private[firesteel] final def run(
      session: SparkSession,
      network: NetworkSpec,
      objective: Objective,
      validates: Boolean,
      moreSettings: Map[String, String] = Map.empty,
      standardizer: Option[Standardizer] = None)(
      rows: => CachedRows.Rows,
      initial: ProgressReporter => NetworkWeights): TrainingResult = {
    val chosenSolver = solverKind.build(this, averaging)
    val progress =
      new ProgressReporter(session.sparkContext, uid, chosenSolver, objective.metricName, observer)
    if (ignoredParams.nonEmpty) {
      progress.warn(s"${$(solver)}, as it is set up, ignores ${ignoredParams.mkString(", ")}")
    }
    // Warn now if the network cannot be saved. A Pipeline would find that out only after it had
    // deleted its earlier copy.
    for (cause <- Try(ModuleJson.encode(network.module)).failed) progress.warn(cause.getMessage)
    for (param <- params.collect { case custom: LossParam => custom }; loss <- get(param)) {
      for (cause <- Try(param.jsonEncode(loss)).failed) progress.warn(cause.getMessage)
    }
    val checkpoints = nonEmptyValue(checkpointPath).map { path =>
      new Checkpoints(
        path,
        WeightFiles.fileSystem(session, path),
        settings(chosenSolver, moreSettings))
    }
    currentListeners.foreach(_.onStart(chosenSolver.maxIter))
    new Trainer(
      network,
      objective,
      chosenSolver,
      validates,
      $(patience),
      checkpoints,
      progress,
      standardizer)
      .fit(rows, initial(progress))
  }

  private def currentListeners: Vector[TrainingListener] = Option(listeners).getOrElse(Vector.empty)

  /** Passes the trainer's progress on to the listeners. */
  private def observer: ProgressObserver = new ProgressObserver {
    override def advanced(epochs: Double): Unit = currentListeners.foreach(_.onProgress(epochs))

    override def ended(epoch: Epoch, secondsLeft: Double): Unit =
      currentListeners.foreach(_.onEpoch(new EpochReport(epoch, secondsLeft)))
  }

  /** The column that flags validation rows. A null is an error, because it could mean either. */
  private[firesteel] final def validationFlag(schema: StructType): Option[Column] =
    nonEmptyValue(validationIndicatorCol).map { name =>
      val found = Columns.find(schema, name, "validationIndicatorCol")
      val flag = found.expect(found.dataType == BooleanType, "boolean").column
      val refusal = s"The validationIndicatorCol '$name' is null in a row. Make it true or false."
      when(flag.isNull, raise_error(lit(refusal))).otherwise(flag)
    }

  /** What a checkpoint must match to be resumed: every setting that affects the trained weights. */
  private def settings(chosenSolver: Solver, more: Map[String, String]): CheckpointSettings = {
    var values = more ++ Map("estimator" -> getClass.getName, "stepSize" -> chosenStepSize.toString)
    if (nonEmptyValue(validationIndicatorCol).nonEmpty) values += "validationIndicatorCol" -> "set"
    if (chosenSolver.dependsOnMaxIter) values += "maxIter" -> $(maxIter).toString
    for (param <- params if affectsWeights(param) && isChanged(param)) {
      // Looking the param up by its name gives it the type `Param[Any]`.
      val any = getParam(param.name)
      for (text <- savedJson(any, $(any))) {
        // The initial weights may be millions of numbers, so only their digest is kept.
        values += param.name -> (if (param.name == "initialWeights") DigestUtils.sha512Hex(text)
                                 else text)
      }
    }
    new CheckpointSettings(values, normalize)
  }

  /**
   * Whether a checkpoint records this param. The names of columns, and the params that only affect
   * scoring or when to stop, may change before a fit resumes.
   */
  private def affectsWeights(param: Param[_]): Boolean = {
    // `settings` records stepSize and maxIter itself, and `savedJson` drops threads and engines.
    val leftOut = Seq[Param[_]](checkpointPath, maxIter, stepSize, patience).map(_.name) ++
      Seq("outputLayer", "thresholds", "inputCols")
    !leftOut.contains(param.name) && !param.name.endsWith("Col")
  }

  /**
   * Rewrites a checkpoint's network or loss in today's form, so that it equals the param's value.
   * Decoding it fills in the options that its classes have gained since.
   */
  private def normalize(name: String, saved: String): String =
    if (hasParam(name) && getParam(name).isInstanceOf[ModuleParam]) {
      Try(ModuleJson.encode(ModuleJson.decode(saved), engines = false)).getOrElse(saved)
    } else if (hasParam(name) && getParam(name).isInstanceOf[LossParam]) {
      Try(LossJson.encode(LossJson.decode(saved))).getOrElse(saved)
    } else saved
}
