package firesteel.belief

import scala.util.Random

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.{Pipeline, PipelineModel}

import firesteel.SparkSuite
import firesteel.ml.{
  DeepBeliefNetwork,
  DeepBeliefNetworkModel,
  RestrictedBoltzmannMachine,
  RestrictedBoltzmannMachineModel
}
import firesteel.nn._

/** Boltzmann machines, against exact enumeration and on patterns that they can learn. */
class BeliefSuite extends SparkSuite {

  /**
   * The exact energies of a machine with three visible and two hidden units, by enumerating its
   * states.
   */
  private final class Exact(weights: Array[Double], gaussian: Boolean) {
    private def states(count: Int) =
      (0 until 1 << count).map(all => Array.tabulate(count)(bit => (all >> bit & 1).toDouble))
    private def drive(hidden: Array[Double], unit: Int) =
      hidden(0) * weights(unit) + hidden(1) * weights(3 + unit)
    private def ofHidden(hidden: Array[Double]) = hidden(0) * weights(6) + hidden(1) * weights(7)

    def freeEnergy(visible: Array[Double]): Double = {
      val alone = (0 until 3).map(at =>
        if (gaussian) -math.pow(visible(at) - weights(8 + at), 2) / 2
        else visible(at) * weights(8 + at))
      -math.log(states(2).map(hidden =>
        math.exp(alone.sum + ofHidden(hidden) + (0 until 3).map(at =>
          visible(at) * drive(hidden, at)).sum)).sum)
    }

    /** Up to a constant. A Gaussian unit's integral has a closed form. */
    def logPartition: Double = math.log(
      if (!gaussian) states(3).map(visible => math.exp(-freeEnergy(visible))).sum
      else states(2).map(hidden =>
        math.exp(ofHidden(hidden) + (0 until 3).map(at =>
          drive(hidden, at) * (weights(8 + at) + drive(hidden, at) / 2)).sum)).sum)
  }

