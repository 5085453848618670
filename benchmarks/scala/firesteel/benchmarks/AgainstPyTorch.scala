package firesteel.benchmarks

import firesteel.Firesteel
import firesteel.benchmarks.Contender.median

/**
 * Times steps beside PyTorch's and ONNX Runtime's, in turns. The arguments are a Python that has
 * both, the tcmalloc library to preload into it, the number of turns, and a pattern that picks rows
 * by their work, network and side.
 */
object AgainstPyTorch {

  /** A network's name, and what runs it: one of Firesteel's engines, or a peer. */
  private final case class Side(network: String, runner: String)

  /**
   * One piece of work on several sides, whose times are stated relative to the first. A turn is
   * `steps` steps, `rowGflop` is one row's arithmetic, and `capped` limits all sides to AVX2.
   */
  private final case class Comparison(
      task: String,
      batch: Int,
      steps: Int,
      rowGflop: Double,
      sides: Seq[Side],
      precision: String = "float",
      capped: Boolean = false) {
    def title: String = {
      val remarks = (if (capped) " avx2" else "") + (if (batch == 1) " alone" else "")
      s"${sides.head.network} $task $precision$remarks"
    }
  }

  private def on(network: String, runners: String*): Seq[Side] = runners.map(Side(network, _))

  /** The networks for photos, each with the GFLOP of training on one row. */
  private val photos: Seq[(String, Double)] = Seq("googlenetV2" -> 11.9, "resnet18" -> 10.65)

  /**
   * A name without a length has rows of 10 to 200 steps, 105 on average. PyTorch runs those both
   * padded (`torch`) and `packed`.
   */
  private val onSequences: Seq[Comparison] =
    for {
      (kind, stepGflop) <- Seq("lstm" -> 0.001245, "gru" -> 0.000934)
      (length, steps, peers) <- Seq(("", 105, Seq("torch", "packed")), ("100", 100, Seq("torch")))
    } yield Comparison("train", 64, 10, stepGflop * steps, on(kind + length, "native" +: peers: _*))

  private val comparisons: Seq[Comparison] = {
    val onPhotos = photos.map { case (network, gflop) =>
      Comparison("train", 32, 1, gflop, on(network, "native", "onednn", "torch"))
    }
    val lenets =
      on("lenetBatchNorm", "native", "onednn", "mkl", "torch") ++
        on("lenetBatches", "native") ++
        on("lenet", "native", "torch")
    onPhotos ++ Seq(
      Comparison("train", 128, 40, 0.0132, lenets),
      Comparison("train", 128, 400, 0.001127, on("mlp", "native", "onednn", "mkl", "torch")),
      Comparison("score", 32, 2, 3.63, on("resnet18", "native", "onednn", "onnxruntime")),
      Comparison("score", 1, 20, 3.63, on("resnet18", "native", "onnxruntime"))) ++
      onSequences :+ Comparison("train", 64, 2, 1.245, on("lstm1000", "native"))
  }

  /** The bfloat16 and AVX2 rows. On a CPU without AVX-512 they would only repeat the first rows. */
  private val avx512Comparisons: Seq[Comparison] = {
    // Without the instructions, PyTorch imitates them slowly, and Firesteel computes in float.
    val inBFloat16 = photos.filter(_ => Contender.hasBFloat16).map { case (network, gflop) =>
      Comparison("train", 32, 1, gflop, on(network, "native", "torch"), "bfloat16")
    }
    inBFloat16 :+ comparisons.head.copy(sides = on("googlenetV2", "native", "torch"), capped = true)
  }

  private val Avx2Caps: Map[String, String] = Map(
    "FIRESTEEL_MAX_ISA" -> "AVX2",
    "ONEDNN_MAX_CPU_ISA" -> "AVX2",
    "MKL_ENABLE_INSTRUCTIONS" -> "AVX2",
    "ATEN_CPU_CAPABILITY" -> "avx2")

