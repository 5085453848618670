package firesteel.task

import java.util.concurrent.ConcurrentHashMap

import scala.collection.mutable

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.rdd.RDD
import org.apache.spark.resource.{ResourceProfile, ResourceProfileBuilder, TaskResourceRequests}
import org.apache.spark.{NarrowDependency, SparkContext}

/**
 * Lends a fit's tasks the cores that would otherwise be idle, as extra threads. One instance lives
 * on the driver for each fit.
 *
 * This never changes a result, because the `native` engine computes the same bits on any number of
 * threads.
 */
private[firesteel] final class IdleCores(context: SparkContext, spec: NetworkSpec)
    extends AutoCloseable {
  private val settings = new ClusterSettings(context.getConf)
  private val profiles = mutable.Map.empty[Int, ResourceProfile]
  IdleCores.tasksByFit.put(this, 1)

  /**
   * Decides how many cores each task of one job gets. `start` builds the job's RDD, which has
   * `tasks` tasks.
   */
  def share[A](tasks: Int)(start: CoreGrant => RDD[A]): RDD[A] = {
    IdleCores.tasksByFit.put(this, tasks)
    val executors = if (spec.borrowsCores) FiresteelShim.executorCores(context) else Nil
    def withoutExtraCores: RDD[A] = start(CoreGrant.NoExtraCores)
    val noSecondCore = executors.sum < 2 * tasks
    if (noSecondCore) withoutExtraCores
    else if (settings.canReserve) reserved(withoutExtraCores, executors)
    else start(CoreGrant(IdleCores.coresEach(executors, tasks, busyCores), executors.min))
  }

  /**
   * Requests the cores through a task resource profile. The request must be small enough for Spark
   * to start all of the job's tasks at once.
   */
  private def reserved[A](job: RDD[A], executors: Seq[Int]): RDD[A] = {
    val tasksOfAllFits = IdleCores.tasksByFit.values.stream.mapToInt(_.intValue).sum
    val together = FiresteelShim.mostTasksInOnePlace(job)
    val cpus = IdleCores.coresToReserve(executors, tasksOfAllFits, together, busyCores)
    if (cpus > settings.taskCpus && !IdleCores.hasProfile(job)) {
      job.withResources(profile(cpus))
    } else job
  }

  /** The cores that are in use by jobs other than Firesteel's fits. */
  private def busyCores: Int =
    math.ceil(FiresteelShim.unfinishedTasks(context, IdleCores.JobMark) * settings.taskCpus).toInt

  override def close(): Unit = IdleCores.tasksByFit.remove(this)

  /** Spark never forgets a resource profile, so each one is built only once. */
  private def profile(cpus: Int): ResourceProfile = profiles.getOrElseUpdate(
    cpus,
    new ResourceProfileBuilder().require(new TaskResourceRequests().cpus(cpus)).build())
}

private[firesteel] object IdleCores {

  /** The text that identifies a fit's jobs. It appears in each of their descriptions. */
  val JobMark: String = "Firesteel "

  /** The fits that are running on this driver, each with the task count of its latest job. */
  private val tasksByFit = new ConcurrentHashMap[IdleCores, Integer]

  /**
   * The cores that each of `tasks` tasks can have.
   *
   * @param executors the core count of each executor
   * @param busyCores how many of those cores other jobs are using
   */
  def coresEach(executors: Seq[Int], tasks: Int, busyCores: Int): Int = {
    val onOneExecutor = (tasks + executors.length - 1) / executors.length
    (executors.min / onOneExecutor).min((executors.sum - busyCores) / tasks).max(1)
  }

  /**
   * Like `coresEach`, but for the worst case: `together` of the tasks have their cached rows on one
   * executor, and all busy cores are on that executor too.
   */
  def coresToReserve(executors: Seq[Int], tasks: Int, together: Int, busyCores: Int): Int =
    coresEach(
      executors.map(_ - busyCores),
      tasks,
      0).min((executors.min - busyCores) / together).max(1)

  /**
   * Whether the job's last stage already has a resource profile, from the user's input. Spark
   * refuses a stage that has two.
   */
  def hasProfile(job: RDD[_]): Boolean = {
    val seen = mutable.Set.empty[Int]
    var level = Seq[RDD[_]](job)
    while (level.nonEmpty && level.forall(_.getResourceProfile() == null)) {
      val narrow = level.flatMap(_.dependencies).filter(_.isInstanceOf[NarrowDependency[_]])
      level = narrow.filter(dependency => seen.add(dependency.rdd.id)).map(dependency =>
        dependency.rdd: RDD[_])
    }
    level.nonEmpty
  }
}
