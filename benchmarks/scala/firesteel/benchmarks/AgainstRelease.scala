package firesteel.benchmarks

import java.io.File

import firesteel.Firesteel
import firesteel.benchmarks.Contender.median

/**
 * Times today's code beside a release's, in turns. The arguments are the release's staged jars,
 * Fashion-MNIST's folder, the number of turns, and a pattern that picks rows.
 */
object AgainstRelease {
  private final case class Steps(
      network: String,
      task: String,
      batch: Int,
      count: Int,
      engines: String) {
    def title: String = s"steps $network $task"
  }

  /** Firesteel's rows of [[AgainstPyTorch]]. */
  private val rows: Seq[Steps] = Seq(
    Steps("googlenetV2", "train", 32, 1, "native onednn"),
    Steps("resnet18", "train", 32, 1, "native onednn"),
    Steps("lenetBatchNorm", "train", 128, 4, "native onednn mkl"),
    Steps("lenetBatches", "train", 128, 4, "native"),
    Steps("lenet", "train", 128, 4, "native"),
    Steps("mlp", "train", 128, 50, "native onednn mkl"),
    Steps("resnet18", "score", 32, 2, "native onednn"))

  private val today: String = sys.props("java.class.path")

  def main(args: Array[String]): Unit = {
    val turns = args(2).toInt
    def isChosen(title: String): Boolean = args(3).r.findFirstIn(title).nonEmpty
    def released(jars: String*): String = {
      val entries = today.split(File.pathSeparator).map(new File(_))
      val swapped =
        entries.map(jar => if (jars.contains(jar.getName)) new File(args(0), jar.getName) else jar)
      swapped.mkString(File.pathSeparator)
    }
    println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}; medians of $turns turns\n")
    for (row <- rows; engine <- row.engines.split(' ') if isChosen(s"${row.title} $engine")) {
      steps(row, engine, released("firesteel.jar", "firesteel-benchmarks.jar"), turns)
    }
    for {
      master <- Seq("local[2]", "local-cluster[1,2,3072]")
      network <- Seq("lenet", "resnet18") if isChosen(s"fits $network $master")
    } fits(network, master, args(1), released("firesteel.jar"), turns)
    if (isChosen("rounds")) rounds(args(1), released("firesteel.jar"), turns)
  }

  private def rounds(data: String, release: String, turns: Int): Unit =
    withSpark(release, data, "local[2]") { before =>
      withSpark(today, data, "local[2]") { now =>
        println(
          "| Hidden layers | Workers | In the release | Today | Ratio |\n|---|---|---|---|---|")
        // Spark's code for a task is compiled only after a few thousand of them.
        for (side <- Seq(before, now); sizes <- Seq("300-100 32 60", "2000-1000 8 3"))
          side.ask(s"round $sizes")
        for ((widths, workers, count) <-
            Seq(("300-100", 8, 20), ("300-100", 32, 10), ("2000-1000", 8, 6))) {
          val runs =
            Seq(before, now).map(side => () => seconds(side, s"round $widths $workers $count"))
          val times = inTurns(turns, runs).transpose.map(1e3 * median(_))
          println(
            f"| $widths | $workers | ${times(0)}%.0f ms | ${times(1)}%.0f ms | ${times(1) / times(0)}%.2f |")
        }
      }
    }

  private def steps(row: Steps, engine: String, release: String, turns: Int): Unit = {
    val arguments = Seq(row.network, s"${row.batch}", row.task, "float", engine, "2")
    val sides = Seq(release, today).map { classPath =>
      new Contender(Contender.javaOn(classPath, NetworkWorker, Seq("-Xmx192m"), arguments))
    }
    try {
      // Short turns, and many where steps are quick, so that both sides meet the same host.
      val isQuick = row.count > 2
      sides.foreach(_.ask(s"steps ${if (isQuick) 80 * row.count else 2}"))
      def turn(side: Contender): Double = {
        if (engine == "onednn") Thread.sleep(250) // OpenMP's threads spin for 200 ms after work.
        seconds(side, s"steps ${row.count}")
      }
      val pairs = if (!isQuick) turns else if (engine == "onednn") 3 * turns else 15 * turns
      val times = inTurns(pairs, sides.map(side => () => turn(side)))
      val speeds = times.transpose.map(own => row.batch * row.count / median(own))
      val ratio = median(times.map(pair => pair(1) / pair(0)))
      println(
        f"${row.title} $engine: ${speeds(0)}%,.1f rows/s in the release, ${speeds(1)}%,.1f today, " +
          f"$ratio%.3f of the time")
    } finally sides.foreach(_.close())
  }

  /** Default params beside each setting that uses both cores, and two fits at once. */
  private def fits(
      network: String,
      master: String,
      data: String,
      release: String,
      turns: Int): Unit =
    withSpark(release, data, master) { before =>
      withSpark(today, data, master) { now =>
        val runs = Seq[(String, () => Double)](
          "defaults" -> (() => seconds(now, s"fit $network 1 0 0")),
          "1 worker, 2 threads" -> (() => seconds(now, s"fit $network 1 1 2")),
          "2 workers, 1 thread" -> (() => seconds(now, s"fit $network 1 2 1")),
          "defaults in the release" -> (() => seconds(before, s"fit $network 1 0 0")),
          "two at once" -> (() => seconds(now, s"fit $network 2 0 0")),
          "two at once in the release" -> (() => seconds(before, s"fit $network 2 0 0")))
        val times = inTurns(1 + turns, runs.map(_._2)).tail.transpose.map(median)
        println(s"fits $network $master")
        for (((title, _), time) <- runs.zip(times)) println(f"  $title: $time%.2f s")
      }
    }

  private def withSpark(
      classPath: String,
      data: String,
      master: String)(use: Contender => Unit): Unit =
    LocalCluster.withHome(classPath) { environment =>
      val command = Contender.javaOn(classPath, SmallFitWorker, Seq("-Xmx4g"), Seq(data, master))
      val side = new Contender(command, environment)
      try use(side)
      finally side.close()
    }

  /** Each turn's times. The order rotates, since a run may pay for the one before it. */
  private def inTurns(turns: Int, runs: Seq[() => Double]): Seq[Seq[Double]] =
    (0 until turns).map { turn =>
      val times = new Array[Double](runs.length)
      for (at <- runs.indices.map(place => (place + turn) % runs.length)) times(at) = runs(at)()
      times.toSeq
    }

  private def seconds(side: Contender, request: String): Double =
    side.ask(request)("seconds").toDouble
}
