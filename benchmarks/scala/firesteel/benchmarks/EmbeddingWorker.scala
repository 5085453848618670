package firesteel.benchmarks

/**
 * Trains the two towers of [[Embeddings]], as a [[Contender]]. The arguments are the rows of the
 * larger table, the batch size, and the widths of a tower's layers, if it has any.
 */
object EmbeddingWorker {
  def main(args: Array[String]): Unit = {
    val sizes = args.toVector.map(_.toInt)
    val towers = new Embeddings.Side(sizes(0), sizes.drop(2), sizes(1))
    // The answer is the time of a thousand steps.
    try Contender.serve { case List("steps") => Seq("seconds" -> towers.microsecondsAStep() / 1e3) }
    finally towers.close()
  }
}