  def main(args: Array[String]): Unit = {
    val (python, tcmalloc, turns, pattern) = (args(0), args(1), args(2).toInt, args(3).r)
    require(
      new java.io.File(tcmalloc).isFile,
      s"There is no '$tcmalloc'. Install tcmalloc, or set TCMALLOC.")
    val hasAvx512 = Contender.hasAvx512
    if (!hasAvx512) {
      val titles = avx512Comparisons.map(_.title).mkString("; ")
      println(s"Left out, because the CPU lacks AVX-512: $titles")
    }
    val possible = if (hasAvx512) comparisons ++ avx512Comparisons else comparisons
    def picks(comparison: Comparison)(side: Side): Boolean =
      pattern.findFirstIn(s"${comparison.title} ${side.network} ${side.runner}").nonEmpty
    val chosen = possible
      .map(comparison => comparison.copy(sides = comparison.sides.filter(picks(comparison))))
      .filter(_.sides.nonEmpty)
    require(
      chosen.nonEmpty,
      s"'$pattern' matches none of: ${comparisons.map(_.title).mkString("; ")}")
    println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}; medians of $turns turns\n")
    println(
      "| Work | Network | Side | Rows a second | Time against the first | Share of FMA peak | Peak memory |")
    println("|---|---|---|---|---|---|---|")
    for (comparison <- chosen) {
      val contenders =
        comparison.sides.map(start(comparison, _, python, tcmalloc))
      try compare(comparison, contenders, turns)
      finally contenders.foreach(_.close())
    }
  }

  private def start(
      comparison: Comparison,
      side: Side,
      python: String,
      tcmalloc: String): Contender = {
    // Both kinds of worker take the same arguments, of which the last is the number of threads.
    val arguments = Seq(
      side.network,
      s"${comparison.batch}",
      comparison.task,
      comparison.precision,
      side.runner,
      "2")
    val environment = if (comparison.capped) Avx2Caps else Map.empty[String, String]
    if (Seq("torch", "packed", "onnxruntime").contains(side.runner)) {
      val command = Seq(python, "benchmarks/python/torch_worker.py") ++ arguments
      new Contender(command, environment + ("LD_PRELOAD" -> tcmalloc))
    } else {
      new Contender(Contender.java(NetworkWorker, Seq("-Xmx192m"), arguments: _*), environment)
    }
  }

  /** Prints a row for each side, and leaves the first side's time in each layer under `target`. */
  private def compare(comparison: Comparison, contenders: Seq[Contender], rounds: Int): Unit = {
    // Short steps need many runs before the JVM has compiled the code around them.
    val warmUpSteps = if (comparison.steps > 10) 8 * comparison.steps else comparison.steps.max(2)
    contenders.foreach(_.ask(s"steps $warmUpSteps"))
    def turn(contender: Contender): Double =
      try contender.ask(s"steps ${comparison.steps}")("seconds").toDouble
      finally Thread.sleep(250) // PyTorch's threads spin for 200 ms after their work.
    val turns = Seq.fill(rounds)((contenders.map(turn), Peak.gflops(double = false)))
    val (times, peaks) = turns.unzip
    val seconds = times.transpose.map(median)
    val peak = median(peaks)
    for (((Side(network, runner), contender), time) <-
        comparison.sides.zip(contenders).zip(seconds)) {
      val speed = comparison.batch * comparison.steps / time
      val memory = contender.ask("memory")
      val work = comparison.title.dropWhile(_ != ' ').trim
      val side = (runner +: memory.get("version").toSeq).mkString(" ")
      val ratio = time / seconds.head
      val percent = 100 * speed * comparison.rowGflop / peak
      val mebibytes = memory("kibibytes").toDouble / 1024
      println(
        f"| $work | $network | $side | $speed%,.1f | $ratio%.2fx | " +
          f"$percent%.0f%% | $mebibytes%,.0f MiB |")
    }
    contenders.head.ask(s"timings target/${comparison.title.replace(' ', '-')}-timings.txt")
  }
}
