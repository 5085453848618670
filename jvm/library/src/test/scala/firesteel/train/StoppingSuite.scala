package firesteel.train

import java.io.File
import java.util.concurrent.FutureTask

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.SparkSession
import org.apache.spark.util.{AccumulatorV2, LongAccumulator}

import firesteel.{Jvm, SparkSuite}
import firesteel.ml.NetworkClassifier
import firesteel.ml.persistence.{FaultyFileSystem, Release}
import firesteel.nn.{Linear, Sequential}

/** Fits that are cancelled, interrupted or killed. */
class StoppingSuite extends SparkSuite {
  for (solver <- Seq("adam", "gd"); way <- Seq("cancelling its jobs", "interrupting its thread")) {
    test(s"$way stops $solver within a step, and frees all that it held") {
      val data = blobs(200000).select("features", "label")
      val fit = new FutureTask(() => {
        spark.sparkContext.setJobGroup("doomed", "", interruptOnCancel = false)
        adam()
          .setNetwork(Sequential(Linear(3), SlowLayer))
          .setSolver(solver)
          .setNumWorkers(1)
          .setInputShape(Array(6))
          .fit(data)
      })
      val thread = new Thread(fit)
      val before = SlowLayer.batches.get
      thread.start()
      eventually(assert(SlowLayer.batches.get > before + 2))
      if (way.startsWith("cancel")) spark.sparkContext.cancelJobGroup("doomed")
      else thread.interrupt()
      assertRefused(if (way.startsWith("cancel")) "cancelled" else "Interrupted")(fit.get())
      val atCancel = SlowLayer.batches.get
      assertNothingLive()
      // Spark takes a few steps to tell the task. Hundreds of steps were still to come.
      assert(SlowLayer.batches.get <= atCancel + 20 && ownRdds.isEmpty)
    }
  }

  for (solver <- Seq("adam", "gd")) {
    test(s"Spark outlives a fit on $solver that is interrupted while it shuffles") {
      val context = spark.sparkContext
      val partitions = 20
      // The tasks that count the rows come first.
      val tripwire = new InterruptingAccumulator(partitions + 1)
      context.register(tripwire)
      val rows = context.parallelize(0 until 40, partitions).map { row =>
        tripwire.add(1L)
        (Vectors.zeros(6), row % 3.0)
      }
      val data = spark.createDataFrame(rows).toDF("features", "label")
      val fit = new FutureTask(() => adam().setSolver(solver).setInputShape(Array(6)).fit(data))
      tripwire.victim = new Thread(fit)
      tripwire.victim.start()
      assertRefused("InterruptedException")(fit.get())
      // A scheduler that has died never answers.
      val later = context.parallelize(1 to 4, 2).countAsync()
      eventually(assert(later.value.contains(scala.util.Success(4L))))
    }
  }

  test("a driver that dies while it writes a checkpoint resumes from the last whole one") {
    val path = newPath()
    val (status, output) =
      Jvm.run(
        Jvm.otherJars :+ Jvm.jar :+ Jvm.testJar,
        Map.empty,
        "firesteel.train.DyingDriver",
        path)
    assert(status == 37, output.takeRight(3000))
    val names = new File(path).list.map(_.replaceAll("[-0-9a-f]{36}", "")).sorted
    assert(names === Array("checkpoint-2.safetensors", "checkpoint-3.safetensors..part"))
    val data = Release.rows(spark, 1)
    val epochs = Seq.newBuilder[Int]
    val resumed = DyingDriver.estimator
      .setCheckpointPath(path)
      .addListener(epochs += _.epoch)
      .fit(data)
    assert(epochs.result() == Seq(3, 4) && bits(resumed) == bits(DyingDriver.estimator.fit(data)))
  }
}

/**
 * Interrupts a thread at a chosen point. When Spark's scheduler merges the last expected task's
 * update, this blocks the scheduler until the interrupted thread has ended.
 */
class InterruptingAccumulator(private var tasksLeft: Int) extends LongAccumulator {
  @transient
  var victim: Thread = _

  override def copy() = new InterruptingAccumulator(0)

  override def merge(other: AccumulatorV2[java.lang.Long, java.lang.Long]): Unit = {
    tasksLeft -= 1
    if (tasksLeft == 0) {
      victim.interrupt()
      victim.join()
    }
  }
}

/** A program whose JVM halts in the middle of writing its third checkpoint. */
object DyingDriver {
  def estimator = new NetworkClassifier().setNetwork(Linear(3)).setMaxIter(4).setBatchSize(8)

  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder()
      .master("local[1]")
      .config("spark.ui.enabled", "false")
      .config("spark.local.dir", SparkSuite.localFolder.toString)
      .config(Map(FaultyFileSystem.Setting))
      .getOrCreate()
    var files = 0
    FaultyFileSystem.before = change => {
      if (change == "create") files += 1
      if (change == "write" && files == 3) Runtime.getRuntime.halt(37)
    }
    estimator.setCheckpointPath(s"faulty:${args(0)}").fit(Release.rows(spark, 1))
  }
}
