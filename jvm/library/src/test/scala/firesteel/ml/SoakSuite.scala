package firesteel.ml

import java.nio.file.{Files, Paths}
import java.util.concurrent.{Callable, Executors}

import org.apache.spark.SparkEnv
import org.apache.spark.sql.functions.{array, col, sin}

import firesteel.SparkSuite
import firesteel.nn._

/**
 * Looks for leaks over many fits and a stream. The property `firesteel.test.soak` selects the long
 * form, which also checks resident memory and so needs a JVM whose heap is resident from the start.
 */
class SoakSuite extends SparkSuite {
  private val long = sys.props.contains("firesteel.test.soak")
  private val engines = if (long) Seq("onednn", "mkl", "native") else Seq.fill(3)("native")
  private lazy val data = blobs(40, 30)

  private def cycle(number: Int): Seq[Double] = {
    val estimator = number % 3 match {
      case 0 => adam().setSolver("l-bfgs")
      case 1 => adam().setNumWorkers(2).setStepsPerRound(2).setNumThreads(2)
      // Large enough that losing one buffer a fit would show.
      case _ => adam().setNetwork(Sequential(Linear(8192), BatchNorm(), ReLU(), Linear(3)))
    }
    val model = estimator
      .setEngine(engines(number % 3))
      .setInputShape(Array(6))
      .setMaxIter(1)
      .fit(data)
    column(model.transform(data), "rawPrediction").toSeq
  }

  private def stream(batches: Int): Unit = {
    val model = adam().setMaxIter(0).fit(data)
    val rows = spark.readStream
      .format("rate-micro-batch")
      .option("rowsPerBatch", 10)
      .load()
      .select(array((1 to 6).map(i => sin(col("value") * i)): _*).as("features"))
    val query = model
      .transform(rows)
      .writeStream
      .format("noop")
      .option("checkpointLocation", s"faulty:$scratch/stream-$batches")
      .start()
    try while (Option(query.lastProgress).forall(_.batchId < batches)) query.awaitTermination(50)
    finally query.stop()
  }

  private def blocks =
    SparkEnv.get.blockManager.getMatchingBlockIds(id => id.isBroadcast || id.isRDD).toSet

  private def residentMebibytes = {
    val status = Files.readString(Paths.get("/proc/self/status"))
    val kibibytes = "VmRSS:\\s*(\\d+)".r.findFirstMatchIn(status).get.group(1).toLong
    kibibytes >> 10
  }

  test("fits in a row, fits at once and a stream leave nothing behind") {
    val before = blocks
    val expected = (0 until 3).map(cycle)
    def load(fits: Int, batches: Int): Long = {
      for (number <- 0 until fits) assert(cycle(number) == expected(number % 3))
      val pool = Executors.newFixedThreadPool(8)
      try {
        val running = (0 until 8).map { number =>
          pool.submit((() => cycle(number)): Callable[Seq[Double]])
        }
        for (number <- running.indices) assert(running(number).get == expected(number % 3))
      } finally pool.shutdown()
      stream(batches)
      spark.streams.resetTerminated()
      assertNothingLive()
      // Spark removes a broadcast, its own too, once the collector has found it unused.
      eventually {
        System.gc()
        assert(blocks.diff(before).isEmpty)
      }
      residentMebibytes
    }
    if (!long) load(6, 10)
    else {
      val warm = load(100, 200)
      val last = load(500, 1000)
      info(s"resident memory went from $warm MiB to $last MiB")
      assert(last <= 1.05 * warm)
    }
  }
}
