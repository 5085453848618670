package firesteel.benchmarks

import scala.collection.mutable

import firesteel.benchmarks.Contender.median

/**
 * Times Firesteel's `MultilayerPerceptronClassifier` against Spark's, in turns. The arguments are
 * Fashion-MNIST's folder, the number of rounds, and a pattern that picks rows by their work and
 * peer.
 */
object AgainstSpark {
  private[benchmarks] val Small: String = "784-300-100-10"
  private val Large: String = "784-2500-2000-1500-1000-500-10"
  private[benchmarks] val Hashed: String = s"${HashedWords.Features}-16-2"
  private val Stock: String = "stock Spark"
  private val OpenBlas: String = "Spark with OpenBLAS"
  private val Ours: String = "Firesteel"

  /** A row of the table. `task` is the request to a [[SparkWorker]], with gaps for side and layers. */
  private final case class Work(
      title: String,
      precision: String,
      layers: String,
      task: String,
      peers: Seq[String]) {
    def isFit: Boolean = task.startsWith("fit")
    def request(who: String): String = task.format(if (who == Ours) precision else "spark", layers)

    /** The arithmetic of the work. A multiply-add counts as two; the input needs no gradient. */
    def gflop(passes: Double): Double = {
      val sizes = layers.split('-').map(_.toDouble)
      val products = sizes.zip(sizes.tail).map { case (inputs, outputs) => 2 * inputs * outputs }
      val flop =
        if (isFit) passes * 60000 * (3 * products.sum - products.head)
        else 10000 * products.sum
      flop / 1e9
    }
  }

  private val works: Seq[Work] = Seq(
    Work("small, 25 L-BFGS iterations", "float", Small, "fit %s %s l-bfgs 25", Seq(OpenBlas)),
    Work(
      "small, 100 L-BFGS iterations, float",
      "float",
      Small,
      "fit %s %s l-bfgs 100",
      Seq(Stock, OpenBlas)),
    Work(
      "small, 100 L-BFGS iterations, double",
      "double",
      Small,
      "fit %s %s l-bfgs 100",
      Seq(OpenBlas)),
    Work("hashed, 3 L-BFGS iterations", "float", Hashed, "fit %s %s l-bfgs 3", Seq(OpenBlas)),
    Work("large, one gd iteration", "float", Large, "fit %s %s gd 1", Seq(OpenBlas)),
    Work("small, transform", "float", Small, "transform %s %s all", Seq(OpenBlas)),
    Work("large, transform", "float", Large, "transform %s %s all", Seq(OpenBlas)))

  def main(args: Array[String]): Unit = {
    def pickedPeers(work: Work): Seq[String] =
      work.peers.filter(peer => args(2).r.findFirstIn(s"${work.title}, $peer").nonEmpty)
    val chosen = works.map(work => work.copy(peers = pickedPeers(work))).filter(_.peers.nonEmpty)
    require(chosen.nonEmpty, s"'${args(2)}' matches none of: ${works.map(_.title).mkString("; ")}")
    val contenders = mutable.LinkedHashMap.empty[String, Contender]
    try {
      println(s"\n${Contender.cpu}")
      for (who <- Ours +: chosen.flatMap(_.peers).distinct) {
        contenders(who) = start(who, args(0))
        warmUpFit(who, contenders(who))
        if (chosen.exists(_.layers == Hashed)) contenders(who).ask("hashed")
        if (who != Stock && chosen.exists(!_.isFit)) {
          warmUpTransform(if (who == Ours) "float" else "spark", contenders(who))
        }
      }
      report(chosen, measure(chosen, contenders.toMap, args(1).toInt))
    } finally contenders.values.foreach(_.close())
  }

  /** Starts Spark's class with OpenBLAS, which is its fastest set-up, and warms it up. */
  private[benchmarks] def withOpenBlas(data: String): Contender = {
    val contender = start(OpenBlas, data)
    warmUpFit(OpenBlas, contender)
    contender
  }

  /** Starts a [[SparkWorker]] for Firesteel or for a peer. Only one peer may load OpenBLAS. */
  private def start(who: String, data: String): Contender = {
    val withoutBlas = if (who == OpenBlas) Nil else Seq(Contender.WithoutBlas)
    // OpenBLAS does not know recent CPUs with AVX-512, and would fall back to older kernels.
    val core =
      if (Contender.hasAvx512) Map("OPENBLAS_CORETYPE" -> "SkylakeX")
      else Map.empty[String, String]
    new Contender(
      Contender.java(SparkWorker, "-Xmx6g" +: withoutBlas, data),
      core + ("OPENBLAS_NUM_THREADS" -> "1"))
  }

