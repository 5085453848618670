package firesteel.task

import org.apache.spark.network.util.JavaUtils
import org.apache.spark.{SPARK_VERSION, SparkConf}

/**
 * Reads the Spark settings that fits and scoring depend on: cores, task slots and the limit on
 * result size. Each is accepted in every spelling that Spark accepts.
 */
private[firesteel] final class ClusterSettings(conf: SparkConf) {

  /** The value of `spark.task.cpus`, which may be a fraction from Spark 4.3 on. */
  def taskCpus: Double = setting("task.cpus").fold(1.0)(_.toDouble)

  /** The value of `spark.executor.cores`, which local mode ignores. */
  def executorCores: Option[Int] =
    if (master.matches("""local(\[.*)?""")) None else positiveSetting("executor.cores").map(_.toInt)

  /** The value of `spark.executor.memory`, in which a plain number means MiB. */
  def executorHeap: Long =
    JavaUtils.byteStringAsMb(setting("executor.memory").getOrElse("1g")) << 20

  /** The number of tasks that Spark runs at once on this many cores. */
  def tasksOn(cores: Int): Int = (cores / taskCpus).toInt.max(1)

  /**
   * The number of training tasks that the cluster can usefully run at once. It is at most one for
   * each core, because more tasks would only take turns.
   */
  def slots(currentCores: Int): Int = {
    val all = cores(currentCores)
    tasksOn(all).min(all)
  }

  /** The value of `spark.driver.maxResultSize`. Spark treats 0 or less as no limit. */
  def maxResultBytes: Long = {
    val unlimited = setting("driver.maxResultSize").exists(_.startsWith("-"))
    val bytes = if (unlimited) 0L else conf.getSizeAsBytes("spark.driver.maxResultSize", "1g")
    if (bytes > 0) bytes else Long.MaxValue
  }

  /**
   * Whether a stage can request more cores for each task, on the executors that already exist.
   *
   * It cannot with dynamic allocation, where Spark would start new executors that lack the cached
   * rows. Nor can it when tasks have GPUs, because the request would replace those resources.
   */
  def canReserve: Boolean = {
    // YARN and Kubernetes take a task resource profile from Spark 3.5.1 on.
    val managers = Seq("spark://", "local-cluster") ++
      (if (SPARK_VERSION.startsWith("3.5.0")) Nil else Seq("yarn", "k8s://"))
    managers.exists(master.startsWith) && !isDynamic &&
    conf.getAllWithPrefix("spark.task.resource.").isEmpty
  }

  /**
   * The cluster's core count according to its settings, which is stable while executors come and
   * go. If the settings do not say, it is `currentCores`.
   */
  def cores(currentCores: Int): Int =
    if (master.startsWith("local")) currentCores
    else {
      val ofExecutors = for (all <- executors; each <- executorCores) yield all * each
      val limits = ofExecutors ++ positiveSetting("cores.max")
      if (limits.isEmpty) currentCores else limits.min.min(Int.MaxValue.toLong).toInt
    }

  private def executors: Option[Long] =
    if (isDynamic) positiveSetting(
      "dynamicAllocation.maxExecutors").filter(_ < ClusterSettings.UnlimitedExecutors)
    else positiveSetting("executor.instances")

  private def master: String = conf.get("spark.master")
  private def isDynamic: Boolean = setting("dynamicAllocation.enabled").exists(_.toBoolean)
  private def positiveSetting(key: String): Option[Long] = setting(key).map(_.toLong).filter(_ > 0)
  private def setting(key: String): Option[String] = conf.getOption(s"spark.$key").map(_.trim)
}

private object ClusterSettings {

  /** Hosted platforms set `maxExecutors` this high to mean "no limit", whatever the cluster's size. */
  private val UnlimitedExecutors: Long = 1000
}
