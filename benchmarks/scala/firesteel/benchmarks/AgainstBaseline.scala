package firesteel.benchmarks

import java.io.File

import scala.collection.mutable

import firesteel.Firesteel
import firesteel.benchmarks.Contender.{median, using}

/**
 * Times this build against a baseline build on each kind of work that the performance page has. The
 * two run in processes of their own and take short turns, so a busy machine slows both alike.
 *
 * The arguments are the baseline's `target/stage` folder, the folders of Fashion-MNIST and of the
 * tables, the number of rounds, and a pattern that picks rows by their titles.
 */
object AgainstBaseline {

  /** A row whose ratio is above this is listed at the end. */
  private val Tolerance: Double = 1.03
  private val WarmUpSeconds: Double = 1.5
  private val SecondsPerRound: Double = 2
  private val LibraryJar: String = "firesteel.jar"
  private val StagedJars: Seq[String] = Seq(LibraryJar, "firesteel-benchmarks.jar")

  /** How to start one side's process. Rows with the same worker share that process. */
  private final case class Worker(
      main: AnyRef,
      options: Seq[String],
      arguments: Seq[String],
      environment: Map[String, String] = Map.empty)

  /** `request` makes the worker take one turn, and `restMillis` is the pause before each turn. */
  private final case class Row(
      title: String,
      worker: Worker,
      request: String,
      restMillis: Long = 0)