  for (gaussian <- Seq(false, true); chains <- Seq(0, 20000)) {
    test(s"the gradient agrees with enumeration: gaussian $gaussian, $chains persistent chains") {
      val random = new Random(3)
      val weights = Array.fill(11)(0.7 * random.nextGaussian())
      val kinds = Seq(Array(1.0, 0, 1), Array(0.0, 0, 1))
      def loss(at: Int, distance: Double) = {
        val exact = new Exact(weights.updated(at, weights(at) + distance), gaussian)
        kinds.map(exact.freeEnergy).sum / 2 + exact.logPartition
      }
      val expected = Array.tabulate(11)(at => (loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6)
      // Persistent chains mix over many short passes, and ordinary chains within one long pass.
      val (steps, passes) = if (chains == 0) (25, 1) else (1, 25)
      val rows =
        DenseTensor(20000, Shape(3), Array.tabulate(60000)(at => kinds(at / 3 % 2)(at % 3)))
      val found = Seq(1, 3).map { threads =>
        using(Network(
          Boltzmann("machine", 3, 2, gaussian, "contrast", steps, chains),
          Shape(3),
          numThreads = threads)) { network =>
          network.setWeights(weights)
          for (_ <- 1 to passes) network.forward(rows, training = true)
          network.backward(DenseTensor(20000, Shape(1), Array.fill(20000)(1 / 20000.0)))
          network.gradient
        }
      }
      val alone = found.head
      assert(alone === found.last)
      assert(
        alone.zip(expected).forall { case (sampled, exact) => (sampled - exact).abs < 0.025 },
        alone.zip(expected).toSeq)
      using(Network(
        Boltzmann("machine", 3, 2, gaussian, "freeEnergy"),
        Shape(3),
        Precision.Double)) {
        network =>
          network.setWeights(weights)
          val energies =
            network.forward(DenseTensor(2, Shape(3), kinds.flatten.toArray)).toDense.values
          assertClose(energies, kinds.map(new Exact(weights, gaussian).freeEnergy).toArray, 1e-12)
      }
    }
  }

  /** Three patterns of twelve bits, of which one in twenty is flipped. */
  private def pattern(label: Int) = Array.tabulate(12)(at => if (at / 4 == label) 1.0 else 0.0)
  private lazy val patterns = {
    val random = new Random(1)
    partitioned(Seq.tabulate(600)(row =>
      (
        Vectors.dense(pattern(row % 3).map(bit => if (random.nextInt(20) == 0) 1 - bit else bit)),
        row % 3.0)))
  }
  private def distance(row: Vector) =
    (0 until 3).map(label => Vectors.sqdist(row, Vectors.dense(pattern(label)))).reduce(_ min _)

  test("a machine finds the patterns, and reconstructs, samples and saves") {
    val machine = new RestrictedBoltzmannMachine(
      8).setStepSize(0.02).setMaxIter(30).setPersistent(true).setReconstructionCol("again")
    val pipeline = PipelineModel.load(saved(new Pipeline().setStages(Array(machine)).fit(patterns)))
    val model = pipeline.stages.head.asInstanceOf[RestrictedBoltzmannMachineModel]
    val rows = partitioned(Seq(pattern(0), Array.tabulate(12)(_ % 2.0)).map(row =>
      (Vectors.dense(row), 0.0)))
    val scored = model.transform(rows)
    assert(scored.columns.toSeq == Seq("features", "label", "hidden", "freeEnergy", "again"))
    assert(column(scored, "hidden").length == 16 && column(scored, "freeEnergy").reduce(_ - _) < -3)
    val again = model.reconstruct(Vectors.dense(pattern(0)))
    assert(again.toArray === column(scored, "again").take(12) && distance(again) < 0.3)
    val samples = (1 to 20).map(model.sample(50, _))
    assert(samples.count(
      distance(_) < 1) >= 17 && samples.distinct.length > 2 && samples.head == model.sample(50, 1))
    assert(RestrictedBoltzmannMachine.load(saved(machine)).getHiddenSize == 8)
  }

  test("a stack starts a perceptron with its own hidden layers, and resumes on workers") {
    def stack() = new DeepBeliefNetwork().setHiddenSizes(Array(
      8,
      5)).setStepSize(0.03).setPersistent(true).setNumWorkers(2).setStepsPerRound(5).setMaxIter(8)
    val model = stack().fit(patterns)
    val start = model.toClassifier(3).setMaxIter(0).fit(patterns)
    assertClose(
      column(start.setOutputLayer("3").transform(patterns), "activations"),
      column(model.transform(patterns), "hidden"),
      1e-6)
    assert(model.toClassifier(3).setMaxIter(5).fit(patterns).summary.accuracy > 0.95)
    val dying = stack().setCheckpointPath(newPath())
    var epochs = 0
    dying.addListener { _ =>
      epochs += 1
      require(epochs != 11, "killed")
    }
    assertRefused("killed")(dying.fit(patterns))
    assert(DeepBeliefNetworkModel.load(
      saved(dying.fit(patterns))).perceptronWeights(1) == model.perceptronWeights(1))
    assert(epochs == 16 && model.sample(5, 1).size == 12)
  }

  test(
    "a stack resumes to more epochs as if it had them from the start, and factors name a machine") {
    def stack() = new DeepBeliefNetwork().setHiddenSizes(Array(4, 3)).setMaxIter(2)
    def weights(estimator: DeepBeliefNetwork) = estimator.fit(patterns).perceptronWeights(1).toArray
    val resumed = stack().setCheckpointPath(newPath())
    weights(resumed.setMaxIter(1))
    val whole = weights(stack())
    assert(weights(resumed.setMaxIter(2)) === whole)
    val slowed = weights(stack().setStepSizeFactors(Map("machines.1" -> 0.1)))
    assert(slowed.take(13 * 4) === whole.take(13 * 4) && slowed.toSeq != whole.toSeq)
    assertRefused("machines.2")(weights(stack().setStepSizeFactors(Map("machines.2" -> 0.1))))
  }

  test("few batches raise the default step size, but not that of a fit which began without") {
    def machine() = new RestrictedBoltzmannMachine(8).setReconstructionCol("again")
    def error(model: RestrictedBoltzmannMachineModel): Double = {
      val (rows, again) = (column(patterns, "features"), column(model.transform(patterns), "again"))
      rows.indices.map(at => (rows(at) - again(at)).abs).sum
    }
    val raised = machine().fit(patterns)
    assert(raised.getStepSize == 0.05)
    assert(error(raised) < error(machine().setStepSize(0.001).fit(patterns)) / 2)
    assert(
      machine().setBatchSize(2).setMaxIter(1).fit(patterns).getStepSize == 2.0 / patterns.count())
    val path = newPath()
    machine().setStepSize(0.001).setMaxIter(1).setCheckpointPath(path).fit(patterns)
    assert(machine().setMaxIter(2).setCheckpointPath(path).fit(patterns).getStepSize == 0.001)
  }

  test("what a machine cannot learn from is refused") {
    assertRefused("from 0 to 1", "gaussian")(new RestrictedBoltzmannMachine(2).fit(blobs(9)))
    assert(
      new RestrictedBoltzmannMachine(2).setVisibleUnits("gaussian").fit(blobs(9)).numFeatures == 6)
    assertRefused("adam or sgd")(
      new RestrictedBoltzmannMachine(2).setSolver("l-bfgs").fit(patterns))
    assertRefused("must be of type vector")(
      new DeepBeliefNetwork().setFeaturesCol("label").fit(patterns))
  }
}
