package firesteel.benchmarks

import firesteel.Firesteel
import firesteel.benchmarks.Contender.median

/**
 * Times steps beside PyTorch's and ONNX Runtime's, in turns. The arguments are a Python that has
 * both, the tcmalloc library to preload into it, the number of turns, and a pattern that picks rows
 * by their work, network and side.
 */
object AgainstPyTorch {

  /** A network's name, and who runs it. */
  private final case class Side(network: String, runner: String)

  /** Times are stated against the first side. */
  private final case class Race(
      task: String,
      batch: Int,
      steps: Int,
      rowGflop: Double,
      sides: Seq[Side],
      precision: String = "float",
      capped: Boolean = false) {
    def title: String =
      s"${sides.head.network} $task $precision${if (capped) " avx2" else ""}${if (batch == 1) " alone" else ""}"
  }

  private def on(network: String, runners: String*): Seq[Side] = runners.map(Side(network, _))

  private val photos: Seq[(String, Double)] = Seq("googlenetV2" -> 11.9, "resnet18" -> 10.65)

  private val onSequences: Seq[Race] =
    for {
      (kind, stepGflop) <- Seq("lstm" -> 0.001245, "gru" -> 0.000934)
      (length, steps, peers) <- Seq(("", 105, Seq("torch", "packed")), ("100", 100, Seq("torch")))
    } yield Race("train", 64, 10, stepGflop * steps, on(kind + length, "native" +: peers: _*))

  private val races: Seq[Race] = {
    val onPhotos = photos.map { case (network, gflop) =>
      Race("train", 32, 1, gflop, on(network, "native", "onednn", "torch"))
    }
    val lenets =
      on("lenetBatchNorm", "native", "onednn", "mkl", "torch") ++
        on("lenetBatches", "native") ++
        on("lenet", "native", "torch")
    onPhotos ++ Seq(
      Race("train", 128, 40, 0.0132, lenets),
      Race("train", 128, 400, 0.001127, on("mlp", "native", "onednn", "mkl", "torch")),
      Race("score", 32, 2, 3.63, on("resnet18", "native", "onednn", "onnxruntime")),
      Race("score", 1, 20, 3.63, on("resnet18", "native", "onnxruntime"))) ++ onSequences :+ Race(
      "train",
      64,
      2,
      1.245,
      on("lstm1000", "native"))
  }

  /** Without AVX-512 these would only repeat the first rows. */
  private val wideRaces: Seq[Race] = {
    // Without the instructions, PyTorch imitates them slowly, and Firesteel computes in float.
    val inBFloat16 = photos.filter(_ => Contender.hasBFloat16).map { case (network, gflop) =>
      Race("train", 32, 1, gflop, on(network, "native", "torch"), "bfloat16")
    }
    inBFloat16 :+ races.head.copy(sides = on("googlenetV2", "native", "torch"), capped = true)
  }

  private val Avx2Caps: Map[String, String] = Map(
    "FIRESTEEL_MAX_ISA" -> "AVX2",
    "ONEDNN_MAX_CPU_ISA" -> "AVX2",
    "MKL_ENABLE_INSTRUCTIONS" -> "AVX2",
    "ATEN_CPU_CAPABILITY" -> "avx2")

  def main(args: Array[String]): Unit = {
    require(
      new java.io.File(args(1)).isFile,
      s"There is no '${args(1)}'. Install tcmalloc, or set TCMALLOC.")
    val wide = Firesteel.instructionSet == "avx512"
    if (!wide) println(s"Left out for want of AVX-512: ${wideRaces.map(_.title).mkString("; ")}")
    val possible = if (wide) races ++ wideRaces else races
    def picks(race: Race)(side: Side): Boolean =
      args(3).r.findFirstIn(s"${race.title} ${side.network} ${side.runner}").nonEmpty
    val chosen = possible.map(race => race.copy(sides = race.sides.filter(picks(race)))).filter(
      _.sides.nonEmpty)
    require(chosen.nonEmpty, s"'${args(3)}' matches none of: ${races.map(_.title).mkString("; ")}")
    println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}; medians of ${args(2)} turns\n")
    println(
      "| Work | Network | Side | Rows a second | Time against the first | Share of FMA peak | Peak memory |")
    println("|---|---|---|---|---|---|---|")
    for (race <- chosen) {
      val contenders = race.sides.map(start(race, _, python = args(0), tcmalloc = args(1)))
      try compare(race, contenders, args(2).toInt)
      finally contenders.foreach(_.close())
    }
  }

  private def start(race: Race, side: Side, python: String, tcmalloc: String): Contender = {
    val arguments = Seq(side.network, s"${race.batch}", race.task, race.precision, side.runner, "2")
    val environment = if (race.capped) Avx2Caps else Map.empty[String, String]
    if (Seq("torch", "packed", "onnxruntime").contains(side.runner)) {
      val command = Seq(python, "scripts/torch_worker.py") ++ arguments
      new Contender(command, environment + ("LD_PRELOAD" -> tcmalloc))
    } else {
      new Contender(Contender.java(NetworkWorker, Seq("-Xmx192m"), arguments: _*), environment)
    }
  }

  private def compare(race: Race, contenders: Seq[Contender], rounds: Int): Unit = {
    contenders.foreach(
      _.ask(s"steps ${if (race.steps > 10) 8 * race.steps else race.steps.max(2)}"))
    def turn(contender: Contender): Double =
      try contender.ask(s"steps ${race.steps}")("seconds").toDouble
      finally Thread.sleep(250) // PyTorch's threads spin for 200 ms after their work.
    val turns = Seq.fill(rounds)((contenders.map(turn), Peak.gflops(double = false)))
    val (times, peaks) = turns.unzip
    val seconds = times.transpose.map(median)
    val peak = median(peaks)
    for (((Side(network, runner), contender), time) <- race.sides.zip(contenders).zip(seconds)) {
      val speed = race.batch * race.steps / time
      val memory = contender.ask("memory")
      val work = race.title.dropWhile(_ != ' ').trim
      val side = (runner +: memory.get("version").toSeq).mkString(" ")
      val ratio = time / seconds.head
      val percent = 100 * speed * race.rowGflop / peak
      val mebibytes = memory("kibibytes").toDouble / 1024
      println(
        f"| $work | $network | $side | $speed%,.1f | $ratio%.2fx | " +
          f"$percent%.0f%% | $mebibytes%,.0f MiB |")
    }
    contenders.head.ask(s"timings target/${race.title.replace(' ', '-')}-timings.txt")
  }
}
