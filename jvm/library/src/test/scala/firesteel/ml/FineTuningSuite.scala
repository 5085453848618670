package firesteel.ml

import firesteel.models
import firesteel.{Passing, SparkSuite}
import firesteel.nn._
import firesteel.nn.io.NetworkWeights

/** Starting from saved weights, and freezing layers. */
class FineTuningSuite extends SparkSuite {
  private def network(hidden: Int, head: Module) =
    Sequential(
      Sequential(Linear(8), BatchNorm(), Square()).named("body"),
      Linear(hidden),
      ReLU(),
      head)

  private lazy val source = adam().setNetwork(network(5, Linear(4))).fit(blobs(60))
  private lazy val path = saved(source)

  test("a new head is trained on a saved model's body, whose frozen weights do not change") {
    for (head <- Seq(Linear(3), Linear(3).named("head"))) {
      var tuned: NetworkClassificationModel = null
      val lines = logged("firesteel.train") {
        tuned = adam()
          .setNetwork(network(5, head))
          .setInitialWeightsPath(path)
          .setFrozen(Array("body"))
          .setWeightDecay(0.1)
          .setNumWorkers(3)
          .fit(blobs(90))
      }
      assert(lines.count(_.matches("WARN .* does not fit '(3|head)', which starts afresh")) == 1)
      val leftOver = lines.exists(_.endsWith("'3.weight', for which the network has no place"))
      assert(leftOver == (head != Linear(3)))
      assert(bits(tuned).take(80) == bits(source).take(80) && bits(tuned)(80) != bits(source)(80))
      assert(tuned.learned.state === source.learned.state)
    }
  }

  test("initial weights that mismatch before the last layers are refused") {
    def fit(module: Module, frozen: String*) =
      adam()
        .setNetwork(module)
        .setInitialWeightsPath(path)
        .setFrozen(frozen.toArray)
        .fit(blobs(9))
    assertRefused("lacks '0.weight'", "last layers")(fit(Sequential(Linear(3))))
    assertRefused("'3.weight' has shape [4, 5]", "must not be frozen")(
      fit(network(5, Linear(3)), "3"))
    val renamed = network(5, Linear(4)).modules.updated(1, Linear(5).named("other"))
    assertRefused("lacks 'other.weight'")(fit(Sequential(renamed: _*)))
    assertRefused("does not exist")(adam().setInitialWeightsPath(newPath()).fit(blobs(9)))
  }

  test("frozen layers cost no backward pass, and layers past outputLayer no forward pass") {
    val resnet = models.resnet18(3)
    val photo = Shape(3, 64, 64)
    val frozen =
      Internals.plan(resnet, photo, false, Seq("conv1", "bn1") ++ (1 to 4).map(n => s"layer$n"))
    assert(
      frozen.training.instructions.filter(_.output.needsGradient).map(_.node.get.name) == Seq("fc"))
    assert(frozen.trained.length == 3 * 513)
    assert(Internals.plan(resnet, photo, false, emitted = Seq("maxpool")).nodes.length == 4)
  }

  test("a frozen layer between trained ones passes the gradient on, and computes none of its own") {
    val module = Sequential(
      Conv2d(2, 1),
      Conv2d(2, 1),
      ReLU(),
      Flatten(),
      Linear(4),
      Tanh(),
      Square(),
      Linear(1))
    val x = DenseTensor(3, Shape(1, 2, 1), Array(1, 2, -3, 4, 5, -6))
    val gradients = Seq(Nil, Seq("1", "4", "6")).map { frozen =>
      val plan = Internals.plan(module, x.shape, false, frozen)
      using(new Network(module, plan, Precision.Double, 1, 0)) { running =>
        running.loadValues(NetworkWeights.initialised(plan.graph, Precision.Double, 5))
        running.backward(running.forward(x, training = true).toDense)
        running.gradient
      }
    }
    assert(gradients.head.slice(4, 34).count(_ != 0) > 10)
    assert(gradients.last === gradients.head.patch(4, Seq.fill(30)(0.0), 30))
  }

  test("an estimator and a model come back whole, with a layer of the user's") {
    val estimator = adam().setNetwork(network(5, Linear(4)))
    assert(bits(NetworkClassifier.load(saved(estimator)).fit(blobs(60))) == bits(source))
    val loaded = NetworkClassificationModel.load(path)
    assert(loaded.getNetwork == source.getNetwork)
    assert(loaded.getInputShape.toSeq == Seq(6))
    assert(bits(loaded) == bits(source))
  }

  test("a layer that cannot be saved is refused before the earlier model is touched") {
    val kept = saved(source)
    val unsaveable = adam().setNetwork(Sequential(Holding(Seq(1)), Linear(3)))
    for (stage <- Seq(unsaveable, unsaveable.fit(blobs(9)))) {
      assertRefused("Holding cannot be saved", "case class")(stage.write.overwrite().save(kept))
    }
    assert(bits(NetworkClassificationModel.load(kept)) == bits(source))
  }
}

final case class Holding(anything: Any) extends Passing
