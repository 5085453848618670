package firesteel.benchmarks

import scala.util.Random
import scala.util.matching.Regex

import firesteel.models
import firesteel.nn._
import firesteel.nn.plan.{FlatGraph, Names}
import firesteel.nn.runtime.UpdateRule
import firesteel.nn.tensors.{RowBlock, Values}

/** A reference network, with a batch of random rows as a task would hold it. */
private[benchmarks] final class Workload(val name: String, val batch: Int) {
  private val digit = Shape(1, 28, 28)
  private val photo = Shape(3, 224, 224)
  private val described: (Module, Shape) = name match {
    case "googlenetV2" => (models.googlenetV2(), photo)
    case "resnet18" => (models.resnet18(), photo)
    case "lenet" => (models.lenet(), digit)
    case "lenetBatchNorm" => (models.lenet(batchNorm = true), digit)
    case "lenetBatches" => (models.lenet(batchNorm = true, moments = Moments.Batches), digit)
    case "mlp" => (Sequential(Linear(300), ReLU(), Linear(100), ReLU(), Linear(10)), Shape(784))
    case Workload.Recurrent(kind, _) =>
      val layers = if (kind == "lstm") LSTM(128, numLayers = 2) else GRU(128, numLayers = 2)
      (Sequential(layers, LastStep(), Linear(10)), Shape(32))
    case other => sys.error(s"There is no network '$other'.")
  }

  def module: Module = described._1
  def shape: Shape = described._2

  def graph(frozen: Seq[String] = Nil, engine: Engine = Engine.Native): FlatGraph =
    Module.graph(module, Map(Names.Unnamed -> shape), frozen, engine)

  lazy val rows: Tensor = {
    val random = new Random(0)
    val values = Values.zeros(batch * shape.size, Precision.Float)
    for (at <- 0 until values.length) values(at) = random.nextGaussian()
    new RowBlock(batch, shape, values, None)
  }

  /** Sequences come in ten batches. `lstm100` has 100 steps a row, and `lstm` from 10 to 200. */
  private lazy val batches: Seq[Tensor] = name match {
    case Workload.Recurrent(_, length) =>
      val random = new Random(0)
      // A prime scatters the lengths. torch_sequences.py has the same formula.
      val lengths = Array.tabulate(10 * batch)(row =>
        if (length.isEmpty) 10 + row * 7919 % 191 else length.toInt)
      lengths.grouped(batch).toVector.map { rowLengths =>
        val block = SequenceTensor.allocate(rowLengths.map(_ * shape.size), shape, Precision.Float)
        for (at <- 0 until block.values.length) block.values(at) = random.nextGaussian()
        block
      }
    case _ => Seq(rows)
  }

  private val labels = DenseTensor(batch, Shape(1), Array.tabulate(batch)(_ % 10.0))

  /** A function that takes one training step: Adam for the perceptron, or SGD with momentum. */
  def stepper(network: Network): () => Unit = {
    val rule = if (name == "mlp") UpdateRule.adam() else UpdateRule.sgd(momentum = 0.9)
    val trainable = new TrainableNetwork(network)
    val optimiser = new trainable.Updater(rule)
    val numbers = Iterator.iterate(1L)(_ + 1)
    val inputs = Iterator.continually(batches).flatten
    () => {
      network.forward(inputs.next(), training = true)
      network.backward(Loss.CrossEntropy, labels)
      optimiser.step(rate = 1e-4, numbers.next())
    }
  }
}

private object Workload {
  private val Recurrent: Regex = "(lstm|gru)(\\d*)".r
}
