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
import firesteel.nn.{LossJson, Precision}
import firesteel.nn.io.{Learned, ModuleJson}
import firesteel.objective.Objective
import firesteel.task.NetworkSpec
import firesteel.train._
import firesteel.train.checkpoint.{Checkpoints, Settings}
import firesteel.train.fullbatch.Averaging

/** What every estimator does: it turns its params into a run of the one trainer. */
private[firesteel] trait Solving[E] extends FitSetters[E] {

  // Null in a deserialised estimator.
  @transient
  private var listeners: Vector[TrainingListener] = _

  /** Copies of this estimator keep their listeners; a saved one does not. */
  def addListener(listener: TrainingListener): E = {
    listeners = ownListeners :+ listener
    asStage
  }

  private[firesteel] final def removeListeners(): Unit = listeners = null

  private[firesteel] def averaging: Averaging = Averaging.ByRow

  private[firesteel] final def paramWriter: MLWriter =
    new StageWriter(this, (param, value) => Some(param.jsonEncode(value)))

  private[firesteel] final def copyAs[C <: Solving[E]](extra: ParamMap): C = {
    val other = defaultCopy[C](extra)
    (other: Solving[E]).listeners = listeners
    other
  }

  private[firesteel] final def trainingRows(dataset: Dataset[_]): DataFrame =
    heldOut(dataset.schema).fold(dataset.toDF())(flag => dataset.toDF().filter(not(flag)))

  /** A row that weighs nothing adds no class and no category either. */
  private[firesteel] final def weighed(dataset: Dataset[_]): DataFrame =
    weightOf(dataset.schema).fold(dataset.toDF()) { weight =>
      dataset.toDF().filter(!(weight.column <=> 0))
    }

  /** Whether there is a checkpoint to resume, and it lacks this setting. */
  private[firesteel] final def resumesWithout(session: SparkSession, setting: String): Boolean =
    filled(checkpointPath).exists { path =>
      Checkpoints.latestSettings(path, WeightFiles.fileSystem(session, path)).exists(!_(setting))
    }

  /**
   * @param initialPrecision that of the dense weights that `initial` gives
   * @param moreSettings what a checkpoint must share with this fit beside the params
   */
  private[firesteel] final def run(
      session: SparkSession,
      network: NetworkSpec,
      objective: Objective,
      validates: Boolean,
      initialPrecision: Precision,
      moreSettings: Map[String, String] = Map.empty,
      standardizer: Option[Standardizer] = None)(
      rows: => CachedRows.Rows,
      initial: Progress => Learned): Solution = {
    val method = solverKind.build(this, averaging)
    val progress = new Progress(session.sparkContext, uid, method, objective.metricName, observer)
    if (ignoredParams.nonEmpty) {
      progress.warn(s"${$(solver)}, as it is set up, ignores ${ignoredParams.mkString(", ")}")
    }
    // A pipeline would find this out only after it had deleted its earlier copy.
    for (cause <- Try(ModuleJson.encode(network.module)).failed) progress.warn(cause.getMessage)
    for (param <- params.collect { case custom: LossParam => custom }; loss <- get(param)) {
      for (cause <- Try(param.jsonEncode(loss)).failed) progress.warn(cause.getMessage)
    }
    val checkpoints = filled(checkpointPath).map { path =>
      new Checkpoints(path, WeightFiles.fileSystem(session, path), settings(method, moreSettings))
    }
    ownListeners.foreach(_.onStart(method.maxIter))
    new Trainer(
      network,
      objective,
      method,
      validates,
      $(patience),
      checkpoints,
      progress,
      standardizer)
      .fit(rows, initial(progress), initialPrecision)
  }

  private def ownListeners: Vector[TrainingListener] = Option(listeners).getOrElse(Vector.empty)

  private def observer: Observer = new Observer {
    override def advanced(epochs: Double): Unit = ownListeners.foreach(_.onProgress(epochs))

    override def ended(epoch: Epoch, secondsLeft: Double): Unit =
      ownListeners.foreach(_.onEpoch(new EpochReport(epoch, secondsLeft)))
  }

  /** Whether a row is for validation. A null could mean either. */
  private[firesteel] final def heldOut(schema: StructType): Option[Column] =
    filled(validationIndicatorCol).map { name =>
      val found = Columns.find(schema, name, "validationIndicatorCol")
      val flag = found.expect(found.dataType == BooleanType, "boolean").column
      val refusal = s"The validationIndicatorCol '$name' is null in a row. Make it true or false."
      when(flag.isNull, raise_error(lit(refusal))).otherwise(flag)
    }

  /** What a checkpoint must share with this fit: all that shapes the weights, apart from the rows. */
  private def settings(method: Solver, more: Map[String, String]): Settings = {
    var values = more ++ Map("estimator" -> getClass.getName, "stepSize" -> chosenStepSize.toString)
    if (filled(validationIndicatorCol).nonEmpty) values += "validationIndicatorCol" -> "set"
    if (method.spansTheFit) values += "maxIter" -> $(maxIter).toString
    for (param <- params if shapesWeights(param) && isChanged(param)) {
      val any = getParam(param.name)
      for (text <- lasting(any, $(any))) {
        values += param.name -> (if (param.name == "initialWeights") DigestUtils.sha512Hex(text)
                                 else text)
      }
    }
    new Settings(values, restated)
  }

  private def shapesWeights(param: Param[_]): Boolean = {
    val free = Seq[Param[_]](checkpointPath, maxIter, stepSize, patience).map(_.name) ++
      Seq("outputLayer", "thresholds", "inputCols")
    !free.contains(param.name) && !param.name.endsWith("Col")
  }

  /** Reading a network gives its layers the options that they have gained. */
  private def restated(name: String, saved: String): String =
    if (hasParam(name) && getParam(name).isInstanceOf[ModuleParam]) {
      Try(ModuleJson.encode(ModuleJson.decode(saved), engines = false)).getOrElse(saved)
    } else if (hasParam(name) && getParam(name).isInstanceOf[LossParam]) {
      Try(LossJson.encode(LossJson.decode(saved))).getOrElse(saved)
    } else saved
}
