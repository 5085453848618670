package firesteel.benchmarks

import java.nio.file.{Files, Paths}

import firesteel.nn.{Engine, Network, Precision}

/**
 * Runs one network without Spark, as a [[Contender]]. The arguments are the name of a [[Workload]],
 * the batch size, `train` or `score`, the precision, the engine and the number of threads.
 */
object NetworkWorker {
  def main(args: Array[String]): Unit = {
    val work = new Workload(args(0), args(1).toInt)
    val network = Network(
      work.module.on(Engine.named(args(4))),
      work.shape,
      Precision.byName(args(3)),
      numThreads = args(5).toInt)
    val step: () => Any =
      if (args(2) == "train") work.stepper(network) else () => network.forward(work.rows).toDense

    Contender.serve {
      case List("steps", count) =>
        network.resetTimings()
        val (_, seconds) = Contender.timed(for (_ <- 1 to count.toInt) step())
        Seq("seconds" -> seconds)
      case List("memory") =>
        val status = Files.readString(Paths.get("/proc/self/status"))
        Seq("kibibytes" -> "VmHWM:\\s*(\\d+)".r.findFirstMatchIn(status).get.group(1))
      case List("timings", file) =>
        Seq("file" -> Files.writeString(Paths.get(file), network.timings + "\n"))
    }
    network.close()
  }
}
