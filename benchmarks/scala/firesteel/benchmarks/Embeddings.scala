package firesteel.benchmarks

import java.util.SplittableRandom

import firesteel.Firesteel
import firesteel.nn._
import firesteel.nn.runtime.UpdateRule
import firesteel.benchmarks.Contender.median

/**
 * Times Adam steps of a two-tower recommender with a small and with a large embedding table, in
 * turns. The argument is the number of turns.
 */
object Embeddings {
  private val Steps: Int = 2000
  private val Width: Int = 32

  /** The user's table has `count` rows, and the item's 10,000. */
  private def towers(count: Int, hidden: Seq[Int]): Module = {
    def tower(name: String, rows: Int): Graph.Node = {
      // There is a ReLU between two linear layers, but none after the embedding.
      val layers = hidden.flatMap(width => Seq(ReLU(), Linear(width))).drop(1)
      Graph.inputNamed(name).into(Embedding(rows, Width)).into(layers: _*)
    }
    Graph(Graph.product(tower("user", count), tower("item", 10000)).into(Linear(1)))
  }

  /** One network to time. Its ids are new and uniform at every step, so caches help the least. */
  private[benchmarks] final class Side(count: Int, hidden: Seq[Int], batch: Int)
      extends AutoCloseable {
    private val network = Network.withInputs(towers(count, hidden))
    private val trainable = new TrainableNetwork(network)
    private val updater = new trainable.Updater(UpdateRule.adam())
    private val random = new SplittableRandom(0)
    private val ratings = DenseTensor(batch, Shape(1), Array.tabulate(batch)(_ % 5.0))
    private var stepNumber = 0L

    def microsecondsAStep(): Double = {
      val batches = Seq.fill(Steps)(Map("user" -> ids(count), "item" -> ids(10000)))
      val started = System.nanoTime()
      for (inputs <- batches) {
        network.forwardInputs(inputs, training = true)
        network.backward(Loss.SquaredError, ratings)
        stepNumber += 1
        updater.step(1e-3, stepNumber)
      }
      (System.nanoTime() - started) / 1e3 / Steps
    }

    override def close(): Unit = network.close()

    private def ids(rows: Int): Tensor =
      IdTensor(batch, Shape(1), random.ints(batch.toLong, 0, rows).toArray)
  }

  def main(args: Array[String]): Unit = {
    println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}; medians of ${args(0)} turns\n")
    println("| Layers in a tower | Batch | 10,000 rows | 10,000,000 rows | Ratio |")
    println("|---|---|---|---|---|")
    for (hidden <- Seq(Nil, Seq(64, 32)); batch <- Seq(128, 1024)) {
      val sides = Seq(10000, 10000000).map(new Side(_, hidden, batch))
      val turns =
        try Seq.fill(2 + args(0).toInt)(sides.map(_.microsecondsAStep())).drop(2)
        finally sides.foreach(_.close())
      val times = turns.transpose.map(median)
      val layers = if (hidden.isEmpty) "none" else hidden.mkString(", ")
      println(
        f"| $layers | $batch | ${times(0)}%.0f µs | ${times(1)}%.0f µs | ${times(1) / times(0)}%.2fx |")
    }
  }
}
