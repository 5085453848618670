package firesteel.task

import java.io.File
import java.nio.file.Files

import scala.util.Try

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.{SparkConf, TaskContext}

import firesteel.{Jvm, models, SparkSuite}
import firesteel.nn.{DenseTensor, Engine, Linear, Network, Shape}

/** How a fit's tasks get the cores that would otherwise be idle. */
class CoresSuite extends SparkSuite {
  private def spec = adam().setInputShape(Array(6)).spec

  /** The threads that each of these tasks computes on. */
  private def threads(tasks: Int, network: NetworkSpec = spec) =
    using(new IdleCores(spark.sparkContext, network)) { cores =>
      val job = cores.share(tasks) { grant =>
        spark.sparkContext.parallelize(1 to tasks, tasks).map { _ =>
          val task = grant.start(network, "fit")
          task.beforeBlock()
          task.threads
        }
      }
      job.collect().toSeq
    }

  test("a lone task gets both cores, unless numThreads or its engine says otherwise") {
    eventually(assert(threads(1) == Seq(2)))
    assert(threads(2) == Seq(1, 1))
    assert(threads(1, spec.copy(numThreads = 1)) == Seq(1))
    assert(threads(1, spec.copy(numThreads = 3)) == Seq(3))
    assert(threads(1, spec.copy(module = Linear(3).on(Engine.Mkl))) == Seq(1))
  }

  test("a task gives a core up while another of its executor trains, and takes it back") {
    val network = spec
    val seen = spark.sparkContext.parallelize(Seq(0), 1).map { _ =>
      val first = CoreGrant(2, 2).start(network, "fit")
      def now() = {
        first.beforeBlock()
        first.network.forward(DenseTensor.zeros(1, Shape(6)))
        first.threads
      }
      val alone = now()
      CoreGrant(2, 2).start(network, "fit")
      Seq(alone, now(), TaskContext.get().cpus())
    }
    for (_ <- 1 to 2) assert(seen.collect().head == Seq(2, 1, 1))
  }

  test("cores that another job is using are not idle") {
    val other =
      spark.sparkContext.parallelize(Seq(0), 1).foreachAsync(_ => CoresSuite.gate.acquire())
    try eventually(assert(CoresSuite.gate.hasQueuedThreads && threads(1) == Seq(1)))
    finally CoresSuite.gate.release()
    other.get()
  }

  test("a task's cores are limited by the smallest executor, and by the cores that are free") {
    assert(IdleCores.coresEach(Seq(16), 1, 0) == 16 && IdleCores.coresEach(Seq(16), 3, 0) == 5)
    assert(IdleCores.coresEach(Seq(8, 8, 4), 1, 0) == 4 && IdleCores.coresEach(
      Seq(8, 8),
      3,
      0) == 4)
    assert(IdleCores.coresEach(Seq(8, 8), 2, 10) == 3 && IdleCores.coresEach(Seq(8), 1, 99) == 1)
    assert(IdleCores.coresToReserve(Seq(4, 4), 1, together = 1, busyCores = 0) == 4)
    assert(IdleCores.coresToReserve(Seq(4, 4), 1, together = 1, busyCores = 2) == 2)
    assert(IdleCores.coresToReserve(Seq(4, 4), 2, together = 2, busyCores = 0) == 2)
    assert(IdleCores.coresToReserve(Seq(4, 4), 1, together = 1, busyCores = 9) == 1)
    def reserves(master: String, settings: (String, String)*) =
      new ClusterSettings(new SparkConf().setMaster(master).setAll(settings)).canReserve
    assert(Seq("yarn", "spark://a:1", "k8s://b").forall(reserves(_)) && !reserves("local[4]"))
    assert(!reserves("yarn", "spark.dynamicAllocation.enabled" -> "true"))
    assert(!reserves("yarn", "spark.task.resource.gpu.amount" -> "1"))
  }

  test("numThreads decides how many threads start, and later networks use the same ones") {
    val classpath = Jvm.jar +: Jvm.testJar +: Jvm.otherJars
    val output = Jvm.run(classpath, Map.empty, "firesteel.task.ThreadProbe")._2
    assert(output.contains("threads: 0, 2, 2, 3"), output)
  }

  test("a convolutional network has the same bits on any number of threads") {
    val random = new scala.util.Random(1)
    val rows =
      Seq.tabulate(96)(row => Vectors.dense(Array.fill(784)(random.nextDouble())) -> row % 3.0)
    val data = partitioned(rows)
    def fit(threads: Int) = adam()
      .setNetwork(models.lenet(3, batchNorm = true))
      .setInputShape(Array(1, 28, 28))
      .setBatchSize(48)
      .setNumThreads(threads)
      .fit(data)
    assert(Seq(0, 1, 3).map(threads => bits(fit(threads))).distinct.length == 1)
  }
}

/** Prints how many kernel threads the process has after each of several networks. */
object ThreadProbe {
  private def running = new File("/proc/self/task").listFiles.count { thread =>
    Try(Files.readString(thread.toPath.resolve("comm"))).toOption.exists(_.startsWith("firesteel-"))
  }

  def main(args: Array[String]): Unit = {
    val counts = Seq(1, 3, 3, 4).map { threads =>
      val network = Network(Linear(512), Shape(512), numThreads = threads)
      try network.forward(DenseTensor.zeros(512, Shape(512)))
      finally network.close()
      running
    }
    println(s"threads: ${counts.mkString(", ")}")
  }
}

object CoresSuite {
  private val gate = new java.util.concurrent.Semaphore(0)
}
