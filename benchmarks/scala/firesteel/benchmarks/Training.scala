package firesteel.benchmarks

import java.util.concurrent.CompletableFuture

import scala.annotation.tailrec

import firesteel.benchmarks.Contender.{median, using}

/**
 * Measures mini-batch training on Spark. The arguments are Fashion-MNIST's folder, the number of
 * turns, and a pattern that picks parts by their names.
 */
object Training {
  private val Rows: Int = 60000
  private val Seeds: Seq[Int] = Seq(1, 2, 3)

  def main(args: Array[String]): Unit = {
    val data = args(0)
    val turns = args(1).toInt
    val parts = Seq[(String, Contender => Unit)](
      "sooner" -> (sooner(_, data, turns)),
      "bare" -> (againstBare(_, turns)),
      "workers mlp" -> (accuracyByWorkers(_, "mlp")),
      "workers lenet" -> (accuracyByWorkers(_, "lenet")),
      "bfloat16" -> (_ => accuracyInBFloat16(data)),
      "rounds" -> roundCosts,
      "large" -> (_ => largeModel(data)),
      "executors" -> (_ => executors(data, turns)),
      "tenfold" -> (tenfold(_, turns))) ++ (for {
      network <- Seq("lenet", "resnet18")
      (where, master) <- Seq("local" -> "local[2]", "cluster" -> "local-cluster[1,2,3072]")
    } yield s"cores $network $where" -> ((_: Contender) => idleCores(data, network, master, turns)))
    val chosen = parts.filter { case (name, _) => args(2).r.findFirstIn(name).nonEmpty }
    require(chosen.nonEmpty, s"'${args(2)}' matches none of: ${parts.map(_._1).mkString("; ")}")
    println(s"\n${Contender.cpu}, ${firesteel.Firesteel.instructionSet}")
    using(worker(data, "local[2]", "12g")) { ours =>
      if (chosen.exists { case (name, _) => Seq("sooner", "bare", "tenfold").contains(name) })
        for (network <- Seq("mlp", "mlp", "lenet")) fit(ours, network, 1)
      for ((name, measure) <- chosen) {
        println(s"\n## $name\n")
        measure(ours)
      }
    }
  }

  /** Starts a [[TrainingWorker]] on this Spark master, with this heap. */
  private def worker(
      data: String,
      master: String,
      heap: String,
      environment: (String, String)*): Contender = new Contender(
    Contender.java(TrainingWorker, Seq(s"-Xmx$heap", Contender.WithoutBlas), data, master),
    environment.toMap)

  private def numbers(answer: Map[String, String]): Map[String, Double] =
    answer.map { case (name, value) => name -> value.toDouble }

  /** Asks a [[TrainingWorker]] for a fit, and gives its figures. 0 workers means the default. */
  private def fit(
      side: Contender,
      network: String,
      epochs: Int,
      workers: Int = 0,
      seed: Int = 1,
      rows: String = "shuffled"): Map[String, Double] =
    numbers(side.ask(s"fit $network $rows $epochs $workers $seed"))

  /** For each seed, the time of the shortest fit that is as accurate as Spark's 100 iterations. */
  private def sooner(ours: Contender, data: String, turns: Int): Unit =
    using(AgainstSpark.withOpenBlas(data)) { spark =>
      for (_ <- 1 to turns) {
        val seconds = spark.ask(s"fit spark ${AgainstSpark.Small} l-bfgs 100")("seconds").toDouble
        val goal = spark.ask(s"accuracy spark ${AgainstSpark.Small}")("accuracy").toDouble
        println(f"Spark with OpenBLAS: ${100 * goal}%.2f%% in $seconds%.1f s")
        val times = Seeds.map(secondsToReach(ours, goal, _))
        println(f"Sooner by ${seconds / median(times)}%.1fx, for the median seed")
      }
    }

  @tailrec
  private def secondsToReach(ours: Contender, goal: Double, seed: Int, epochs: Int = 1): Double = {
    require(epochs <= 30, "Thirty epochs were not enough.")
    val result = fit(ours, "mlp", epochs, seed = seed)
    if (result("accuracy") < goal) secondsToReach(ours, goal, seed, epochs + 1)
    else {
      val seconds = result("seconds")
      println(f"Seed $seed: ${100 * result("accuracy")}%.2f%% in $epochs epochs, $seconds%.2f s")
      seconds
    }
  }

  /** Starts a process that trains LeNet without Spark. */
  private def bareLenet(threads: Int): Contender = {
    val arguments = Seq("lenetBatchNorm", "128", "train", "float", "native", s"$threads")
    new Contender(Contender.java(NetworkWorker, Nil, arguments: _*))
  }

  /** The speed-up of two cores over one without Spark. They share a cache, so it is below 2. */
  private def bareScaling(): Double =
    using(bareLenet(1)) { first =>
      using(bareLenet(1)) { second =>
        def seconds(side: Contender): Double = side.ask("steps 40")("seconds").toDouble
        val gains = Seq.fill(5) {
          val alone = seconds(first)
          val beside = CompletableFuture.supplyAsync(() => seconds(second))
          2 * alone / seconds(first).max(beside.get)
        }
        median(gains)
      }
    }

  /** Compares a fit's rows a second with those of the same training steps without Spark. */
  private def againstBare(ours: Contender, turns: Int): Unit =
    using(bareLenet(threads = 2)) { bare =>
      def bareSpeed(): Double = 128 * 200 / bare.ask("steps 200")("seconds").toDouble
      bareSpeed()
      for (turn <- 1 to turns) {
        val before = bareSpeed()
        val result = fit(ours, "lenet", 5, seed = turn)
        val limit = (before + bareSpeed()) / 2
        val speed = 5 * Rows / result("seconds")
        println(
          f"${100 * result("accuracy")}%.2f%% at $speed%,.0f rows/s: " +
            f"${100 * speed / limit}%.0f%% of the bare $limit%,.0f")
      }
    }