  /** Checks that the side has loaded the right BLAS, and runs its first fits. */
  private def warmUpFit(who: String, contender: Contender): Unit = {
    val about = contender.ask("about")
    val isa = if (who == Ours) s", ${about("isa")}" else ""
    println(s"$who: Spark ${about("spark")}, ${about("blas")}$isa")
    require(
      (about("blas") == "JNIBLAS") == (who == OpenBlas),
      s"$who loaded the wrong BLAS. Install OpenBLAS as the system's (Debian: libopenblas0-pthread).")
    val sides = if (who == Ours) Seq("float", "double") else Seq("spark")
    for (side <- sides) contender.ask(s"fit $side $Small l-bfgs 5")
  }

  private def warmUpTransform(side: String, contender: Contender): Unit = {
    // A query this short is mostly planning, which the JIT needs this many runs to settle.
    for (_ <- 1 to 30) contender.ask(s"transform $side $Small all")
    contender.ask(s"transform $side $Large 20")
  }

  /** The measured values, by contender, request and the figure's name. */
  private type Samples = Map[(String, String, String), Seq[Double]]

  private def measure(
      works: Seq[Work],
      contenders: Map[String, Contender],
      rounds: Int): Samples = {
    val turns = works.flatMap(work => (Ours +: work.peers).map(who => (work, who)))
    // Several rows may ask a peer for the same work, which is then measured once.
    val unique = turns.filter { case (work, who) =>
      val first = turns.find { case (otherWork, otherWho) =>
        otherWho == who && otherWork.request(who) == work.request(who)
      }
      first.contains((work, who))
    }
    // Stock Spark runs only once. It takes longer than all the rest, and noise cannot close its gap.
    val figures = for {
      round <- 1 to rounds
      (work, who) <- unique
      if round == 1 || who != Stock
      (name, value) <- takeTurn(round, work, who, contenders(who))
    } yield (who, work.request(who), name) -> value.toDouble
    figures
      .groupBy { case (key, _) => key }
      .map { case (key, samples) => key -> samples.map { case (_, value) => value } }
  }

  /** Prints the turn's figures, and gives each with its name. */
  private def takeTurn(
      round: Int,
      work: Work,
      who: String,
      contender: Contender): Seq[(String, String)] = {
    def peak(): Seq[(String, String)] =
      if (who == Ours) contender.ask(s"peak ${work.precision}").toSeq else Nil
    val repeats = if (!work.isFit && work.layers == Small) 7 else 1
    val before = peak()
    val runs = Seq.fill(repeats)(contender.ask(work.request(who))).flatten
    // Background work such as JIT compilation can only lower a peak, so the higher reading counts.
    val higherPeak = (before ++ peak())
      .sortWith { case ((_, one), (_, other)) => one.toDouble > other.toDouble }
      .take(1)
    val scored =
      if (!work.task.contains("l-bfgs") || work.layers == Hashed) Nil
      else contender.ask(work.copy(task = "accuracy %s %s").request(who)).toSeq
    val figures = runs ++ higherPeak ++ scored
    val listed = figures.map { case (name, value) => s"$name $value" }.mkString(", ")
    println(s"round $round, $who, ${work.title}: $listed")
    figures
  }

  private def report(works: Seq[Work], samples: Samples): Unit = {
    def figure(who: String, work: Work, name: String): Option[Double] =
      samples.get((who, work.request(who), name)).map(median)
    println(
      "\n| Work | Peer | Peer's time | Firesteel's | Ratio | Share of FMA peak | Test accuracy | Cached bytes |")
    println("|---|---|---|---|---|---|---|---|")
    for (work <- works; peer <- work.peers) {
      def both(name: String): Option[(Double, Double)] =
        figure(Ours, work, name).flatMap(ours => figure(peer, work, name).map(ours -> _))
      val (ours, theirs) = both("seconds").get
      val gflop = work.gflop(figure(Ours, work, "passes").getOrElse(1.0))
      val share = gflop / ours / figure(Ours, work, "gflops").get
      val ofPeak = if (work.layers == Hashed) "" else f"${100 * share}%.0f%%"
      val accuracy = both("accuracy").fold("") { case (ourValue, peerValue) =>
        f"${100 * ourValue}%.2f%% against ${100 * peerValue}%.2f%%"
      }
      val cached = both("cached").fold("") { case (ourValue, peerValue) =>
        f"${100 * ourValue / peerValue}%.1f%% of Spark's"
      }
      println(
        f"| ${work.title} | $peer | $theirs%.2f s | $ours%.2f s | ${theirs / ours}%.2fx | $ofPeak | $accuracy | $cached |")
    }
  }
}
