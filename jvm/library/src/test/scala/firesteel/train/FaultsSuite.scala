package firesteel.train

import java.io.File
import java.util.concurrent.atomic.AtomicInteger

import scala.util.Try

import org.apache.spark.deploy.LoopbackCluster
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.{col, udf}
import org.apache.spark.{SparkEnv, TaskContext}

import firesteel.{Firesteel, Passing}
import firesteel.ml.{MultilayerPerceptronClassifier, NetworkClassificationModel, NetworkClassifier}
import firesteel.ml.persistence.Release
import firesteel.nn._
import firesteel.task.OnCluster

/** Fault tolerance on a standalone cluster with two executors. */
class FaultsSuite extends OnCluster {
  test(
    "lost executors, tasks and blocks change no result, and memory limits kill no executor") {
    val output = submit(
      FaultsJob,
      1,
      "-Dfiresteel.maxNativeMemory=64m",
      "speculation=true",
      "speculation.quantile=0.5",
      "speculation.minTaskRuntime=2s",
      "locality.wait=0")
    assert(output.contains("survived 8 faults and 3 limits"), output.takeRight(6000))
  }
}

/**
 * A layer that injects a fault. The test creates a file named after the fault, and the first
 * training task that deletes the file carries it out.
 */
final case class FaultInjector(folder: String) extends Passing {
  override def forward(input: DenseTensor, training: Boolean): Unit = {
    def armed(fault: String) = training && new File(folder, fault).delete()
    if (armed("kill")) Runtime.getRuntime.halt(1)
    if (armed("fail")) sys.error("sabotage")
    // Only a speculated copy of this task can end the wait, by winning.
    if (armed("stall")) while (!TaskContext.get().isInterrupted()) Thread.sleep(20)
  }
}

object FaultsJob {
  def main(args: Array[String]): Unit =
    LoopbackCluster.run(args(0)) { master =>
      val spark = SparkSession.builder().master(master).getOrCreate()
      try println(s"survived ${faults(spark, args(0))} faults and ${limits(spark)} limits")
      finally spark.stop()
    }

  private def executors(spark: SparkSession) =
    spark.sparkContext
      .parallelize(1 to 8, 8)
      .map { _ =>
        Thread.sleep(50)
        SparkEnv.get.executorId -> Firesteel.liveHandles
      }
      .collect()
      .toMap

  private def faults(spark: SparkSession, folder: String): Int = {
    val data = Release.rows(spark, partitions = 2)
    // Nothing has been trained in any of these JVMs yet.
    val loaded = NetworkClassificationModel.load(s"${Release.folder(1)}/NetworkClassificationModel")
    assert(loaded.transform(data).collect().length == data.count())

    def estimator(layers: Module*) = {
      val all = Seq(Linear(8), FaultInjector(folder)) ++ layers :+ Linear(3)
      new NetworkClassifier().setMaxIter(3).setNetwork(Sequential(all: _*))
    }
    def onLbfgs() = estimator(Tanh()).setSolver("l-bfgs")
    def inRounds() =
      estimator(BatchNorm(), ReLU(), Dropout(0.2))
        .setBatchSize(4)
        .setNumWorkers(2)
        .setStepsPerRound(20)
    def survived(make: () => NetworkClassifier): Int = {
      val expected = make().fit(data).learned
      Seq("lose", "fail", "stall", "kill").count { fault =>
        while (executors(spark).size < 2) Thread.sleep(200)
        val before = executors(spark).keySet
        val trigger = new File(folder, fault)
        val sabotaged = make().addListener { report =>
          if (report.epoch == 1) {
            if (fault == "lose") loseCachedBlocks() else trigger.createNewFile()
          }
        }
        val actual = sabotaged.fit(data).learned
        assert(!trigger.exists, s"$fault did not happen")
        assert(before.subsetOf(executors(spark).keySet) == (fault != "kill"), fault)
        assert(executors(spark).values.forall(_ == 0), s"$fault left handles")
        val sameWeights = actual.weights.toDoubles.sameElements(expected.weights.toDoubles)
        sameWeights && actual.state.sameElements(expected.state)
      }
    }
    survived(() => onLbfgs()) + survived(() => inRounds())
  }

  private def loseCachedBlocks(): Unit = {
    val blocks = SparkEnv.get.blockManager.master
    val cached = blocks.getMatchingBlockIds(_.isRDD, false)
    assert(cached.nonEmpty)
    cached.foreach(blocks.removeBlock)
  }

  private def limits(spark: SparkSession): Int = {
    while (executors(spark).size < 2) Thread.sleep(200)
    val before = executors(spark).keySet
    val zeros = udf(() => Vectors.dense(new Array[Double](2500)))
    val wide = spark.range(0, 2, 1, 1).select(col("id").as("label"), zeros().as("features"))
    def perceptron(width: Int) =
      new MultilayerPerceptronClassifier()
        .setSolver("gd")
        .setMaxIter(1)
        .setLayers(Array(2500, width, 2))
    val picture = new NetworkClassifier()
      .setInputShape(Array(1, 50, 50))
      .setNetwork(Sequential(Conv2d(30000, 1), GlobalAvgPool2d(), Flatten(), Linear(2)))
    val frozenTable = new NetworkClassifier()
      .setNetwork(Sequential(Embedding(50000, 1000).named("table"), Flatten(), Linear(2)))
      .setFrozen(Array("table"))
    val fixes = Seq(
      frozenTable -> "spark.executor.memory",
      perceptron(2400) -> "firesteel.maxNativeMemory",
      picture -> "spark.executor.memoryOverhead")
    for ((estimator, fix) <- fixes) {
      val message = Try(estimator.fit(wide)).failed.get.getMessage
      assert(message.contains(fix) && message.contains(" MiB"), message)
    }
    assert(executors(spark) == before.map(_ -> 0L).toMap)
    fixes.length
  }
}

/** A layer that counts its batches, and takes 20 ms for each. */
object SlowLayer extends Passing {
  val batches = new AtomicInteger

  override def forward(input: DenseTensor, training: Boolean): Unit = {
    batches.incrementAndGet()
    val until = System.nanoTime() + 20000000
    // Like native code, it takes no notice of an interrupt.
    while (System.nanoTime() < until) Thread.onSpinWait()
  }
}
