package org.apache.spark.ml.classification

import java.io.File
import java.util.Random

import org.apache.spark.{ShuffleDependency, SparkContext, SparkEnv}
import org.apache.spark.ml.linalg.Vector
import org.apache.spark.ml.param.{Param, Params}
import org.apache.spark.ml.util.DefaultParamsReader
import org.apache.spark.rdd.RDD
import org.apache.spark.scheduler.ExecutorCacheTaskLocation
import org.apache.spark.sql.DataFrame
import org.apache.spark.util.Utils
import org.apache.spark.util.random.XORShiftRandom

/**
 * Gives Firesteel access to what Spark keeps package-private: the constructors of its perceptron's
 * classes, the internals of params, and the state of the cluster. It is not for users.
 */
object FiresteelShim {

  /** The generator from which Spark's perceptron draws its initial weights. */
  def xorShiftRandom(seed: Long): Random = new XORShiftRandom(seed)

  def model(uid: String, weights: Vector): MultilayerPerceptronClassificationModel =
    new MultilayerPerceptronClassificationModel(uid, weights)

  def summary(
      predictions: DataFrame,
      predictionCol: String,
      labelCol: String,
      weightCol: String): MultilayerPerceptronClassificationSummary =
    new MultilayerPerceptronClassificationSummaryImpl(
      predictions,
      predictionCol,
      labelCol,
      weightCol)

  /** Attaches a training summary to a model of Spark's own class. */
  def withSummary(
      model: MultilayerPerceptronClassificationModel,
      summary: MultilayerPerceptronClassificationTrainingSummary)
      : MultilayerPerceptronClassificationModel = model.setSummary(Some(summary))

  /** The cores of each executor that is alive, which Spark's public status leaves out. */
  def executorCores(context: SparkContext): Seq[Int] =
    context.statusStore.executorList(activeOnly = true).map(_.totalCores).filter(_ > 0)

  /** The bytes of one heap that Spark's cache may use, and those that cached RDDs take now. */
  final case class HeapCache(room: Long, rows: Long)

  /**
   * The on-heap cache of each JVM that runs tasks. Spark's public status would add off-heap memory
   * to these figures.
   */
  def heapCaches(context: SparkContext): Seq[HeapCache] = {
    val all = context.env.blockManager.master.getStorageStatus.toSeq
    all.filter(status => context.isLocal || !status.blockManagerId.isDriver).map { status =>
      HeapCache(status.maxOnHeapMem.getOrElse(0L), status.onHeapCacheSize.getOrElse(0L))
    }
  }

  /**
   * The largest number of a job's tasks whose cached rows are on the same executor, and at least 1.
   * Spark learns those executors only in the job after the one that cached the rows. Until then it
   * reports the hosts of the source, which are not counted.
   */
  def mostTasksInOnePlace(job: RDD[_]): Int = {
    val places = job.partitions.indices.flatMap(job.context.getPreferredLocs(job, _).headOption)
    val executors = places.collect { case cached: ExecutorCacheTaskLocation => cached }
    executors.groupBy(identity).values.foldLeft(1)(_ max _.length)
  }

  /**
   * The tasks that other work still has to finish: those of the running stages whose description
   * lacks `mark`. `IdleCores` puts that text in the description of Firesteel's own jobs.
   */
  def unfinishedTasks(context: SparkContext, mark: String): Int = {
    val others =
      context.statusStore.activeStages().filterNot(_.description.exists(_.contains(mark)))
    others.map(stage => (stage.numTasks - stage.numCompletedIndices).max(0)).sum
  }

  /**
   * A folder for this JVM's temporary files, which Spark takes from `spark.local.dir` or the
   * cluster.
   */
  def localFolder: File = {
    // The method's parameter has another type in later releases of Spark 4.
    val method = Utils.getClass.getMethods.find(_.getName == "getLocalDir").get
    new File(method.invoke(Utils, SparkEnv.get.conf).toString)
  }

  /**
   * Deletes the files of the shuffle that made this RDD. Spark's public call deletes earlier ones
   * too.
   */
  def dropShuffle(shuffled: RDD[_]): Unit = shuffled.dependencies.foreach {
    case shuffle: ShuffleDependency[_, _, _] =>
      shuffled.context.cleaner.foreach(_.doCleanupShuffle(shuffle.shuffleId, blocking = false))
    case _ =>
  }

  /** Sets the values and defaults that a stage's saved metadata holds. */
  def restoreParams(metadata: String, stage: Params): Unit =
    DefaultParamsReader.parseMetadata(metadata).getAndSetParams(stage)

  /** Removes the default of a param whose value `fit` chooses from the data unless it is set. */
  def clearDefault(stage: Params, param: Param[_]): Unit = stage.defaultParamMap.remove(param)

  /** Copies the value and the default of each param that both stages have, matched by name. */
  def copyParams[S <: Params](from: Params, to: S): S = {
    for (name <- from.params.map(_.name) if to.hasParam(name)) {
      from.getDefault(from.getParam(name)).foreach(to.setDefault(to.getParam(name), _))
      from.get(from.getParam(name)).foreach(to.set(to.getParam(name), _))
    }
    to
  }
}