  def main(args: Array[String]): Unit = {
    val baselineStage = new File(args(0))
    require(
      StagedJars.forall(new File(baselineStage, _).isFile),
      s"'$baselineStage' lacks the staged jars. Run `make stage` in a checkout of the commit to " +
        "compare with, and set BASELINE to its folder target/stage.")
    val rounds = args(3).toInt
    val rows = networkRows ++ embeddingRows ++ stageRows(args(1), args(2))
    val picked = rows.filter(row => args(4).r.findFirstIn(row.title).nonEmpty)
    require(picked.nonEmpty, s"'${args(4)}' matches none of: ${rows.map(_.title).mkString("; ")}")
    val chosen = picked.filter(canRun)

    println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}")
    println("A ratio is this build's time over the baseline's, as the median of pairs of turns.\n")
    println("| Work | Baseline | This build | Ratio | Middle half of the ratios | Pairs |")
    println("|---|---|---|---|---|---|")
    val ratios = chosen.map(_.worker).distinct.flatMap { worker =>
      using(start(worker, baselineClassPath(baselineStage, worker))) { baseline =>
        using(start(worker, sys.props("java.class.path"))) { current =>
          chosen.filter(_.worker == worker).map { row =>
            row.title -> report(row.title, measure(row, baseline, current, rounds))
          }
        }
      }
    }
    val slower = ratios.collect { case (title, ratio) if ratio > Tolerance => title }
    println(s"\n${slower.length} of ${ratios.length} rows have a ratio above $Tolerance.")
    slower.foreach(title => println(s"  $title"))
  }

  /**
   * Most workers use internal classes, which change, so the baseline's own benchmark classes come
   * first. [[StageWorker]] runs on any build, so both sides use this build's, with the same rows.
   */
  private def baselineClassPath(stage: File, worker: Worker): String = {
    val names = if (worker.main == StageWorker) Seq(LibraryJar) else StagedJars
    val jars = names.map(new File(stage, _))
    val others = sys.props("java.class.path").split(File.pathSeparator).toSeq.map(new File(_))
    (jars ++ others.filter(_.getName != LibraryJar)).mkString(File.pathSeparator)
  }

  private def networkRows: Seq[Row] = {
    def row(
        network: String,
        task: String,
        batch: Int,
        steps: Int,
        precision: String = "float",
        engine: String = "native"): Row = {
      val arguments = Seq(network, s"$batch", task, precision, engine, "2")
      Row(
        s"steps $network $task, batch $batch, $precision, $engine",
        Worker(NetworkWorker, Seq("-Xmx192m"), arguments),
        s"steps $steps",
        // OpenMP's threads spin for 200 ms after their work, and would slow the other side.
        restMillis = if (engine == "onednn") 250 else 0)
    }
    val inBothPrecisions = Seq("float", "bfloat16").flatMap { precision =>
      Seq(
        row("googlenetV2", "train", 32, 1, precision),
        row("resnet18", "train", 32, 1, precision),
        row("resnet18", "score", 32, 1, precision))
    }
    val onAvx2 = inBothPrecisions.take(1).map { row =>
      val capped = row.worker.copy(environment = Map("FIRESTEEL_MAX_ISA" -> "AVX2"))
      row.copy(title = s"${row.title}, AVX2", worker = capped)
    }
    // A turn of ten steps goes once through the ten batches of mixed lengths.
    val recurrent =
      Seq("lstm" -> 10, "gru" -> 10, "lstm100" -> 2, "gru100" -> 2).map { case (network, steps) =>
        row(network, "train", 64, steps)
      }
    inBothPrecisions ++ onAvx2 ++ recurrent ++ Seq(
      row("resnet18", "score", 1, 10),
      row("lenetBatchNorm", "train", 128, 10),
      row("mlp", "train", 128, 100),
      row("lenetBatchNorm", "train", 128, 10, engine = "onednn"),
      row("mlp", "train", 128, 100, engine = "mkl"))
  }

  private def embeddingRows: Seq[Row] =
    Seq((10000, 128, Nil), (10000000, 1024, Nil), (10000000, 128, Seq(64, 32))).map {
      case (tableRows, batch, hidden) =>
        val arguments = (Seq(tableRows, batch) ++ hidden).map(_.toString)
        Row(
          f"embedding table of $tableRows%,d rows, batch $batch, ${hidden.length} layers",
          Worker(EmbeddingWorker, Nil, arguments),
          "steps")
    }

  private def stageRows(fashionMnist: String, tables: String): Seq[Row] = {
    val worker = Worker(StageWorker, Seq("-Xmx4g"), Seq(fashionMnist, tables))
    StageWorker.titles.map(title => Row(title, worker, s"run $title"))
  }

  /** Says why, if this machine cannot run the row. */
  private def canRun(row: Row): Boolean = {
    val needsEngine = Seq("mkl", "onednn").exists(row.title.contains)
    val obstacle =
      if (row.title.contains("bfloat16") && !Contender.hasBFloat16) Some("the CPU lacks bfloat16")
      else if (needsEngine && sys.env.getOrElse("FIRESTEEL_LIBRARY_PATH", "").isEmpty) {
        Some("it needs `make engines`")
      } else None
    for (reason <- obstacle) println(s"Left out: ${row.title}, because $reason.")
    obstacle.isEmpty
  }

  private def start(worker: Worker, classPath: String): Contender = new Contender(
    Contender.javaOn(classPath, worker.main, worker.options, worker.arguments),
    worker.environment)

  /** The seconds of each pair of turns: the baseline's, and then this build's. */
  private def measure(
      row: Row,
      baseline: Contender,
      current: Contender,
      rounds: Int): Seq[(Double, Double)] = {
    def turn(side: Contender): Double = {
      Thread.sleep(row.restMillis)
      side.ask(row.request)("seconds").toDouble
    }
    // Each side goes first equally often, because a turn may pay for the one before it.
    def twoPairs(): Seq[(Double, Double)] = {
      val times = Seq(baseline, current, current, baseline).map(turn)
      Seq(times(0) -> times(1), times(3) -> times(2))
    }
    // The first turn also starts the process and loads the data, so it is no part of the warm-up.
    Seq(baseline, current).foreach(turn)
    repeat(1, 2 * WarmUpSeconds)(Seq(baseline, current).map(turn))
    repeat(rounds, rounds * SecondsPerRound)(twoPairs()).flatten
  }

  /** Runs `work` at least `times` times, and for at least `seconds`. */
  private def repeat[A](times: Int, seconds: Double)(work: => A): Seq[A] = {
    val started = System.nanoTime()
    val results = mutable.ArrayBuffer.empty[A]
    while (results.length < times || System.nanoTime() - started < seconds * 1e9) results += work
    results.toVector
  }

  /** Prints the row, and returns its ratio. */
  private def report(title: String, pairs: Seq[(Double, Double)]): Double = {
    val (before, now) = pairs.unzip
    val ratios = pairs.map { case (baseline, current) => current / baseline }.sortWith(_ < _)
    val (lower, upper) = ratios.splitAt(ratios.length / 2)
    println(
      f"| $title | ${1e3 * median(before)}%.0f ms | ${1e3 * median(now)}%.0f ms | " +
        f"${median(ratios)}%.3f | ${median(lower)}%.3f to ${median(upper)}%.3f | ${pairs.length} |")
    median(ratios)
  }
}