  private def accuracyByWorkers(ours: Contender, network: String): Unit = {
    println("| Workers | Input | Steps a round | Test accuracy, mean | By seed |")
    println("|---|---|---|---|---|")
    for ((workers, rows) <- Seq(1, 2, 8, 32).map(_ -> "shuffled") :+ (8 -> "sorted")) {
      val results = Seeds.map(fit(ours, network, 5, workers, _, rows))
      val scores = results.map(100 * _("accuracy"))
      val steps = results.head("steps")
      println(f"| $workers | $rows | $steps%.0f | ${mean(scores)}%.2f%% | ${listed(scores)} |")
    }
  }

  /** Compares test accuracy in float and bfloat16. A CPU without bfloat16 emulates its rounding. */
  private def accuracyInBFloat16(data: String): Unit =
    using(worker(data, "local[2]", "4g", "FIRESTEEL_EMULATE_BFLOAT16" -> "1")) { side =>
      for (network <- Seq("lenet", "lenetBFloat16")) {
        val scores = Seeds.map(seed => 100 * fit(side, network, 3, seed = seed)("accuracy"))
        println(f"$network: ${mean(scores)}%.2f%% (${listed(scores)})")
      }
    }

  private def mean(scores: Seq[Double]): Double = scores.sum / scores.length
  private def listed(scores: Seq[Double]): String =
    scores.map(score => f"$score%.2f").mkString(", ")

  private def roundCosts(ours: Contender): Unit = {
    ours.ask("round 300-100 32 20") // This is the warm-up.
    printRounds(
      ours,
      Seq(2, 8, 16, 32, 64).map(("300-100", _, 12)) ++ Seq(2, 8, 16).map(("2000-1000", _, 5)))
  }

  /** Times rounds of 100 million weights, with a 2 GiB driver and Spark's default result limit. */
  private def largeModel(data: String): Unit =
    onCluster(data, 2)(printRounds(_, Seq(4, 8).map(("10000-9200", _, 1))))

  /** Each of `sizes` has the hidden widths, the workers, and the rounds to time. */
  private def printRounds(side: Contender, sizes: Seq[(String, Int, Int)]): Unit = {
    println("| Hidden layers | Workers | To the driver | Shuffled | Time |\n|---|---|---|---|---|")
    for ((widths, workers, rounds) <- sizes) {
      val cost = numbers(side.ask(s"round $widths $workers $rounds"))
      println(
        f"| $widths | $workers | ${cost("toDriver") / 1e6}%.1f MB | " +
          f"${cost("shuffled") / 1e6}%.1f MB | ${1e3 * cost("seconds")}%.0f ms |")
    }
  }

  /** Compares a fit on two executors with the same fit on one. */
  private def executors(data: String, turns: Int): Unit =
    onCluster(data, 1) { one =>
      onCluster(data, 2) { two =>
        Seq(one, two).foreach(fit(_, "lenet", 1))
        for (_ <- 1 to turns) {
          val alone = fit(one, "lenet", 5)("seconds")
          val both = fit(two, "lenet", 5)("seconds")
          println(
            f"Five epochs: $alone%.1f s on one executor, $both%.1f s on two: ${alone / both}%.2fx")
          println(f"Two bare networks against one: ${bareScaling()}%.2fx")
        }
      }
    }

  /** Starts a worker on a local cluster of `size` executors with one core each. */
  private def onCluster(data: String, size: Int)(use: Contender => Unit): Unit =
    LocalCluster.withHome(sys.props("java.class.path")) { environment =>
      using(worker(data, s"local-cluster[$size,1,3072]", "2g", environment.toSeq: _*))(use)
    }

  /** Compares the default params with each explicit way of using both cores. */
  private def idleCores(data: String, network: String, master: String, turns: Int): Unit =
    LocalCluster.withHome(sys.props("java.class.path")) { environment =>
      val command = Contender.java(CoresWorker, Seq("-Xmx4g"), data, master)
      using(new Contender(command, environment)) { side =>
        // The numbers are those of concurrent fits, of workers and of threads. 0 is the default.
        val settings = Seq(
          "The defaults" -> "1 0 0",
          "One worker with two threads" -> "1 1 2",
          "Two workers with one thread each" -> "1 2 1",
          "Two fits at once, at the defaults" -> "2 0 0")
        def turn(): Seq[Double] =
          settings.map { case (_, sizes) => side.ask(s"fit $network $sizes")("seconds").toDouble }
        val times = Seq.fill(1 + turns)(turn()).tail.transpose.map(median)
        println("| Settings | Time |\n|---|---|")
        for (((title, _), time) <- settings.zip(times)) println(f"| $title | $time%.2f s |")
      }
    }

  /** Compares the time and the native memory of a fit on ten times the rows. */
  private def tenfold(ours: Contender, turns: Int): Unit =
    for (_ <- 1 to turns) {
      val once = fit(ours, "mlp", 5)
      val tenfold = fit(ours, "mlp", 5, rows = "tenfold")
      for ((title, result) <- Seq("60,000" -> once, "600,000" -> tenfold)) {
        val mebibytes = result("nativeBytes") / (1 << 20)
        println(f"$title rows: ${result("seconds")}%.1f s, $mebibytes%.1f MiB of native memory")
      }
      println(f"${tenfold("seconds") / once("seconds")}%.1fx the time")
    }
}
